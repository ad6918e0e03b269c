"""The shape of the trees. Working it out also proves that the arrays are trees."""

from dataclasses import dataclass

import numpy as np

from weald.model.arrays import Floats, Indices, require

MAX_DEPTH = 10_000


@dataclass(frozen=True, eq=False)
class Topology:
    """Where each split stands. The leaves under a split are `first_leaf` to `end_leaf`."""

    children: Indices  # (splits, 2)
    root: Indices  # (trees,) a split, or ~leaf
    leaf_start: Indices  # (trees + 1,) each tree's first leaf, then the number of leaves
    tree: Indices  # (splits,)
    depth: Indices  # (splits,) 0 at a root
    first_leaf: Indices  # (splits,)
    middle_leaf: Indices  # (splits,) the first leaf on the right
    end_leaf: Indices  # (splits,)
    levels: tuple[Indices, ...]  # the splits at each depth

    @property
    def max_depth(self) -> int:
        """The most splits on the way to any leaf."""
        return len(self.levels)

    def subtree_sums(self, leaf_weight: Floats) -> Floats:
        """For each split, the sum of `leaf_weight` (leaves, ...) over the leaves under it."""
        splits = len(self.children)
        # Reversed leaves at the end make ~leaf a valid index.
        sums = np.concatenate([np.zeros((splits, *leaf_weight.shape[1:])), leaf_weight[::-1]])
        for level in reversed(self.levels):
            sums[level] = sums[self.children[level, 0]] + sums[self.children[level, 1]]
        return sums[:splits]


def trace(tree_start: Indices, children: Indices) -> Topology:
    """Descend all the trees a level at a time, checking every child against preorder."""
    splits, trees = len(children), len(tree_start) - 1
    require(
        tree_start[0] == 0
        and tree_start[-1] == splits
        and (tree_start[1:] >= tree_start[:-1]).all(),
        "tree_start must rise from 0 to the number of splits",
    )
    sizes = np.diff(tree_start).astype(np.int32)
    leaf_start = (tree_start + np.arange(trees + 1)).astype(np.int32)
    depth, first_leaf, middle_leaf, end_leaf = np.empty((4, splits), np.int32)
    levels: list[Indices] = []

    size = sizes
    split, first = tree_start[:-1], leaf_start[:-1]
    while (inner := size > 0).any():
        require(len(levels) < MAX_DEPTH, f"a tree is deeper than the limit of {MAX_DEPTH:,}")
        split, size, first = split[inner], size[inner], first[inner]
        left, right = children[split].T
        left_size = np.where(right >= 0, right - split - 1, size - 1)
        middle = first + left_size + 1
        in_order = (
            (left_size >= 0)
            & (left == np.where(left_size > 0, split + 1, ~first))
            & np.where(right >= 0, left_size < size - 1, right == ~middle)
        )
        require(
            in_order,
            f"the children of split {split[in_order.argmin()]} make a cycle, "
            "are out of range or are not in preorder",
        )
        depth[split], first_leaf[split] = len(levels), first
        middle_leaf[split], end_leaf[split] = middle, first + size + 1
        levels.append(split)
        split, size, first = (
            np.stack(pair, axis=1).ravel()
            for pair in ((left, right), (left_size, size - 1 - left_size), (first, middle))
        )

    root = np.where(sizes > 0, tree_start[:-1], ~leaf_start[:-1])
    tree = np.repeat(np.arange(trees, dtype=np.int32), sizes)
    return Topology(
        children, root, leaf_start, tree, depth, first_leaf, middle_leaf, end_leaf, tuple(levels)
    )
