"""Puts a library's nodes in the order of the model file."""

import numpy as np

from weald.kernels.jit import kernel
from weald.model.arrays import Indices


@kernel
def preorder(
    left: Indices,
    right: Indices,
    bounds: Indices,
    splits: Indices,
    leaves: Indices,
    tree_start: Indices,
    children: Indices,
) -> bool:
    """List the splits in preorder and the leaves from left to right. False if they are no trees.

    Tree t has the nodes `bounds[t]` to `bounds[t + 1]`, the root first; `left` and `right` count
    from there. Each output has room for every node. `children` is as `Trees` has it.
    """
    seen = np.zeros(len(left), np.bool_)
    waiting = np.empty((len(left) + 2, 2), np.int32)  # a node, and its cell of `children`
    cells = children.reshape(-1)
    split_count = leaf_count = 0
    for tree in range(len(bounds) - 1):
        first, size = bounds[tree], bounds[tree + 1] - bounds[tree]
        waiting[0, 0], waiting[0, 1], count = 0, -1, 1
        while count:
            count -= 1
            node, cell = first + waiting[count, 0], waiting[count, 1]
            if not 0 <= node - first < size or seen[node]:
                return False
            seen[node] = True
            if cell >= 0:
                cells[cell] = split_count if left[node] >= 0 else ~leaf_count
            if left[node] < 0:
                leaves[leaf_count] = node
                leaf_count += 1
                continue
            waiting[count, 0], waiting[count, 1] = right[node], 2 * split_count + 1
            waiting[count + 1, 0], waiting[count + 1, 1] = left[node], 2 * split_count
            splits[split_count] = node
            count, split_count = count + 2, split_count + 1
        tree_start[tree + 1] = split_count
    return True
