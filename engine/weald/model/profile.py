"""The histograms that traffic is compared with. docs/reference-data.md is their specification."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from weald.model.arrays import Bytes, Integers, require, require_array
from weald.model.schema import Feature, Schema
from weald.model.trees import Trees

# Every histogram has the same slots: bins of values, then one for unseen and one for missing.
SLOTS = 32
VALUE_BINS = UNSEEN = SLOTS - 2
MISSING = SLOTS - 1
EDGES = VALUE_BINS - 1
MAX_WATCHED_TARGETS = 8


@dataclass(frozen=True, eq=False)
class Bins:
    """A number's bin is the count of its column's edges below it, once it is rounded to float32.

    The rounding gives 77.7 the same bin whichever of the two float types has carried it.
    """

    edges: NDArray[np.float32]  # (columns, EDGES) ascending, padded with +inf
    category_bins: Bytes  # for each category column in turn, each code's bin; the unseen code last

    def check(self, columns: tuple[Feature, ...]) -> None:
        codes = sum(len(column.categories) + 1 for column in columns if column.kind == "category")
        require_array("edges", self.edges, np.float32, len(columns), EDGES)
        require_array("category_bins", self.category_bins, np.uint8, codes)
        require(self.edges[:, 1:] >= self.edges[:, :-1], "bin edges must ascend")
        require(self.category_bins <= UNSEEN, "a category's bin is out of range")


@dataclass(frozen=True, eq=False)
class Profile:
    """`counts` has a histogram for each feature, each prediction column and each tree of `joint`.

    The trees of `joint` are small, and their leaves are cells of the features' joint distribution.
    The first `cut_trees` are tops of the model's own trees, and hold each cell's mean prediction.
    The others are grids on two related features.
    """

    features: Bins
    predictions: Bins
    joint: Trees
    cut_trees: int
    # Where the baseline of predictions comes from. Cut trees are not overconfident on their
    # training rows, so they stand in for the model unless the rows are known to be held out.
    prediction_source: Literal["held_out", "cut_trees"]
    counts: Integers  # (features + prediction columns + joint trees, SLOTS)
    # The same, with each category that only one row has counted as unseen, if there are any.
    counts_as_new: Integers | None = None

    def check(self, schema: Schema, rows: int) -> None:
        predicted, joint = prediction_columns(schema), self.joint
        self.features.check(schema.features)
        self.predictions.check(predicted)
        histograms = len(schema.features) + len(predicted) + joint.count
        for counts in (self.counts, self.counts_as_new):
            if counts is not None:
                require_array("counts", counts, np.int64, histograms, SLOTS)
                require((counts >= 0) & (counts <= rows), "a profile's count is out of range")
        require(np.diff(joint.tree_start) < SLOTS, f"a joint tree has over {SLOTS} cells")
        require(1 <= self.cut_trees <= joint.count, "cut_trees is out of range")
        require(joint.width == len(predicted), "a joint tree's cell must hold each prediction")
        check_codes("a joint tree", joint.leaf_value, predicted)


def prediction_columns(schema: Schema) -> tuple[Feature, ...]:
    """What is watched of each target: its value, the second class's probability, or its class."""
    columns = []
    for number, target in enumerate(schema.targets[:MAX_WATCHED_TARGETS]):
        suffix = f" (target {number})" if len(schema.targets) > 1 else ""
        if schema.task == "anomaly":
            columns.append(Feature(f"score{suffix}"))
        elif len(target.classes) == 2:
            columns.append(Feature(f"probability of {target.classes[1]}{suffix}"))
        elif target.classes:
            names = tuple(map(str, target.classes))
            columns.append(Feature(f"most probable class{suffix}", "category", names))
        else:
            columns.append(Feature(f"prediction{suffix}"))
    return tuple(columns)


def check_codes(name: str, values: np.ndarray, columns: tuple[Feature, ...]) -> None:
    """Kernels use category codes as indices, so stored rows must be as the encoder leaves them."""
    for column, cells in zip(columns, values.T, strict=True):
        if column.kind == "category":
            codes = cells[~np.isnan(cells)]
            require(
                (codes >= 0) & (codes <= len(column.categories)) & (codes == np.floor(codes)),
                f"{name} holds a code that {column.name!r} does not have",
            )
