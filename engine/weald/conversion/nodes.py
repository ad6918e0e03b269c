"""Trees as libraries keep them, and their flattening into Weald's arrays."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from weald.errors import ConversionError
from weald.kernels.preorder import preorder
from weald.model import Trees
from weald.model.arrays import Flags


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
    bounds = np.cumsum([0, *(len(tree.left) for tree in source)]).astype(np.int32)

    def joined(name: str, which: np.ndarray | slice, dtype: type) -> Any:
        arrays = [getattr(tree, name) for tree in source]
        if any(array is None for array in arrays):
            return None
        whole: np.ndarray = np.concatenate(arrays, dtype=dtype, casting="unsafe")
        if len(whole) != bounds[-1]:
            raise ConversionError(f"the model is damaged: its nodes do not each have a {name}")
        return np.ascontiguousarray(whole[which])

    left, right = (joined(side, slice(None), np.int32) for side in ("left", "right"))
    splits, leaves = np.empty((2, len(left)), np.int32)
    tree_start, children = np.zeros(len(bounds), np.int32), np.empty((len(left), 2), np.int32)
    if not preorder(left, right, bounds, splits, leaves, tree_start, children):
        raise ConversionError("the model is damaged: a tree has a cycle, or a child out of range")
    splits, leaves = splits[: tree_start[-1]], leaves[: tree_start[-1] + len(source)]
    split_of_node = np.full(len(left), -1, np.int32)
    split_of_node[splits] = np.arange(len(splits))

    threshold = joined("threshold", splits, np.float64)
    set_start: dict[tuple[int, bytes], int] = {}
    category_sets = bytearray()
    for tree, root in zip(source, bounds[:-1], strict=True):
        for node, goes_right in tree.right_categories.items():
            packed = np.packbits(goes_right, bitorder="little").tobytes()
            if (key := (int(tree.feature[node]), packed)) not in set_start:
                set_start[key] = len(category_sets)
                category_sets += packed
            if (split := split_of_node[root + node]) >= 0:
                threshold[split] = set_start[key]

    leaf_id = joined("leaf_id", leaves, np.int32)
    if leaf_id is None:
        leaf_id = leaves - np.repeat(bounds[:-1], np.diff(tree_start) + 1)
    return Trees(
        tree_start=tree_start,
        tree_output=np.array([tree.output for tree in source], np.int32),
        feature=joined("feature", splits, np.int32),
        threshold=threshold,
        missing_right=joined("missing_right", splits, np.bool_),
        children=children[: len(splits)].copy(),
        category_sets=np.array(category_sets, np.uint8),
        leaf_value=joined("value", leaves, np.float64),
        leaf_id=leaf_id,
        leaf_cover=joined("cover", leaves, np.float64),
        gain=joined("gain", splits, np.float64),
        **totals,
    )
