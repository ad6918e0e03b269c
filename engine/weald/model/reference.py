"""What a model remembers of its reference rows. docs/reference-data.md is its specification."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from weald.model.arrays import Floats, require, require_array
from weald.model.profile import Profile, check_codes
from weald.model.schema import Label, Schema
from weald.model.trees import Trees

MAX_BACKGROUND = 200
MAX_RECORD_BYTES = 2**31 - 1
# An aggregate is made so as to describe no group of fewer rows than this.
MIN_GROUP = 10


@dataclass(frozen=True, eq=False)
class Density:
    """How crowded each leaf is, for outlier scores."""

    leaf_rows: Floats  # (leaves,) without records, the sparse leaves of a tree share their total
    typical_scores: Floats  # ascending: the mean outlier score of each equal group of rows

    def check(self, trees: Trees, rows: int) -> None:
        require_array("leaf_rows", self.leaf_rows, np.float64, trees.leaves)
        require_array("typical_scores", self.typical_scores, np.float64, None)
        require((self.leaf_rows >= 0) & (self.leaf_rows <= rows), "leaf_rows is out of range")
        scores = self.typical_scores
        require(
            len(scores) and np.isfinite(scores).all() and (scores[1:] >= scores[:-1]).all(),
            "typical_scores must be one or more finite numbers, ascending",
        )


@dataclass(frozen=True)
class BaselineLoss:
    """The loss on the reference rows. Only "held_out" is a level to raise alarms against."""

    kind: Literal["log_loss", "squared_error"]
    mean: float
    deviation: float  # the standard deviation of one row's loss
    source: Literal["held_out", "maybe_training"]

    def __post_init__(self) -> None:
        require(
            0 <= self.mean < math.inf and 0 <= self.deviation < math.inf,
            "the baseline loss is negative or not finite",
        )


@dataclass(frozen=True, eq=False)
class Records:
    """Each reference row, as the trees see it."""

    leaves: np.ndarray  # (trees, rows) unsigned, counted from each tree's first leaf
    ids: tuple[Label, ...] | None = None  # row numbers if absent
    labels: tuple[tuple[Label, ...], ...] = ()  # a column for each target

    def check(self, trees: Trees, rows: int) -> None:
        require_array("leaves", self.leaves, record_type(trees), trees.count, rows)
        require(self.leaves.nbytes <= MAX_RECORD_BYTES, "the records take over 2 GiB")
        require(
            self.leaves.max(axis=1) <= np.diff(trees.tree_start), "a record's leaf is out of range"
        )
        for column in self.labels if self.ids is None else (self.ids, *self.labels):
            require(len(column) == rows, "ids and labels must have an entry for each row")
            require(len(set(map(type, column))) == 1, "ids or labels differ in type")


@dataclass(frozen=True, eq=False)
class Reference:
    rows: int
    mean_abs_shap: Floats | None = None  # (features,)
    background: Floats | None = None  # (up to 200, features) encoded rows; only with keep_rows
    records: Records | None = None  # only with keep_rows
    density: Density | None = None
    profile: Profile | None = None
    loss: BaselineLoss | None = None

    @property
    def holds_records(self) -> bool:
        """Whether anything here describes single rows."""
        return self.background is not None or self.records is not None

    def check(self, schema: Schema, trees: Trees) -> None:
        """Refuse a section that does not belong to this schema and these trees."""
        features = len(schema.features)
        require(0 < self.rows < 2**40, "the reference's number of rows is out of range")
        if self.mean_abs_shap is not None:
            require_array("mean_abs_shap", self.mean_abs_shap, np.float64, features)
            require(
                np.isfinite(self.mean_abs_shap) & (self.mean_abs_shap >= 0),
                "mean_abs_shap is negative or not finite",
            )
        if self.background is not None:
            require_array("background", self.background, np.float64, None, features)
            require(
                0 < len(self.background) <= MAX_BACKGROUND,
                f"background needs 1 to {MAX_BACKGROUND} rows",
            )
            check_codes("background", self.background, schema.features)
        if self.records:
            self.records.check(trees, self.rows)
        if self.density:
            self.density.check(trees, self.rows)
        if self.profile:
            self.profile.check(schema, self.rows)


def record_type(trees: Trees) -> type:
    """The narrowest unsigned type that numbers the leaves of every tree."""
    return np.min_scalar_type(int(np.diff(trees.tree_start).max())).type
