"""Ranks: a number becomes the count of the forest's thresholds below it, which is exact."""

from typing import NamedTuple

import numpy as np

from weald.kernels.jit import Int, inline
from weald.kernels.matrix import Matrix, value_at
from weald.kernels.simd import Pointer, choose, pointer
from weald.model.arrays import Floats, Indices

HIGHEST_RANK = np.iinfo(np.int32).max


class Ranking(NamedTuple):
    """The features that splits use, numeric ones first.

    A category's rank is its code, and the missing category comes after the unseen one.

    The walk reads a row's ranks from `cells` cells. Cell 0 is always 0. Used feature u has cells
    2u + 1 and 2u + 2, which differ only for a missing number: it ranks lowest in one and highest in
    the other, so a split picks its cell and needs no test for it. A category's cell says where the
    bits that it has in the feature's sets begin.
    """

    feature: Indices  # (used,)
    start: Indices  # (used + 1,) each feature has one entry for each rank that it can take
    entries: Floats  # ascending thresholds and then +inf, or each category's cell
    numeric: int
    cells: int


@inline
def count_below(thresholds: Pointer, ranks: Int, value: float) -> int:
    found = 0
    while ranks > 1:
        half = ranks >> 1
        found = choose(thresholds[found + half - 1] < value, found + half, found)
        ranks -= half
    return found


@inline
def rank_feature(ranking: Ranking, used: int, values: Pointer, rows: int, out: Pointer) -> None:
    """Rank one feature of many rows, four at once so that their searches overlap.

    `values` and `out` are padded to a multiple of four.
    """
    ranks = np.int64(ranking.start[used + 1] - ranking.start[used])
    if used >= ranking.numeric:
        for row in range(rows):
            out[row] = category_rank(values[row], ranks)
        return
    thresholds = pointer(ranking.entries, ranking.start[used])
    for row in range(0, rows, 4):
        x0, x1, x2, x3 = values[row], values[row + 1], values[row + 2], values[row + 3]
        r0 = r1 = r2 = r3 = np.int64(0)
        span = ranks
        while span > 1:
            half = span >> 1
            middle = pointer(thresholds, half - 1)
            r0 = choose(middle[r0] < x0, r0 + half, r0)
            r1 = choose(middle[r1] < x1, r1 + half, r1)
            r2 = choose(middle[r2] < x2, r2 + half, r2)
            r3 = choose(middle[r3] < x3, r3 + half, r3)
            span -= half
        out[row], out[row + 1], out[row + 2], out[row + 3] = r0, r1, r2, r3


@inline
def rank_row(ranking: Ranking, rows: Matrix, row: int, cells: Pointer) -> None:
    for used in range(len(ranking.feature)):
        value = value_at(rows, row, ranking.feature[used])
        ranks = np.int64(ranking.start[used + 1] - ranking.start[used])
        if used < ranking.numeric:
            rank = count_below(pointer(ranking.entries, ranking.start[used]), ranks, value)
        else:
            rank = category_rank(value, ranks)
        set_cells(ranking, used, rank, value, cells)


@inline
def set_cells(ranking: Ranking, used: int, rank: int, value: float, cells: Pointer) -> None:
    if used >= ranking.numeric:
        rank = int(pointer(ranking.entries, ranking.start[used])[rank])
    cells[0] = 0
    cells[2 * used + 1] = rank
    cells[2 * used + 2] = choose(value != value, np.int64(HIGHEST_RANK), np.int64(rank))


@inline
def category_rank(code: float, ranks: Int) -> int:
    return int(choose(code != code, np.float64(ranks - 1), code))
