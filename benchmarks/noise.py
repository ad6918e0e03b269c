"""Prediction with measurement errors beside `ireis/PRF`, which must be importable."""

from benchmarks import timing  # isort: skip

import numpy as np

from benchmarks import noise_study, report
from benchmarks.report import Cell

CASES = {"Errors up to 1 standard deviation": 1, "Errors up to 2 standard deviations": 2}


def measure(name: str) -> list[Cell]:
    X, sigma, _, labels, chance = noise_study.synthetic(0, CASES[name], 0)
    forest, reference = noise_study.fit_both(X, sigma, labels, chance)
    if reference is None:
        raise SystemExit("put the directory that holds PRF on PYTHONPATH")
    unseen, cells = np.stack([X, sigma], axis=1)[noise_study.SEEN :], []
    contenders = {
        "Weald": lambda batch: forest.predict_proba(batch[0], sigma=batch[1]),
        "PRF": lambda batch: reference.predict_proba(*batch),
    }
    for size in (2, 32, 1000):  # the reference fails on one row
        batches = [tuple(each.swapaxes(0, 1).copy()) for each in timing.batches(unseen, size)]
        for call in contenders.values():  # both compile on their first call
            call(batches[-1])
        cells.append(Cell(name, size, timing.race(contenders, batches), 20))
        print(cells[-1], flush=True)
    return cells


if __name__ == "__main__":
    method = (
        "Each library predicts with its own forest, trained with its defaults on the synthetic "
        "data of [noise.md](noise.md). Times are µs a row."
    )
    cells = [cell for name in CASES for cell in measure(name)]
    report.write_section("noise", f"{method}\n\n{report.ratio_table(cells)}")
