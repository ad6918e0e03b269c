"""One row through 64 small trees abreast, a tree in each byte of two vectors.

A tree's state is the leftmost leaf of the subtree that the row has reached. Its splits are visited
in preorder, and each moves the state to the first leaf on its right if the row is at the split and
goes right. That visits ten times the splits that a walk does, but with no load that depends on the
way taken: the row's ranks fit in a few vectors, from which a shuffle picks each tree's.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from weald.kernels.jit import inline
from weald.kernels.matrix import Matrix, value_at
from weald.kernels.rank import Ranking, category_rank
from weald.kernels.simd import (
    VECTOR_BYTES,
    Pointer,
    Vector,
    load,
    look_up,
    pointer,
    pointer_to,
    splat,
    spread_bits,
    store,
)
from weald.model.arrays import Indices

LANES = VECTOR_BYTES
ABREAST = 2 * LANES  # trees; one vector's step overlaps the other's
# The most that a byte can count, signed and unsigned.
PLANES = 128
MOST_SPLITS = PLANE_RANKS = 255
PLANE, RANK, FIRST_LEAF, CHANGE = range(4)


class Lineup(NamedTuple):
    """A plane is a byte that follows one rank cell through 255 ranks, less 128 to be signed.

    A split has its plane, the rank to exceed, its leftmost leaf, and the XOR of that with the first
    leaf on its right. Zeros pad the smaller trees of a group, and change nothing. A split on a
    category has the rank 255, and goes right on its bit in the row's category's `right_bits`.
    """

    trees: int
    cell: Indices  # (planes,)
    lowest_rank: Indices  # (planes,)
    start: Indices  # (groups + 1,) each group's first step
    steps: NDArray[np.int8]  # (steps or 0, 4, ABREAST)
    right_bits: NDArray[np.uint64]  # (the ranks of all categorical features, steps)


@inline
def scratch_bytes(lineup: Lineup) -> int:
    return PLANES + ABREAST + 8 * len(lineup.steps)


@inline
def march(
    lineup: Lineup,
    ranking: Ranking,
    rows: Matrix,
    row: int,
    cells: Pointer,
    scratch: Pointer,
    found: Pointer,
) -> None:
    """Write each tree's leaf to `found`, for a row whose `cells` are filled."""
    ranks, leaf = scratch, pointer(scratch, PLANES)
    planes, has_sets = len(lineup.cell), len(lineup.right_bits) > 0
    cell, lowest_rank = pointer(lineup.cell, 0), pointer(lineup.lowest_rank, 0)
    for plane in range(planes):
        ranks[plane] = min(max(cells[cell[plane]] - lowest_rank[plane], 0), PLANE_RANKS) - 128
    right_bits = pointer_to(np.uint64, pointer(leaf, ABREAST))
    if has_sets:
        _ask_categories(lineup, ranking, rows, row, right_bits)

    start = pointer(lineup.start, 0)
    for group in range(len(lineup.start) - 1):
        steps = pointer(lineup.steps, 4 * ABREAST * start[group])
        bits = pointer_to(np.uint32, pointer(right_bits, start[group]))
        way = _Way(steps, np.int64(start[group + 1] - start[group]), ranks, has_sets, bits)
        # Constants let LLVM keep the planes in registers.
        if planes <= LANES:
            _march_group(way, np.int64(LANES), leaf)
        elif planes <= 2 * LANES:
            _march_group(way, np.int64(2 * LANES), leaf)
        else:
            _march_group(way, np.int64(PLANES), leaf)
        for lane in range(min(ABREAST, lineup.trees - group * ABREAST)):
            found[group * ABREAST + lane] = leaf[lane] & 255


@inline
def _ask_categories(lineup: Lineup, ranking: Ranking, rows: Matrix, row: int, out: Pointer) -> None:
    steps, start = len(lineup.steps), pointer(ranking.start, 0)
    for step in range(steps):
        out[step] = 0
    for used in range(ranking.numeric, len(ranking.feature)):
        code = value_at(rows, row, ranking.feature[used])
        rank = category_rank(float(code), start[used + 1] - start[used])
        bits = pointer(lineup.right_bits, (start[used] - start[ranking.numeric] + rank) * steps)
        for step in range(steps):
            out[step] |= bits[step]


class _Way(NamedTuple):
    steps: Pointer
    length: np.int64
    ranks: Pointer
    has_sets: bool
    right_bits: Pointer


@inline
def _march_group(way: _Way, planes: np.int64, leaf: Pointer) -> None:
    low = high = splat(np.int8(0))
    for index in range(way.length):
        low = _step(way, planes, index, np.int64(0), low)
        high = _step(way, planes, index, np.int64(1), high)
    store(leaf, 0, low)
    store(leaf, LANES, high)


@inline
def _step(way: _Way, planes: np.int64, index: int, half: np.int64, state: Vector) -> Vector:
    step = pointer(way.steps, 4 * ABREAST * index + LANES * half)
    plane = load(step, PLANE * ABREAST)
    rank = look_up(load(way.ranks, 0), plane)
    for first in range(LANES, planes, LANES):
        rank ^= (rank ^ look_up(load(way.ranks, first), plane)) & (plane > first - 1)
    right = rank > load(step, RANK * ABREAST)
    if way.has_sets:
        right |= spread_bits(way.right_bits[2 * index + half])
    here = state == load(step, FIRST_LEAF * ABREAST)
    return state ^ load(step, CHANGE * ABREAST) & right & here
