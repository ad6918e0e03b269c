"""`Forest.predict_proba` beside every peer, on one core.

python -m benchmarks.predict [standard] [harder] [unusual]
"""

from benchmarks import timing  # isort: skip

import sys

import numpy as np

import weald
from benchmarks import chart, peers, report, workloads
from benchmarks.report import Cell

SUITES = {
    "standard": (workloads.STANDARD, (1, 32, 1000, 10_000)),
    "harder": (workloads.HARDER, (1, 1000)),
    "unusual": (workloads.UNUSUAL, (1, 2, 7, 129, 5000)),
}


def measure(name: str, sizes: tuple[int, ...]) -> tuple[list[Cell], list[str]]:
    work = workloads.workload(name)
    forest = weald.convert(work.model)
    forest.warm()
    sample = work.unseen[:2000]
    np.testing.assert_allclose(
        forest.predict_proba(sample), work.model.predict_proba(sample), atol=1e-5
    )
    rivals, remarks = peers.peers_for(work, forest.model.trees.splits + forest.model.trees.leaves)
    contenders = {"Weald": peers.Peer(forest.predict_proba), **rivals}
    cells = []
    for size in sizes:
        stopwatches = {name: peer.stopwatch(work.unseen, size) for name, peer in contenders.items()}
        cells.append(Cell(name, size, timing.take_turns(stopwatches)))
        print(cells[-1], flush=True)
    return cells, remarks


def run(suite: str) -> None:
    recipes, sizes = SUITES[suite]
    cells, notes = [], []
    for name in recipes:
        measured, remarks = measure(name, sizes)
        cells += measured
        notes += [f"- {name}: {'; '.join(remarks)}."] if remarks else []
    remarks_text = "\n".join(["\n", *notes]) if notes else ""
    report.write_section(suite, report.ratio_table(cells, mean_target=5) + remarks_text)
    if suite == "standard":
        chart.draw(cells)


if __name__ == "__main__":
    for suite in sys.argv[1:] or SUITES:
        run(suite)
