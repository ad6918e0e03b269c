"""Adds rows to a profile's histograms."""

import numpy as np

from weald.kernels.jit import kernel
from weald.kernels.simd import choose, pointer
from weald.model.arrays import Bytes, Floats, Indices, Integers
from weald.model.profile import MISSING, SLOTS


@kernel
def count_values(
    edges: np.ndarray, first_code: Indices, category_bins: Bytes, values: Floats, counts: Integers
) -> None:
    """Add encoded `values` (rows, columns) to the first histograms of `counts`.

    `edges` is (columns, SLOTS), padded with +inf. `first_code` is -1 for a column of numbers.
    """
    rows, columns = values.shape
    # A few columns at a time, so that their edges and counts stay in the first cache.
    for first in range(0, columns, 32):
        for row in range(rows):
            cells = pointer(values, row * columns)
            for column in range(first, min(first + 32, columns)):
                value, start = cells[column], pointer(first_code, 0)[column]
                if start < 0:
                    own, rounded, below = pointer(edges, column * SLOTS), np.float32(value), 0
                    for step in (16, 8, 4, 2, 1):
                        below += step * (own[below + step - 1] < rounded)
                else:
                    code = int(choose(value == value, value, 0.0))
                    below = int(pointer(category_bins, start)[code])
                pointer(counts, column * SLOTS)[choose(value == value, below, MISSING)] += 1


@kernel
def count_cells(leaf_start: Indices, leaves: Indices, counts: Integers) -> None:
    """Add `leaves` (rows, trees) to `counts` (trees, SLOTS)."""
    rows, trees = leaves.shape
    first, slots = pointer(leaf_start, 0), pointer(counts, 0)
    for row in range(rows):
        reached = pointer(leaves, row * trees)
        for tree in range(trees):
            slots[tree * SLOTS + reached[tree] - first[tree]] += 1
