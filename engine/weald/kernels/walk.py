"""The walk: many cursors go down trees in turn, so that their cache misses overlap."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from weald.kernels.jit import Int, inline, subroutine
from weald.kernels.matrix import Matrix
from weald.kernels.simd import Pointer, choose, pointer, pointer_to, prefetch
from weald.model.arrays import Bytes, Floats, Indices

# A node and a cursor are three numbers each.
CELL, OPERAND, DISTANCE = range(3)
POSITION, ROW, OWNER = range(3)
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


class ValueNodes(NamedTuple):
    """Nodes that hold their thresholds, for a forest that looks at too few values to rank them.

    A node is a threshold and then two 32-bit numbers: the feature, and the position of the left
    child, plus 1 if missing values go right. A leaf is its own left child, with the threshold +inf.
    """

    words: Floats  # (nodes or 0, 2)
    root: Indices  # (trees or 0,) positions, which are offsets into `words`
    leaf: Indices  # (nodes or 0,) a leaf's number within its tree


@inline
def set_cursor(cursors: Pointer, index: int, position: Int, row: Int, owner: Int) -> None:
    cursor = pointer(cursors, FIELDS * index)
    cursor[POSITION], cursor[ROW], cursor[OWNER] = position, row, owner


@inline
def walk(
    nodes: Nodes, cells: Pointer, cursors: Pointer, count: int, first_steps: int, found: Pointer
) -> None:
    """Move each cursor to a leaf, whose number within its tree goes to `found[owner]`.

    A cursor's ROW is an offset into `cells`. `cursors` must have room for twice `count` of them.
    """
    fields, bits = pointer(nodes.fields, 0), pointer(nodes.category_bits, 0)
    on_ranks = _OnRanks(fields, bits, nodes.first_category_cell, cells)
    _walk_on_ranks(on_ranks, cursors, count, first_steps, found)


@inline
def walk_on_values(
    nodes: ValueNodes, rows: Matrix, cursors: Pointer, count: int, first_steps: int, found: Pointer
) -> None:
    """As `walk`, where a cursor's ROW is an offset into `rows`."""
    on_values = _OnValues(pointer(nodes.words, 0), pointer(nodes.leaf, 0), rows)
    _walk_on_values(on_values, cursors, count, first_steps, found)


def _walker(step: Callable[..., None], look: Callable[..., tuple[Any, Any]]) -> Callable[..., None]:
    """`step` moves every cursor down. `look` gives a node's leaf, and whether it is a split."""

    @subroutine
    def walk_to_leaves(way: Any, cursors: Pointer, count: int, steps: int, found: Pointer) -> None:
        spare = pointer(cursors, FIELDS * count)
        while count:
            for _ in range(steps):
                step(way, cursors, count)
            kept = 0
            for index in range(count):
                cursor = pointer(cursors, FIELDS * index)
                position, owner = cursor[POSITION], cursor[OWNER]
                found[owner], is_split = look(way, position)
                # Not in place: loads would wait for the addresses of the stores before them.
                set_cursor(spare, kept, position, cursor[ROW], owner)
                kept += is_split
            cursors, spare, count, steps = spare, cursors, kept, STEPS

    return walk_to_leaves


class _OnRanks(NamedTuple):
    fields: Pointer
    bits: Pointer
    first_category_cell: int
    cells: Pointer


@inline
def _step_on_ranks(way: _OnRanks, cursors: Pointer, count: int) -> None:
    if way.first_category_cell:
        _compare_ranks(way, way.first_category_cell, cursors, count)
    else:  # the constant gives numeric forests a loop with no trace of categories
        _compare_ranks(way, np.int64(0), cursors, count)


@inline
def _compare_ranks(way: _OnRanks, first_category_cell: Int, cursors: Pointer, count: int) -> None:
    for index in range(count):
        cursor = pointer(cursors, FIELDS * index)
        node = pointer(way.fields, cursor[POSITION])
        cell, operand = np.int64(node[CELL]), np.int64(node[OPERAND])
        rank = np.int64(way.cells[cursor[ROW] + cell])
        right = np.int64(rank > operand)
        if first_category_cell:
            on_category = cell >= first_category_cell
            bit = choose(on_category, rank + operand, 0)
            right = choose(on_category, (np.int64(way.bits[bit >> 3]) >> (bit & 7)) & 1, right)
        position = cursor[POSITION] + FIELDS * (np.int64(node[DISTANCE]) + right)
        prefetch(way.fields, position)
        cursor[POSITION] = position


@inline
def _look_on_ranks(way: _OnRanks, position: int) -> tuple[int, bool]:
    return way.fields[position + OPERAND], way.fields[position + CELL] != 0


class _OnValues(NamedTuple):
    words: Pointer
    leaf: Pointer
    rows: Matrix


@inline
def _step_on_values(way: _OnValues, cursors: Pointer, count: int) -> None:
    if way.rows.is_single:
        _compare_values(way.words, way.rows.singles, cursors, count)
    else:
        _compare_values(way.words, way.rows.doubles, cursors, count)


@inline
def _compare_values(words: Pointer, values: Pointer, cursors: Pointer, count: int) -> None:
    for index in range(count):
        cursor = pointer(cursors, FIELDS * index)
        node = pointer(words, cursor[POSITION])
        threshold, numbers = node[0], pointer_to(np.int32, pointer(node, 1))
        value = values[cursor[ROW] + numbers[0]]
        # A missing value adds just 1, which reaches the right child only from an odd number.
        cursor[POSITION] = (numbers[1] + (value > threshold) + (not value <= threshold)) & ~1


@inline
def _look_on_values(way: _OnValues, position: int) -> tuple[int, bool]:
    child = pointer_to(np.int32, pointer(way.words, position + 1))[1]
    return way.leaf[position >> 1], child != position


_walk_on_ranks = _walker(_step_on_ranks, _look_on_ranks)
_walk_on_values = _walker(_step_on_values, _look_on_values)
