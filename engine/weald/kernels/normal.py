"""The normal distribution function, as cubic pieces: several times quicker than erfc."""

import math

import numpy as np

from weald.kernels.jit import inline

REACH = 6.5  # standard deviations, past which the function is 0 or 1
_STEPS = 64  # pieces a standard deviation, which keeps the error under 1e-10


def _pieces() -> np.ndarray:
    z = np.arange(-REACH * _STEPS, REACH * _STEPS + 2) / _STEPS
    value = np.array([math.erfc(-each / math.sqrt(2)) / 2 for each in z])
    slope = np.exp(-z * z / 2) / math.sqrt(2 * math.pi) / _STEPS
    rise, start, end = np.diff(value), slope[:-1], slope[1:]
    cubics = [value[:-1], start, 3 * rise - 2 * start - end, start + end - 2 * rise]
    return np.column_stack(cubics).ravel()


_PIECES = _pieces()


@inline
def chance_at_most(edge: float, value: float, sigma: float) -> float:
    """The chance that `value`, with an error of `sigma`, is at most `edge`. Sigma may be 0."""
    z = (edge - value) / sigma
    if not abs(z) < REACH:
        return 1.0 if value <= edge else 0.0
    position = (z + REACH) * _STEPS
    piece = int(position)
    t, at = position - piece, np.uint64(4 * piece)
    a, b = _PIECES[at], _PIECES[at + np.uint64(1)]
    c, d = _PIECES[at + np.uint64(2)], _PIECES[at + np.uint64(3)]
    return float(a + t * (b + t * (c + t * d)))


@inline
def rough_chance_at_most(edge: float, value: float, precision: float) -> float:
    """As `chance_at_most` with 1 / sigma, to 1.5e-7, in arithmetic that LLVM makes vectors of.

    It is formula 26.2.19 of Abramowitz and Stegun.
    """
    z = abs(edge - value) * precision
    square = z * z
    power = (1 + 0.0498673470 * z) + square * (
        (0.0211410061 + 0.0032776263 * z)
        + square * ((0.0000380036 + 0.0000488906 * z) + square * 0.0000053830)
    )
    for _ in range(4):
        power *= power
    tail = 0.5 / power if z < REACH else 0.0
    return 1.0 - tail if value <= edge else tail
