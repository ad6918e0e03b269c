"""The walk: many cursors go down trees in turn, so that their cache misses overlap."""

from typing import NamedTuple

import numpy as np

from weald.kernels.jit import inline, subroutine
from weald.kernels.simd import Pointer, choose, pointer, prefetch
from weald.model.arrays import Bytes, Indices

# A node and a cursor are three numbers each.
CELL, OPERAND, DISTANCE = range(3)
POSITION, ROW_CELLS, OWNER = range(3)
FIELDS = 3
# Dropping finished cursors costs as much as a step, so it is done every few steps.
STEPS = 3


class Nodes(NamedTuple):
    """The nodes with siblings adjacent, in 16-bit numbers if they fit and else in 32-bit ones.

    A split names a rank cell and the distance to its left child. Its operand is the rank to exceed
    or, for a category, which set to test: the row goes right on bit `cell's value + operand`.
    A leaf has cell 0 and distance 0, so a cursor that reaches it stays there, and its operand is
    its number within the tree.
    """

    fields: np.ndarray  # (nodes, FIELDS)
    root: Indices  # (trees,) positions, which are offsets into `fields`
    category_bits: Bytes
    first_category_cell: int  # 0 if there is none
    usual_depth: int


@inline
def set_cursor(cursors: Pointer, index: int, position: int, row_cells: int, owner: int) -> None:
    cursor = pointer(cursors, FIELDS * index)
    cursor[POSITION], cursor[ROW_CELLS], cursor[OWNER] = position, row_cells, owner


@inline
def walk(
    nodes: Nodes, cells: Pointer, cursors: Pointer, count: int, first_steps: int, found: Pointer
) -> None:
    """Move each cursor to a leaf, whose number within its tree goes to `found[owner]`.

    `cursors` must have room for twice `count` of them.
    """
    fields, bits = pointer(nodes.fields, 0), pointer(nodes.category_bits, 0)
    _walk(fields, bits, nodes.first_category_cell, cells, cursors, count, first_steps, found)


@subroutine
def _walk(
    fields: Pointer,
    bits: Pointer,
    first_category_cell: int,
    cells: Pointer,
    cursors: Pointer,
    count: int,
    steps: int,
    found: Pointer,
) -> None:
    spare = pointer(cursors, FIELDS * count)
    while count:
        for _ in range(steps):
            # The constant gives numeric forests a loop with no trace of categories.
            if first_category_cell:
                _step(fields, bits, first_category_cell, cells, cursors, count)
            else:
                _step(fields, bits, 0, cells, cursors, count)
        kept = 0
        for index in range(count):
            cursor = pointer(cursors, FIELDS * index)
            position, owner = cursor[POSITION], cursor[OWNER]
            found[owner] = fields[position + OPERAND]
            # Not in place: loads would wait for the addresses of the stores before them.
            set_cursor(spare, kept, position, cursor[ROW_CELLS], owner)
            kept += fields[position + CELL] != 0
        cursors, spare, count, steps = spare, cursors, kept, STEPS


@inline
def _step(
    fields: Pointer,
    bits: Pointer,
    first_category_cell: int,
    cells: Pointer,
    cursors: Pointer,
    count: int,
) -> None:
    for index in range(count):
        cursor = pointer(cursors, FIELDS * index)
        node = pointer(fields, cursor[POSITION])
        cell, operand = np.int64(node[CELL]), np.int64(node[OPERAND])
        rank = np.int64(cells[cursor[ROW_CELLS] + cell])
        right = np.int64(rank > operand)
        if first_category_cell:
            on_category = cell >= first_category_cell
            bit = choose(on_category, rank + operand, 0)
            right = choose(on_category, (np.int64(bits[bit >> 3]) >> (bit & 7)) & 1, right)
        position = cursor[POSITION] + FIELDS * (np.int64(node[DISTANCE]) + right)
        prefetch(fields, position)
        cursor[POSITION] = position
