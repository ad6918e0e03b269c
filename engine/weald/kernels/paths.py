"""The trees as explanations read them: split by split, with what each path has asked before."""

from typing import NamedTuple

import numpy as np

from weald.kernels.jit import Int, inline, kernel
from weald.kernels.simd import choose, pointer
from weald.model.arrays import Bytes, Flags, Floats, Indices


class Paths(NamedTuple):
    """Edges are numbered within a tree: 1 + 2s + side leaves its split s, and 0 is "none"."""

    tree_start: Indices
    tree_output: Indices
    feature: Indices
    threshold: Floats
    missing_right: Flags
    children: Indices
    is_category: Flags  # (features,)
    category_sets: Bytes
    leaf_value: Floats
    depth: Indices  # (splits,)
    above: Indices  # (splits,) the edge that leads to the split
    earlier: Indices  # (splits,) the nearest edge above it on the same feature
    right_share: Floats  # (splits,) of its cover
    share_before: Floats  # (splits,) the product of the shares of the edges above on its feature
    most_features: Indices  # (trees,) distinct features on any one path
    most_splits: int  # in any tree
    most_depth: int


@inline
def goes_right(paths: Paths, split: Int, value: float) -> bool:
    missing, threshold = value != value, pointer(paths.threshold, 0)[split]
    right = value > threshold
    if len(paths.category_sets) and paths.is_category[paths.feature[split]]:
        code = 0 if missing else int(value)
        right = paths.category_sets[int(threshold) + (code >> 3)] >> (code & 7) & 1 != 0
    return bool(choose(missing, paths.missing_right[np.uint64(split)], right))


@inline
def share_after(paths: Paths, start: Int, edge: int) -> float:
    """As `share_before`, with this edge of the tree that begins at `start` included."""
    split = start + ((edge - 1) >> 1)
    right_share = pointer(paths.right_share, 0)[split]
    share = abs((edge & 1) - right_share)
    return float(pointer(paths.share_before, 0)[split] * share)


@kernel
def link_paths(paths: Paths) -> None:
    """Fill `above`, `earlier`, `share_before` and `most_features`, which begin as 0, 0, 1 and 0."""
    features_below = np.zeros(2 * paths.most_splits + 1, np.int32)  # each edge
    for tree in range(len(paths.tree_output)):
        start = paths.tree_start[tree]
        for split in range(start, paths.tree_start[tree + 1]):
            edge = paths.above[split]
            while edge > 0:
                owner = start + (edge - 1) // 2
                if paths.feature[owner] == paths.feature[split]:
                    paths.earlier[split] = edge
                    paths.share_before[split] = share_after(paths, start, edge)
                    break
                edge = paths.above[owner]
            features = features_below[paths.above[split]] + (edge == 0)
            paths.most_features[tree] = max(paths.most_features[tree], features)
            for side in range(2):
                child, below = paths.children[split, side], 1 + 2 * (split - start) + side
                features_below[below] = features
                if child >= 0:
                    paths.above[child] = below
