"""The walk: many cursors go down trees in turn, so that their cache misses overlap."""

from typing import NamedTuple

import numpy as np

from weald.kernels.jit import inline
from weald.kernels.simd import Pointer, choose, pointer, prefetch
from weald.model.arrays import Bytes, Indices, Integers


class Nodes(NamedTuple):
    """One 64-bit word a node, with siblings adjacent.

    From the low bits up, a word holds a rank cell, the distance to the left child, and an operand:
    the rank to exceed, the first bit of a category set, or a leaf's number. A leaf has cell 0 and
    distance 0, so a cursor that reaches it stays there.
    """

    words: Integers
    root: Indices  # (trees,)
    category_bits: Bytes
    cell_bits: int
    operand_shift: int
    first_category_cell: int
    usual_depth: int


@inline
def walk(
    nodes: Nodes,
    ranks: Pointer,
    stride: int,
    position: Pointer,
    owner: Pointer,
    cursors: int,
    first_steps: int,
    found: Pointer,
) -> None:
    """Move each cursor from `position` to a leaf, and put the leaf's number in `found[owner]`.

    A cursor's ranks begin at `ranks[owner * stride]`. Owners are rows, or trees with stride 0.
    """
    # A constant flag gives numeric forests a loop with no trace of categories.
    if len(nodes.category_bits):
        _walk(nodes, ranks, stride, position, owner, cursors, first_steps, found, True)
    else:
        _walk(nodes, ranks, stride, position, owner, cursors, first_steps, found, False)


@inline
def _walk(
    nodes: Nodes,
    ranks: Pointer,
    stride: int,
    position: Pointer,
    owner: Pointer,
    cursors: int,
    steps: int,
    found: Pointer,
    categories: bool,
) -> None:
    words = pointer(nodes.words, 0)
    cell_mask = (1 << nodes.cell_bits) - 1
    while cursors:
        for _ in range(steps):
            for cursor in range(cursors):
                at = position[cursor]
                at += _jump(nodes, words[at], pointer(ranks, owner[cursor] * stride), categories)
                prefetch(words, at)
                position[cursor] = at
        # Dropping finished cursors costs more than a step, so it is done every few steps.
        kept = 0
        for cursor in range(cursors):
            at, who = position[cursor], owner[cursor]
            word = words[at]
            found[who] = word >> nodes.operand_shift
            position[kept] = at + _jump(nodes, word, pointer(ranks, who * stride), categories)
            owner[kept] = who
            kept += word & cell_mask != 0
        cursors, steps = kept, 2


@inline
def _jump(nodes: Nodes, word: int, cells: Pointer, categories: bool) -> int:
    cell = word & ((1 << nodes.cell_bits) - 1)
    distance = (word & ((1 << nodes.operand_shift) - 1)) >> nodes.cell_bits
    operand = word >> nodes.operand_shift
    rank = np.int64(cells[cell])
    right = np.int64(rank > operand)
    if categories:
        is_category = cell >= nodes.first_category_cell
        bit = choose(is_category, operand + rank, 0)
        in_set = (np.int64(pointer(nodes.category_bits, 0)[bit >> 3]) >> (bit & 7)) & 1
        right = choose(is_category, in_set, right)
    return int(distance + right)
