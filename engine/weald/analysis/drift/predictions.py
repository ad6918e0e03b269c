"""The columns of predictions that are watched, from the model or from its cut trees."""

import numpy as np

from weald.analysis.drift.bins import Binning
from weald.engine import outcomes
from weald.model import Schema, Trees
from weald.model.arrays import Floats, Integers
from weald.model.profile import MAX_WATCHED_TARGETS, SLOTS

VOTERS = 4  # the cut trees that stand in for the model


def watched_scores(schema: Schema, margins: Floats) -> list[Floats]:
    return [outcomes.scores(target, margins) for target in schema.targets[:MAX_WATCHED_TARGETS]]


def to_columns(schema: Schema, scores: list[Floats]) -> Floats:
    """(rows, columns), encoded as `prediction_columns` describes them."""
    columns = np.empty((len(scores[0]), len(scores)))
    for index, each in enumerate(scores):
        is_number = len(schema.targets[index].classes) in (0, 2)
        columns[:, index] = each[:, -1] if is_number else each.argmax(axis=1)
    return columns


class Votes:
    """The histograms of what the first cut trees predict, pooled, from their cells' counts.

    Each tree is binned on its own. Their mean would bring the overconfidence back, since all the
    trees lean the same way on a training row.
    """

    def __init__(self, joint: Trees, cut_trees: int, binning: Binning) -> None:
        self._voters = min(VOTERS, cut_trees)
        start = joint.topology.leaf_start
        self._slots = np.zeros((self._voters, SLOTS, joint.width, SLOTS), np.int64)
        for tree in range(self._voters):
            for cell, leaf in enumerate(range(start[tree], start[tree + 1])):
                binning.count(joint.leaf_value[leaf : leaf + 1], self._slots[tree, cell])

    def __call__(self, cells: Integers) -> Floats:
        pooled: Floats = np.tensordot(cells[: self._voters], self._slots) / self._voters
        return pooled
