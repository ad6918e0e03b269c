"""All that is kept of true outcomes: sums, and the measures that follow from them."""

from dataclasses import dataclass, fields
from typing import NamedTuple

import numpy as np

from weald.model.arrays import Floats
from weald.model.reference import MIN_GROUP

_CALIBRATION_POINTS = 10


class Moments(NamedTuple):
    rows: Floats
    mean: Floats
    variance: Floats


def moments(sums: Floats) -> Moments:
    """From a last axis that begins with a count, a sum and a sum of squares."""
    rows = sums[..., 0]
    mean = sums[..., 1] / np.maximum(rows, 1)
    squares = np.maximum(sums[..., 2] - rows * mean**2, 0)
    return Moments(rows, mean, squares / np.maximum(rows - 1, 1))


@dataclass(frozen=True, eq=False)
class Sums:
    """These add, between all versions that have the same features and classes.

    Only the loss and its shares cover every target. The rest is of the first.
    """

    loss: Floats  # (3,) as `moments` takes them
    # (3,) rows whose version has a held-out loss, and the sums of it and of its squared error
    held_out: Floats
    shares: Floats  # (features, 3) the moments of each feature's share of the loss
    # (features, bins, 4) the moments of the residuals, and the sum of their predicted variances
    residuals: Floats
    levels: Floats  # (levels of prediction, 3) rows, and the sums of predictions and outcomes
    correct: float  # rows given their true class

    def __add__(self, other: "Sums") -> "Sums":
        return Sums(*(getattr(self, f.name) + getattr(other, f.name) for f in fields(self)))

    @property
    def rows(self) -> int:
        return int(self.loss[0])

    @property
    def mean_loss(self) -> float:
        return float(moments(self.loss).mean)

    @property
    def accuracy(self) -> float:
        return self.correct / self.rows

    @property
    def auc(self) -> float | None:
        """For two classes, if both occur. Rows of one level count as tied."""
        positive = self.levels[:, 2]
        negative = self.levels[:, 0] - positive
        pairs = positive.sum() * negative.sum()
        return float(positive @ (np.cumsum(negative) - negative / 2) / pairs) if pairs else None

    @property
    def calibration(self) -> Floats:
        """(up to 10, 3): the mean prediction, mean outcome and rows of groups of like size."""
        least = max(MIN_GROUP, self.rows // _CALIBRATION_POINTS)
        groups = [np.zeros(3)]
        for level in self.levels:
            if groups[-1][0] >= least:
                groups.append(np.zeros(3))
            groups[-1] += level
        if len(groups) > _CALIBRATION_POINTS or (len(groups) > 1 and groups[-1][0] < MIN_GROUP):
            groups[-2:] = [groups[-2] + groups[-1]]
        rows, predicted, observed = np.transpose(groups)
        return np.column_stack([predicted / rows, observed / rows, rows])

    @property
    def calibration_error(self) -> float:
        predicted, observed, rows = self.calibration.T
        return float(np.average(np.abs(predicted - observed), weights=rows))
