"""Data frames, a million rows, two cores, and the time that publishing and loading take."""

from benchmarks import timing  # isort: skip

import os
import pickle
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import lightgbm
import numpy as np
import xgboost
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OrdinalEncoder

import weald
from benchmarks import peers, report, workloads
from benchmarks.report import Cell
from weald.engine import threads

BOOSTED, DEEP = "XGBoost, 500 trees, depth 6", "Random forest, 100 deep trees"


def frames() -> list[Cell]:
    """Only the training library reads a frame with text in it."""
    table = workloads.flights()
    X, y, split = table[workloads.FEATURES], table["arr_delay"] > 15, workloads.TRAINING_ROWS
    X = X[X["dest"].isin(X["dest"][:split])]
    text = X.astype(dict.fromkeys(workloads.CODES, str))
    encode = make_column_transformer((OrdinalEncoder(), workloads.CODES), remainder="passthrough")
    cases = {
        "XGBoost": (xgboost.XGBClassifier(enable_categorical=True, n_jobs=1), X),
        "LightGBM": (lightgbm.LGBMClassifier(n_jobs=1, verbose=-1), X),
        "scikit-learn": (make_pipeline(encode, RandomForestClassifier(30, random_state=0)), text),
    }
    cells = []
    for library, (model, rows) in cases.items():
        model.fit(rows[:split], y[:split])
        contenders = {"Weald": weald.convert(model).predict_proba, library: model.predict_proba}
        for size in (1, 129, 10_000):
            seconds = timing.race(contenders, timing.batches(rows[split:][: 1000 * size], size))
            cells.append(Cell(f"{library}, a pandas frame with text", size, seconds))
            print(cells[-1], flush=True)
    return cells


def million_rows() -> list[Cell]:
    work = workloads.workload(BOOSTED)
    rivals = {"oneDAL": peers.onedal(work).predict}
    seconds = timing.race(
        {"Weald": weald.convert(work.model).predict_proba, **rivals}, [_million(work)], 1
    )
    return [Cell(BOOSTED, 1_000_000, seconds)]


def two_cores(name: str) -> list[str]:
    work = workloads.workload(name)
    forest, rows = weald.convert(work.model), _million(work)[: 100_000 if name == DEEP else None]
    seconds, own_cores = {1: [], 2: []}, os.sched_getaffinity(0)
    for cores in (1, 2) * 3:
        _use_cores(set(sorted(timing.ALL_CORES)[:cores]))
        seconds[cores].append(_clocked(lambda: forest.predict_proba(rows)))
    _use_cores(own_cores)
    gain = min(seconds[1]) / min(seconds[2])
    return [f"Two cores against one: {name}", report.against(f"{gain:.2f}x", gain >= 1.7, "1.7x")]


def life_cycle() -> list[list[str]]:
    work = workloads.workload(DEEP)
    model = clone(work.model).set_params(n_estimators=106)
    training = _clocked(lambda: model.fit(work.training, work.labels))
    nodes = sum(tree.tree_.node_count for tree in model.estimators_)
    with tempfile.TemporaryDirectory() as folder:
        registry = Path(folder, "registry")
        publishing = _clocked(lambda: weald.publish(registry, "deep", model))
        loading = _clocked(lambda: weald.load(registry, "deep").warm())
        share = (registry / "deep" / "1.weald").stat().st_size / len(pickle.dumps(model))
        cache = Path(folder, "cache")
        first, later = _start(registry, cache), _start(registry, cache)

        many = Path(folder, "many")
        small = weald.convert(workloads.workload(BOOSTED).model)
        for number in range(200):
            weald.publish(many, f"model-{number}", small)
        crowded = _start(many, cache)
    helping = min(
        _clocked(lambda: subprocess.run([_WEALD, "--help"], capture_output=True, check=True))
        for _ in range(5)
    )

    def within(seconds: float, most: float) -> str:
        return report.against(f"{seconds:.2f} s", seconds <= most, f"{most:.2g} s")

    return [
        [f"Train a random forest of {nodes:,} nodes", f"{training:.1f} s"],
        ["Convert, check and publish it", within(publishing, training / 10)],
        ["Load it, ready to serve", within(loading, training / 10)],
        ["Its file against its pickle", report.against(f"{share:.0%}", share < 0.5, "50%")],
        ["Start a server on it, compiling the kernels", within(first, 20)],
        ["Start a server on it, with the kernels cached", within(later, 3)],
        ["Start a server on 200 models of 500 trees", f"{crowded:.1f} s"],
        ["`weald --help`", within(helping, 0.3)],
    ]


_WEALD = str(Path(sys.executable).with_name("weald"))


def _start(registry: Path, cache: Path) -> float:
    """Seconds until `weald serve` logs that it is ready."""
    command = [_WEALD, "serve", registry, "--grpc", "127.0.0.1:0", "--http", "127.0.0.1:0"]
    environment = os.environ | {"NUMBA_CACHE_DIR": str(cache)}
    with subprocess.Popen(
        command, stderr=subprocess.PIPE, text=True, env=environment, cwd=cache.parent
    ) as server:
        seconds = _clocked(lambda: next(line for line in server.stderr if '"ready"' in line))
        server.kill()
    return seconds


def _use_cores(cores: set[int]) -> None:
    os.sched_setaffinity(0, cores)
    os.environ["WEALD_THREADS"] = str(len(cores))
    threads.thread_count.cache_clear()


def _million(work: workloads.Workload) -> np.ndarray:
    return np.resize(work.unseen, (1_000_000, work.unseen.shape[1]))


def _clocked(call: Callable) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


if __name__ == "__main__":
    report.write_section("frames", report.ratio_table(frames() + million_rows()))
    rows = [two_cores(BOOSTED), two_cores(DEEP), *life_cycle()]
    report.write_section("scale", report.table(["", "Measured"], rows))
