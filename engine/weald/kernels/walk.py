"""The walk: many cursors go down trees in turn, so that their cache misses overlap."""

from typing import NamedTuple

import numpy as np

from weald.kernels.jit import Int, inline, subroutine
from weald.kernels.simd import Pointer, choose, pointer, prefetch
from weald.model.arrays import Bytes, Indices

# A node, a cursor and a lookup are three numbers each.
CELL, OPERAND, DISTANCE = range(3)
POSITION, ROW, OWNER = range(3)
FEATURE, FIRST_THRESHOLD, MISSING_RIGHT = range(3)
FIELDS = 3
# Dropping finished cursors costs as much as a step, so it is done every few steps.
STEPS = 3


class Nodes(NamedTuple):
    """The nodes with siblings adjacent, in 16-bit numbers if they fit and else in 32-bit ones.

    A split names a rank cell and the distance to its left child. Its operand is the rank to exceed
    or, for a category, which set to test: the row goes right on bit `cell's value + operand`.
    A leaf has cell 0 and distance 0, so a cursor that reaches it stays there, and its operand is
    its number within the tree.

    Ranking a row is wasted on a forest that looks at few of its values. Such a forest has
    `lookups`, by which a cursor compares the value itself with the threshold.
    """

    fields: np.ndarray  # (nodes, FIELDS)
    root: Indices  # (trees,) positions, which are offsets into `fields`
    category_bits: Bytes
    first_category_cell: int  # 0 if there is none
    usual_depth: int
    lookups: Indices  # (cells or 0, FIELDS)


@inline
def set_cursor(cursors: Pointer, index: int, position: int, row: int, owner: int) -> None:
    cursor = pointer(cursors, FIELDS * index)
    cursor[POSITION], cursor[ROW], cursor[OWNER] = position, row, owner


class Source(NamedTuple):
    """What cursors read. A cursor's ROW is an offset into `cells` or, with lookups, `values`."""

    cells: Pointer
    values: Pointer
    thresholds: Pointer
    has_lookups: bool


@inline
def walk(
    nodes: Nodes, source: Source, cursors: Pointer, count: int, first_steps: int, found: Pointer
) -> None:
    """Move each cursor to a leaf, whose number within its tree goes to `found[owner]`.

    `cursors` must have room for twice `count` of them.
    """
    fields, bits, lookups = (
        pointer(nodes.fields, 0),
        pointer(nodes.category_bits, 0),
        pointer(nodes.lookups, 0),
    )
    _walk(
        fields, bits, lookups, nodes.first_category_cell, source, cursors, count, first_steps, found
    )


@subroutine
def _walk(
    fields: Pointer,
    bits: Pointer,
    lookups: Pointer,
    first_category_cell: int,
    source: Source,
    cursors: Pointer,
    count: int,
    steps: int,
    found: Pointer,
) -> None:
    spare = pointer(cursors, FIELDS * count)
    while count:
        for _ in range(steps):
            if source.has_lookups:
                _step_on_values(fields, lookups, source, cursors, count)
            elif first_category_cell:
                _step(fields, bits, first_category_cell, source.cells, cursors, count)
            else:  # the constant gives numeric forests a loop with no trace of categories
                _step(fields, bits, 0, source.cells, cursors, count)
        kept = 0
        for index in range(count):
            cursor = pointer(cursors, FIELDS * index)
            position, owner = cursor[POSITION], cursor[OWNER]
            found[owner] = fields[position + OPERAND]
            # Not in place: loads would wait for the addresses of the stores before them.
            set_cursor(spare, kept, position, cursor[ROW], owner)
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
        rank = np.int64(cells[cursor[ROW] + cell])
        right = np.int64(rank > operand)
        if first_category_cell:
            on_category = cell >= first_category_cell
            bit = choose(on_category, rank + operand, 0)
            right = choose(on_category, (np.int64(bits[bit >> 3]) >> (bit & 7)) & 1, right)
        _advance(fields, cursor, node, right)


@inline
def _step_on_values(
    fields: Pointer, lookups: Pointer, source: Source, cursors: Pointer, count: int
) -> None:
    for index in range(count):
        cursor = pointer(cursors, FIELDS * index)
        node = pointer(fields, cursor[POSITION])
        lookup = pointer(lookups, FIELDS * np.int64(node[CELL]))
        # A leaf's lookup has the threshold +inf.
        rank = choose(node[CELL] != 0, np.int64(node[OPERAND]), 0)
        value = source.values[cursor[ROW] + lookup[FEATURE]]
        above = value > source.thresholds[lookup[FIRST_THRESHOLD] + rank]
        _advance(fields, cursor, node, above | (value != value) & lookup[MISSING_RIGHT])


@inline
def _advance(fields: Pointer, cursor: Pointer, node: Pointer, right: Int) -> None:
    position = cursor[POSITION] + FIELDS * (np.int64(node[DISTANCE]) + right)
    prefetch(fields, position)
    cursor[POSITION] = position
