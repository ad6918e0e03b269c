"""A whole model: what one file holds. An instance is always valid, so kernels can trust it."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from weald.model.arrays import Flags, Integers, require
from weald.model.reference import Reference
from weald.model.schema import Label, Schema
from weald.model.trees import Trees

MAX_FEATURES = 1_000_000


@dataclass(frozen=True)
class Origin:
    """Where a model came from. Nothing here changes an answer."""

    library: str = ""
    library_version: str = ""
    estimator: str = ""
    published: str = ""  # RFC 3339, in UTC
    details: dict[str, Label] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Model:
    schema: Schema
    trees: Trees
    origin: Origin = field(default_factory=Origin)
    reference: Reference | None = None
    # For a forest that tells real rows from synthetic ones, which of its two classes is "real".
    real_class: int | None = None

    def __post_init__(self) -> None:
        trees = self.trees
        require(
            len(self.schema.features) <= MAX_FEATURES, f"there are over {MAX_FEATURES:,} features"
        )
        self._check_splits(trees)
        for target in self.schema.targets:
            for head in target.heads:
                require(
                    0 <= head.first <= trees.outputs - head.width,
                    "a head reads margins that the trees do not give",
                )
        if self.real_class is not None:
            require(
                self.real_class in (0, 1)
                and (self.schema.task, trees.ensemble) == ("classification", "bagged")
                and trees.width == trees.outputs == 2,
                "an unsupervised forest must be a bagged classifier with two classes",
            )
        if self.reference:
            self.reference.check(self.schema, trees)
            if self.reference.profile:
                self._check_splits(self.reference.profile.joint)

    def _check_splits(self, trees: Trees) -> None:
        features = self.schema.features
        require(
            (trees.feature >= 0) & (trees.feature < len(features)),
            "a split's feature is out of range",
        )
        ignored = np.array([feature.kind == "ignored" for feature in features])
        require(~ignored[trees.feature], "a split uses an ignored feature")

        on_category = self.is_category[trees.feature]
        feature, start = trees.feature[on_category], trees.threshold[on_category]
        set_bytes = np.array([feature.set_bytes for feature in self.schema.features])
        require(
            (start >= 0)
            & (start == np.floor(start))
            & (start + set_bytes[feature] <= len(trees.category_sets)),
            "a split's category set is out of range",
        )
        # Overlapping sets would let a small file expand to any size at load.
        distinct = np.unique(start.astype(np.int64) * MAX_FEATURES + feature) % MAX_FEATURES
        require(set_bytes[distinct].sum() <= len(trees.category_sets), "category sets overlap")

    def splits_by_feature(self) -> list[Integers]:
        """For each feature, the splits that ask about it, in order."""
        feature = self.trees.feature
        ends = np.cumsum(np.bincount(feature, minlength=len(self.schema.features)))
        return np.split(np.argsort(feature, kind="stable"), ends[:-1])

    @property
    def holds_records(self) -> bool:
        """Whether the model describes single reference rows, and so is as sensitive as they are."""
        return self.reference is not None and self.reference.holds_records

    @cached_property
    def is_category(self) -> Flags:
        """One flag a feature."""
        return np.array([feature.kind == "category" for feature in self.schema.features])

    @cached_property
    def counted_leaves(self) -> Flags:
        """The leaves in which two rows count as meeting: all, or those that vote "real"."""
        if self.real_class is None:
            return np.ones(self.trees.leaves, np.bool_)
        votes = self.trees.leaf_value
        real: Flags = votes[:, self.real_class] > votes[:, 1 - self.real_class]
        return real
