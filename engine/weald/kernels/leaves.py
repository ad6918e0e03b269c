"""Adds leaves up. Each output takes its trees in one order, so no answer depends on its batch."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from weald.kernels.jit import inline, subroutine
from weald.kernels.matrix import Screen
from weald.kernels.simd import Pointer, pointer
from weald.kernels.sweep import BLOCK
from weald.model.arrays import Floats, Indices

GROUP = 4  # trees added in one pass over a block's totals


class Leaves(NamedTuple):
    """What the leaves add up to: margin = sum / divisor + base.

    The leaves of a deep classifier hold few distinct values. Those are then kept once, with each
    leaf's `slot` among them, which spares a cache miss in each tree.
    """

    value: Floats  # (leaves or slots, width)
    slot: NDArray[np.uint16]  # (leaves or 0,)
    start: Indices  # (trees + 1,)
    order: Indices  # (trees,) by output, and then as trained
    output_start: Indices  # (outputs / width + 1,) each output's trees in `order`
    divisor: Floats
    base: Floats


class Ends(NamedTuple):
    """What comes before the trees for raw rows, and after them for scores."""

    screen: Screen
    link: int
    scale: float


@subroutine
def add_trees(
    value: Pointer, width: int, found: Pointer, trees: int, rows: int, totals: Pointer
) -> None:
    # Constants let LLVM unroll the common cases.
    if trees == GROUP and width == 1:
        _add(value, 1, found, GROUP, rows, totals)
    elif trees == GROUP and width == 2:
        _add(value, 2, found, GROUP, rows, totals)
    elif width == 1:
        for tree in range(trees):
            _add(value, 1, pointer(found, tree * BLOCK), 1, rows, totals)
    else:
        for tree in range(trees):
            _add(value, width, pointer(found, tree * BLOCK), 1, rows, totals)


@inline
def _add(
    value: Pointer, width: int, found: Pointer, trees: int, rows: int, totals: Pointer
) -> None:
    for row in range(rows):
        for column in range(width):
            total = totals[row * width + column]
            for tree in range(trees):
                total += value[found[tree * BLOCK + row] * width + column]
            totals[row * width + column] = total


@inline
def to_slots(leaves: Leaves, found: Pointer, count: int) -> None:
    for index in range(count if len(leaves.slot) else 0):
        found[index] = pointer(leaves.slot, 0)[found[index]]


@inline
def add_rows(leaves: Leaves, found: Pointer, rows: int, margins: Floats, first: int) -> None:
    """`found` is (rows, trees), for the rows of `margins` from `first` on."""
    order, trees = pointer(leaves.order, 0), len(leaves.order)
    output_start, width = pointer(leaves.output_start, 0), leaves.value.shape[1]
    for output in range(len(leaves.output_start) - 1):
        start, end = output_start[output], output_start[output + 1]
        for column in range(width):
            value = pointer(leaves.value, column)
            for row in range(rows):
                own, total = pointer(found, row * trees), 0.0
                for index in range(start, end):
                    total += value[own[order[index]] * width]
                finish(leaves, output * width + column, total, margins, first + row)


@inline
def finish(leaves: Leaves, output: int, total: float, margins: Floats, row: int) -> None:
    margin = total / pointer(leaves.divisor, 0)[output] + pointer(leaves.base, 0)[output]
    pointer(margins, row * margins.shape[1])[output] = margin
