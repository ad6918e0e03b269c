"""A forest's trees as flat arrays."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from weald.model.arrays import Bytes, Flags, Floats, Indices, require, require_array
from weald.model.topology import Topology, trace


@dataclass(frozen=True, eq=False)
class Trees:
    """All the trees' splits in preorder, and their leaves from left to right, tree after tree.

    A node is referred to by its index if it is a split, and by ~index if it is a leaf. A row goes
    right at a split if its value is missing and `missing_right` is set; if its number is above
    `threshold`; or if its category's code is in the bit set at `category_sets[int(threshold)]`.

    Tree t adds its leaf's values to the margins from `tree_output[t]` on, and
    margin = sum / divisor + base. With `tree_weight`, the margin is the trees' weighted median.
    """

    tree_start: Indices  # (trees + 1,) each tree's first split, then the number of splits
    tree_output: Indices  # (trees,)
    feature: Indices  # (splits,)
    threshold: Floats  # (splits,)
    missing_right: Flags  # (splits,)
    children: Indices  # (splits, 2) left and right
    category_sets: Bytes  # code c is bit c % 8 of a set's byte c // 8
    leaf_value: Floats  # (leaves, width)
    leaf_id: Indices  # (leaves,) what the training library calls the leaf
    base: Floats  # (outputs,)
    divisor: Floats  # (outputs,)
    # "bagged" trees each give a whole answer; "boosted" trees give parts of one.
    ensemble: Literal["bagged", "boosted"]
    leaf_cover: Floats | None = None  # (leaves,) training weight that reached the leaf
    gain: Floats | None = None  # (splits,)
    tree_weight: Floats | None = None  # (trees,)

    def __post_init__(self) -> None:
        self._check_shapes()
        for name in ("leaf_value", "base", "divisor", "leaf_cover", "gain", "tree_weight"):
            values = getattr(self, name)
            require(values is None or np.isfinite(values), f"{name} is not finite everywhere")
        require(~np.isnan(self.threshold), "a threshold is NaN")
        require(self.missing_right.view(np.uint8) <= 1, "missing_right must be 0 or 1")
        require(self.divisor > 0, "a divisor is not positive")
        require(self.leaf_cover is None or self.leaf_cover >= 0, "a leaf's cover is negative")
        require(
            (self.tree_output >= 0)
            & (self.tree_output <= self.outputs - self.width)
            & (self.tree_output % self.width == 0),
            "a tree's output is out of range, or not a multiple of the leaf width",
        )
        if self.tree_weight is not None:
            require(self.outputs == 1, "a weighted median has one output")
            require(self.tree_weight >= 0, "a tree's weight is negative")
        self.topology  # noqa: B018 (tracing it proves that the arrays are trees)

    def _check_shapes(self) -> None:
        require_array("tree_output", self.tree_output, np.int32, None)
        require_array("feature", self.feature, np.int32, None)
        require_array("base", self.base, np.float64, None)
        trees, splits, leaves = self.count, self.splits, self.leaves
        require(trees > 0, "there are no trees")
        require_array("tree_start", self.tree_start, np.int32, trees + 1)
        require_array("threshold", self.threshold, np.float64, splits)
        require_array("missing_right", self.missing_right, np.bool_, splits)
        require_array("children", self.children, np.int32, splits, 2)
        require_array("category_sets", self.category_sets, np.uint8, None)
        require_array("leaf_value", self.leaf_value, np.float64, leaves, None)
        require(
            self.width > 0 and self.outputs % self.width == 0,
            "the leaf width must divide the number of outputs",
        )
        require_array("leaf_id", self.leaf_id, np.int32, leaves)
        require_array("divisor", self.divisor, np.float64, self.outputs)
        for name, length in (("leaf_cover", leaves), ("gain", splits), ("tree_weight", trees)):
            if getattr(self, name) is not None:
                require_array(name, getattr(self, name), np.float64, length)

    @property
    def count(self) -> int:
        return len(self.tree_output)

    @property
    def splits(self) -> int:
        return len(self.feature)

    @property
    def leaves(self) -> int:
        return self.splits + self.count

    @property
    def width(self) -> int:
        """How many values a leaf holds."""
        return int(self.leaf_value.shape[1])

    @property
    def outputs(self) -> int:
        return len(self.base)

    @cached_property
    def topology(self) -> Topology:
        return trace(self.tree_start, self.children)
