"""`weald score` on a Parquet file against pandas and XGBoost, each as a whole process on all cores.

python -m benchmarks.bulk_score [ROWS]. With ROWS, the table is printed and not written.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import weald
from benchmarks.report import table, write_section
from benchmarks.workloads import workload

CASE = "XGBoost, 500 trees, depth 6"  # of the training libraries, XGBoost predicts fastest
ROWS = 10_000_000
TARGET = 3

# A child's own peak, since the one that wait4 gives begins at its parent's.
PEAK = """
import atexit, re, sys
atexit.register(lambda: print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]))
"""
WEALD = "from weald_server.command import main; main()"
PEER = """
import numpy, pandas, xgboost
booster = xgboost.Booster(model_file=sys.argv[2])
rows = pandas.read_parquet(sys.argv[1]).drop(columns="id")
numpy.save(sys.argv[3], booster.inplace_predict(rows, validate_features=False)[::1000])
"""


def run(code: str, *arguments: object) -> tuple[float, float]:
    """Seconds on the clock, and peak memory in MB."""
    unlimited = {name: value for name, value in os.environ.items() if "THREADS" not in name}
    start = time.perf_counter()
    shown = subprocess.check_output(
        [sys.executable, "-c", PEAK + code, *map(str, arguments)], env=unlimited, text=True
    )
    return time.perf_counter() - start, int(shown.split()[-1]) / 1024


def write_rows(path: Path, pool: np.ndarray, count: int) -> None:
    """Rows drawn from `pool`, in Arrow's usual row groups of about a million."""
    rng, columns = np.random.default_rng(0), np.ascontiguousarray(pool.T)
    names = [f"x{at}" for at in range(len(columns))]
    schema = pa.schema([("id", pa.int64()), *((name, pa.float32()) for name in names)])
    with pq.ParquetWriter(path, schema) as writer:
        for start in range(0, count, 2**20):
            ids = np.arange(start, min(start + 2**20, count))
            drawn = rng.integers(len(pool), size=len(ids))
            writer.write_table(pa.table([ids, *columns.take(drawn, axis=1)], schema=schema))


def main(largest: int) -> str:
    work, lines = workload(CASE), []
    with tempfile.TemporaryDirectory() as scratch:
        model, rows, ours, theirs = (
            Path(scratch, name) for name in ("model.ubj", "in.parquet", "out.parquet", "out.npy")
        )
        work.model.save_model(model)
        weald.publish(scratch, "flights", model)
        command = ["score", rows, "--registry", scratch, "--name", "flights", "--id", "id"]
        write_rows(rows, work.unseen, 1000)
        run(WEALD, *command, "--output", ours)  # compiles the kernels, if this is the first time
        for count in (largest // 10, largest):
            write_rows(rows, work.unseen, count)
            seconds, peak = run(WEALD, *command, "--output", ours)
            peer_seconds, peer_peak = run(PEER, rows, model, theirs)
            written = pq.read_table(ours, columns=["probability_1"])[0].to_numpy()
            np.testing.assert_allclose(written[::1000], np.load(theirs), atol=1e-5)
            ratio = peer_seconds / seconds
            miss = f" **miss** (target {TARGET}x)" if count == ROWS and ratio < TARGET else ""
            lines.append(
                [
                    f"{count:,}",
                    f"{seconds:.1f} s, {peak:,.0f} MB",
                    f"{peer_seconds:.1f} s, {peer_peak:,.0f} MB",
                    f"**{ratio:.1f}x**{miss}",
                ]
            )
    return table(["Rows", "`weald score`", "pandas and XGBoost", "Speed"], lines)


if __name__ == "__main__":
    print(text := main(int(sys.argv[1]) if sys.argv[1:] else ROWS))
    if not sys.argv[1:]:
        write_section("score", text)
