"""How time and memory grow at ten times the rows, trees, features or reference rows."""

from benchmarks import timing  # isort: skip

import tempfile
import tracemalloc
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import weald
from benchmarks import report, workloads

FACTOR = 10
DEPTH = 8
TRAINING_ROWS = 1000
COMPARED_ROWS = 500


@dataclass(frozen=True)
class Size:
    rows: int = 1000
    trees: int = 50
    features: int = 50
    reference_rows: int = 4000


def jobs(size: Size, folder: Path) -> dict[str, tuple[Callable, set[str]]]:
    """Each job, and the sizes that bear on it."""
    X, y = workloads.synthetic_rows(size.features, size.reference_rows + size.rows)
    reference, labels, rows = X[size.rows :], y[size.rows :], X[: size.rows]
    trees = {"n_estimators": size.trees, "max_depth": DEPTH, "random_state": 0}
    taught, answers = reference[:TRAINING_ROWS], labels[:TRAINING_ROWS]
    model = RandomForestClassifier(**trees).fit(taught, answers)
    half = size.features // 2
    steps = make_column_transformer((OneHotEncoder(), slice(half)), remainder=StandardScaler())
    pipeline = make_pipeline(steps, RandomForestClassifier(**trees))
    pipeline.fit(np.hstack([taught[:, :half].round(), taught[:, half:]]), answers)

    def publish() -> None:
        weald.publish(folder, "model", model, reference=reference, labels=labels, keep_rows=True)

    publish()
    forest, table = weald.load(folder, "model"), folder / "table.csv"
    pd.DataFrame(rows, columns=forest.schema.names).assign(y=y[: size.rows]).to_csv(
        table, index=False
    )
    of_model, of_call = {"trees", "features"}, {"trees", "features", "rows"}
    stored, searched = of_model | {"reference_rows"}, of_call | {"reference_rows"}
    return {
        "Convert": (lambda: weald.convert(model), of_model),
        "Convert a pipeline": (lambda: weald.convert(pipeline), of_model),
        "Publish, keeping the reference rows": (publish, stored),
        "Load, ready to serve": (lambda: weald.load(folder, "model").warm(), stored),
        "Predict": (lambda: forest.predict_proba(rows), of_call),
        "SHAP values": (lambda: forest.shap(rows), of_call),
        f"Similarity to {COMPARED_ROWS} rows": (
            lambda: forest.similarity(rows, reference[:COMPARED_ROWS]),
            of_call,
        ),
        "Neighbours": (lambda: forest.neighbors(rows), searched),
        "Outlier scores": (lambda: forest.outlier_score(rows), searched),
        "Drift": (lambda: forest.drift(rows), searched),
        "Predict with `sigma`": (lambda: forest.predict_proba(rows, sigma=0.1), of_call),
        "Verify": (lambda: forest.verify(rows, 0.001), of_call),
        "Train from CSV": (lambda: weald.train(table, "y", trees=size.trees, depth=DEPTH), of_call),
        "Score CSV": (lambda: weald.score(forest, table, folder / "scores.csv"), of_call),
    }


def measure(size: Size, grown: str | None) -> dict[str, np.ndarray]:
    """Seconds of CPU time and peak bytes, for each job that `grown` bears on."""
    costs = {}
    with tempfile.TemporaryDirectory() as folder:
        for name, (job, sizes) in jobs(size, Path(folder)).items():
            if grown is None or grown in sizes:
                seconds = timing.race({name: lambda _, job=job: job()}, [None], 3)[name]
                costs[name] = np.array([seconds, _peak_bytes(job)])
                print(f"{size}, {name}: {seconds:.3g} s, {costs[name][1] / 1e6:.3g} MB", flush=True)
    return costs


def _peak_bytes(job: Callable) -> int:
    tracemalloc.start()
    job()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return peak


def growth_table(base: Size) -> str:
    before = measure(base, None)
    after = {
        name: measure(replace(base, **{name: FACTOR * count}), name)
        for name, count in asdict(base).items()
    }
    rows = [
        [
            job,
            f"{report.figure(cost[0] * 1e3)} ms, {report.figure(cost[1] / 1e6)} MB",
            *(
                "{:.1f}x, {:.1f}x".format(*grown[job] / cost) if job in grown else ""
                for grown in after.values()
            ),
        ]
        for job, cost in before.items()
    ]
    sizes = [
        f"{name.replace('_', ' ').capitalize()}, {count:,} to {FACTOR * count:,}"
        for name, count in asdict(base).items()
    ]
    return report.table(["", "At first", *sizes], rows)


if __name__ == "__main__":
    method = (
        f"The factors by which CPU time and peak memory grow when one size grows {FACTOR} times, "
        f"for a random forest of depth {DEPTH} on Gaussian features. Memory is what Python, NumPy "
        "and numba allocate, and leaves out Arrow's buffers and scikit-learn's trees."
    )
    text = f"{method}\n\n{growth_table(Size())}"
    print(text)
    report.write_section("growth", text)
