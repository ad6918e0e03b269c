"""Rows as the caller has them, in float32 or float64, so that most need not be copied."""

from typing import Any, NamedTuple

import numpy as np

from weald.kernels.jit import Int, inline
from weald.kernels.simd import Pointer, pointer, pointer_to

# A kernel that is bound to this takes any array, so one compilation serves both widths.
ANY_MATRIX = np.empty((1, 1), np.uint8).data


class Matrix(NamedTuple):
    singles: Pointer
    doubles: Pointer
    is_single: bool
    length: int
    features: int


class Screen(NamedTuple):
    """What every feature takes as it is."""

    lowest: float
    highest: float
    allow_missing: int


PASSES_NOTHING = Screen(0.0, 0.0, 0)


@inline
def matrix_of(array: np.ndarray) -> Matrix:
    """`array` is C-contiguous, and of float32 or float64."""
    start, (length, features) = pointer(array, 0), array.shape
    singles, doubles = pointer_to(np.float32, start), pointer_to(np.float64, start)
    return Matrix(singles, doubles, array.itemsize == 4, length, features)


@inline
def rows_of(rows: Matrix, first: int, length: int) -> Matrix:
    offset = first * rows.features
    singles, doubles = pointer(rows.singles, offset), pointer(rows.doubles, offset)
    return Matrix(singles, doubles, rows.is_single, length, rows.features)


@inline
def value_at(rows: Matrix, row: int, feature: Int) -> np.float64:
    cell = row * rows.features + feature
    return np.float64(rows.singles[cell] if rows.is_single else rows.doubles[cell])


@inline
def passes(screen: Screen, rows: Matrix) -> bool:
    """If not, only the encoder can tell whether the rows are good."""
    count, allow_missing = rows.length * rows.features, screen.allow_missing != 0
    if rows.is_single:
        lowest, highest = np.float32(screen.lowest), np.float32(screen.highest)
        return _inside(rows.singles, count, lowest, highest, allow_missing)
    return _inside(rows.doubles, count, screen.lowest, screen.highest, allow_missing)


@inline
def _inside(values: Pointer, count: int, lowest: Any, highest: Any, allow_missing: bool) -> bool:
    # The ends are left out, as float32 may have rounded them outwards.
    outside = missing = False
    for cell in range(count):
        outside |= (values[cell] <= lowest) | (values[cell] >= highest)
        missing |= values[cell] != values[cell]
    return not outside and (allow_missing or not missing)
