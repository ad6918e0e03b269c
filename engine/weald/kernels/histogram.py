"""Adds rows to a profile's histograms."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from weald.kernels.jit import kernel
from weald.kernels.simd import choose, keep_alive, pointer
from weald.model.arrays import Bytes, Floats, Indices, Integers
from weald.model.profile import MISSING, SLOTS

_BLOCK = 64


@intrinsic  # type: ignore[untyped-decorator]
def _edges_below(_: Any, edges: Any, value: Any) -> Any:
    """How many of SLOTS edges are below `value`. Vectors ask them all sooner than a search five."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        lanes, lane = ir.VectorType(ir.FloatType(), SLOTS), ir.IntType(32)
        first = builder.insert_element(lanes(ir.Undefined), args[1], lane(0))
        values = builder.shuffle_vector(first, first, ir.VectorType(lane, SLOTS)(None))
        loaded = builder.load(builder.bitcast(args[0], lanes.as_pointer()), align=1)
        below = builder.bitcast(builder.fcmp_ordered("<", loaded, values), ir.IntType(SLOTS))
        return builder.ctpop(builder.zext(below, ir.IntType(64)))

    return types.int64(edges, types.float32), generate


@kernel
def count_values(
    edges: np.ndarray, first_code: Indices, category_bins: Bytes, values: Floats, counts: Integers
) -> None:
    """Add encoded `values` (rows, columns) to the first histograms of `counts`.

    `edges` is (columns, SLOTS), padded with +inf. `first_code` is -1 for a column of numbers.
    """
    rows, columns = values.shape
    buffer = np.empty(_BLOCK, np.int64)
    slots = pointer(buffer, 0)
    for first in range(0, rows, _BLOCK):
        block = min(_BLOCK, rows - first)
        for column in range(columns):
            cells, own = pointer(values, first * columns + column), pointer(edges, column * SLOTS)
            start = first_code[column]
            for row in range(block):
                value = cells[row * columns]
                if start < 0:
                    slot = _edges_below(own, np.float32(value))
                else:
                    code = int(choose(value == value, value, 0.0))
                    slot = np.int64(pointer(category_bins, start)[code])
                slots[row] = choose(value == value, slot, np.int64(MISSING))
            # In a loop of its own: a store whose address takes long to find holds up later loads.
            histogram = pointer(counts, column * SLOTS)
            for row in range(block):
                histogram[slots[row]] += 1
    keep_alive(buffer)


@kernel
def count_cells(leaf_start: Indices, leaves: Indices, counts: Integers) -> None:
    """Add `leaves` (rows, trees) to `counts` (trees, SLOTS)."""
    rows, trees = leaves.shape
    first, slots = pointer(leaf_start, 0), pointer(counts, 0)
    for row in range(rows):
        reached = pointer(leaves, row * trees)
        for tree in range(trees):
            slots[tree * SLOTS + reached[tree] - first[tree]] += 1
