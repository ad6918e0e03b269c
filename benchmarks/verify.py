"""Verification beside Veritas (`dtai-veritas`), on one core. Weald is allowed half the time."""

from benchmarks import timing  # noqa: F401  # isort: skip

import time

import numpy as np
import veritas
import xgboost

import weald
from benchmarks import report, workloads
from weald.model import Trees

ROWS, ROW_SECONDS = 50, 0.2
# Radii are in standard deviations of each feature.
CASES = {
    "Flights, 200 trees, depth 6": (workloads.flight_rows, 200, 6, (0.01, 0.1, 0.2, 0.3)),
    "30 Gaussian features, 200 trees, depth 5": (
        lambda: workloads.synthetic_rows(30, 21_000),
        200,
        5,
        (0.01, 0.2, 0.4, 0.6),
    ),
    "30 Gaussian features, 500 trees, depth 8": (
        lambda: workloads.synthetic_rows(30, 21_000),
        500,
        8,
        (0.1, 0.2),
    ),
}


@workloads.remember
def trained(name: str) -> tuple[xgboost.XGBClassifier, np.ndarray, np.ndarray]:
    load, trees, depth, _ = CASES[name]
    X, y = load()
    model = xgboost.XGBClassifier(n_estimators=trees, max_depth=depth, learning_rate=0.1, n_jobs=1)
    return model.fit(X[:20_000], y[:20_000]), X[20_000:][:ROWS].astype(float), X.std(axis=0)


def for_veritas(trees: Trees) -> veritas.AddTree:
    """The same thresholds and values, so that the verdicts can be compared."""
    copy = veritas.AddTree(1, veritas.AddTreeType.REGR)
    copy.set_base_score(0, trees.base[0])
    for root in trees.topology.root:
        tree = copy.add_tree()
        pending = [(root, tree.root())]
        for ours, theirs in pending:
            if ours < 0:
                tree.set_leaf_value(theirs, 0, trees.leaf_value[~ours, 0])
                continue
            tree.split(theirs, trees.feature[ours], np.nextafter(trees.threshold[ours], np.inf))
            pending += zip(
                trees.children[ours], (tree.left(theirs), tree.right(theirs)), strict=True
            )
    return copy


def ask_veritas(opposed: veritas.AddTree, row: np.ndarray, radius: np.ndarray) -> float:
    """1 if robust, 0 if not, NaN if undecided. The settings are those of its robustness search."""
    config = veritas.Config(veritas.HeuristicType.MAX_OUTPUT)
    config.stop_when_optimal, config.ignore_state_when_worse_than = True, 0.0
    config.stop_when_num_solutions_exceeds = 1
    config.max_focal_size, config.focal_eps = 1000, 0.2
    box = list(map(veritas.Interval, (row - radius).tolist(), (row + radius).tolist()))
    search = config.get_search(opposed.prune(box), box)
    reason = search.step_for(ROW_SECONDS, 10)
    if search.num_solutions():
        return float(search.get_solution(0).output <= 0)
    return 1.0 if reason == veritas.StopReason.NO_MORE_OPEN else np.nan


def measure(name: str) -> list[list[str]]:
    model, rows, spread = trained(name)
    forest, lines = weald.convert(model), []
    forest.verify(rows[:1], 0.1)
    rising = for_veritas(forest.model.trees)
    opposed = [(rising, rising.negate_leaf_values())[label] for label in forest.predict(rows)]
    for share in CASES[name][3]:
        radius, start = share * spread.astype(float), time.process_time()
        theirs = np.array([ask_veritas(*each, radius) for each in zip(opposed, rows, strict=True)])
        their_time, start = time.process_time() - start, time.process_time()
        ours = forest.verify(rows, radius, time_limit=their_time / 2)
        our_time = time.process_time() - start
        both = ~np.isnan(theirs) & ~ours.undecided
        if (theirs != ours.robust)[both].any():
            raise SystemExit(f"{name}, radius {share}: the verdicts differ")
        lines.append(
            [
                name,
                f"{share:g}",
                str(ours.robust.sum()),
                f"{(~ours.undecided).sum()} in {report.figure(1000 * our_time)} ms",
                f"{(~np.isnan(theirs)).sum()} in {report.figure(1000 * their_time)} ms",
                f"**{their_time / our_time:.1f}x**",
            ]
        )
        print(*lines[-1], sep=" | ", flush=True)
    return lines


if __name__ == "__main__":
    method = (
        f"{ROWS} rows of an XGBoost classifier, with radii in standard deviations of each feature. "
        f"Veritas has {ROW_SECONDS} s a row, and Weald's limit is half of what Veritas then took. "
        "Wherever both decide a row, they agree."
    )
    header = ["", "Radius", "Robust", "Weald decides", "Veritas decides", "Time"]
    lines = [line for name in CASES for line in measure(name)]
    report.write_section("verify", f"{method}\n\n{report.table(header, lines)}")
