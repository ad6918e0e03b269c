"""Counts of the trees in which rows meet."""

import numpy as np

from weald.kernels.jit import kernel
from weald.kernels.simd import pointer
from weald.model.arrays import Floats, Indices

_TILE_BYTES = 16 << 10


@kernel
def shared_leaves(a: Indices, b: Indices, out: Floats) -> None:
    """out[i, j] = the share of columns in which a[i] and b[j] are equal."""
    trees = a.shape[1]
    tile = max(1, _TILE_BYTES // (4 * trees))
    for first in range(0, len(b), tile):
        for i in range(len(a)):
            left = pointer(a, i * trees)
            for j in range(first, min(first + tile, len(b))):
                right, shared = pointer(b, j * trees), np.int32(0)
                for tree in range(trees):
                    shared = np.int32(shared + (left[tree] == right[tree]))
                out[i, j] = shared / trees


@kernel
def sum_over_leaves(weight: Floats, leaves: Indices, out: Floats) -> None:
    """out[i] = the sum of `weight` over the leaves of row i."""
    trees, of_leaf = leaves.shape[1], pointer(weight, 0)
    for row in range(len(leaves)):
        reached, total = pointer(leaves, row * trees), 0.0
        for tree in range(trees):
            total += of_leaf[reached[tree]]
        out[row] = total
