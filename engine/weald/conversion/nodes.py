"""Trees as libraries keep them, and their flattening into Weald's arrays."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from weald.errors import ConversionError
from weald.model import Trees
from weald.model.arrays import Flags
from weald.model.topology import MAX_DEPTH


@dataclass
class NodeTree:
    """One tree, with an entry for each node in any order, the root first.

    A leaf has `left` < 0. Nodes that the root does not lead to are dropped.
    """

    left: np.ndarray
    right: np.ndarray
    feature: np.ndarray
    threshold: np.ndarray  # a row goes left if its float64 value <= threshold
    missing_right: np.ndarray
    value: np.ndarray  # (nodes, width)
    cover: np.ndarray | None = None
    gain: np.ndarray | None = None
    leaf_id: np.ndarray | None = None  # by default, the node's index
    output: int = 0
    # For each split on a category, which codes go right. The last flag is for unseen categories.
    right_categories: dict[int, Flags] = field(default_factory=dict)


def flatten(source: Sequence[NodeTree], **totals: Any) -> Trees:
    """`totals` are the fields of `Trees` that say how the trees add up: base, divisor, ensemble."""
    if not source:
        raise ConversionError("the model has no trees")
    sizes = np.array([len(tree.left) for tree in source])
    roots = np.cumsum(sizes) - sizes

    def joined(name: str, which: np.ndarray, dtype: type) -> Any:
        arrays = [getattr(tree, name) for tree in source]
        if any(array is None for array in arrays):
            return None
        return np.ascontiguousarray(np.concatenate(arrays)[which], dtype)

    children = np.column_stack(
        [np.concatenate([getattr(tree, side) for tree in source]) for side in ("left", "right")]
    ).astype(np.int64)
    is_split = children[:, 0] >= 0
    if ((children < 0) | (children >= np.repeat(sizes, sizes)[:, None]))[is_split].any():
        raise ConversionError("the model is damaged: a node's child is out of range")
    children += np.repeat(roots, sizes)[:, None]
    splits, leaves, tree_start = _preorder(children, is_split, roots)
    reference = np.empty(len(children), np.int32)
    reference[splits], reference[leaves] = np.arange(len(splits)), ~np.arange(len(leaves))

    threshold = joined("threshold", splits, np.float64)
    set_start: dict[tuple[int, bytes], int] = {}
    category_sets = bytearray()
    for tree, root in zip(source, roots, strict=True):
        for node, goes_right in tree.right_categories.items():
            packed = np.packbits(goes_right, bitorder="little").tobytes()
            if (key := (int(tree.feature[node]), packed)) not in set_start:
                set_start[key] = len(category_sets)
                category_sets += packed
            split = reference[root + node]
            if 0 <= split < len(splits) and splits[split] == root + node:
                threshold[split] = set_start[key]

    leaf_id = joined("leaf_id", leaves, np.int32)
    return Trees(
        tree_start=tree_start.astype(np.int32),
        tree_output=np.array([tree.output for tree in source], np.int32),
        feature=joined("feature", splits, np.int32),
        threshold=threshold,
        missing_right=joined("missing_right", splits, np.bool_),
        children=reference[children[splits]],
        category_sets=np.array(category_sets, np.uint8),
        leaf_value=joined("value", leaves, np.float64),
        leaf_id=(leaves - np.repeat(roots, sizes)[leaves]).astype(np.int32)
        if leaf_id is None
        else leaf_id,
        leaf_cover=joined("cover", leaves, np.float64),
        gain=joined("gain", splits, np.float64),
        **totals,
    )


def _preorder(children: np.ndarray, is_split: Flags, roots: np.ndarray) -> tuple[np.ndarray, ...]:
    """The splits in preorder, the leaves from left to right, and each tree's first split."""
    levels = [roots[is_split[roots]]]
    visited = 0
    while len(levels[-1]):
        visited += len(levels[-1])
        if visited > len(children) or len(levels) > MAX_DEPTH:
            raise ConversionError(f"a tree has a cycle, or is deeper than {MAX_DEPTH:,}")
        below = children[levels[-1]].ravel()
        levels.append(below[is_split[below]])

    size = np.zeros(len(children), np.int64)  # splits in each subtree
    for level in reversed(levels):
        size[level] = 1 + size[children[level, 0]] + size[children[level, 1]]
    tree_start = np.concatenate([[0], np.cumsum(size[roots])])

    first_split, first_leaf = np.full((2, len(children)), -1)
    first_split[roots], first_leaf[roots] = tree_start[:-1], tree_start[:-1] + np.arange(len(roots))
    for level in levels:
        left, right = children[level].T
        first_split[left], first_split[right] = (
            first_split[level] + 1,
            first_split[level] + 1 + size[left],
        )
        first_leaf[left], first_leaf[right] = first_leaf[level], first_leaf[level] + 1 + size[left]

    reached = first_split >= 0
    if reached.sum() != 2 * visited + len(roots):
        raise ConversionError("the model is damaged: a node has two parents")
    splits, leaves = np.empty(visited, np.int64), np.empty(visited + len(roots), np.int64)
    splits[first_split[reached & is_split]] = np.flatnonzero(reached & is_split)
    leaves[first_leaf[reached & ~is_split]] = np.flatnonzero(reached & ~is_split)
    return splits, leaves, tree_start
