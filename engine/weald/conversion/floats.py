"""Moves thresholds through rounding and arithmetic without changing any row's side."""

from collections.abc import Callable

import numpy as np

from weald.model.arrays import Floats

FINITE = (-float(np.finfo(np.float64).max), float(np.finfo(np.float64).max))
_MAGNITUDE = np.int64(2**63 - 1)


def through_float32(threshold: np.ndarray) -> Floats:
    """The t for which x <= t exactly when float32(x) <= threshold, for every float64 x."""
    threshold = np.asarray(threshold, np.float64)
    with np.errstate(over="ignore"):
        below = threshold.astype(np.float32)
        below = np.where(below > threshold, np.nextafter(below, np.float32(-np.inf)), below)
        above = np.nextafter(below, np.float32(np.inf))
        # Rounding overflows as if infinity were the next power of two.
        ends = np.clip(np.array([below, above], np.float64), -(2.0**128), 2.0**128)
        halfway = (ends[0] + ends[1]) / 2
        rounds_down = halfway.astype(np.float32) == below
    return np.where(
        threshold == np.inf, np.inf, np.where(rounds_down, halfway, np.nextafter(halfway, -np.inf))
    )


def just_below(value: np.ndarray | float) -> Floats:
    """The t for which x <= t exactly when x < value."""
    with np.errstate(over="ignore"):
        return np.asarray(np.nextafter(np.asarray(value, np.float64), -np.inf))


def through(rising: Callable[[Floats], np.ndarray], threshold: np.ndarray) -> Floats:
    """The greatest x for which rising(x) <= threshold, or -inf if there is none.

    `rising` never decreases. Bisecting the floats in order needs nothing else of it, so the answer
    holds for its own arithmetic, rounding and all.
    """
    distinct, position = np.unique(threshold, return_inverse=True)
    low = np.full(len(distinct), _ordered(np.array(-np.inf).view(np.int64)))
    high = np.full(len(distinct), np.array(np.inf).view(np.int64) + 1)
    with np.errstate(all="ignore"):
        for _ in range(64):
            middle = (low >> 1) + (high >> 1) + (low & high & 1)
            passes = rising(_ordered(middle).view(np.float64)) <= distinct
            low, high = np.where(passes, middle, low), np.where(passes, high, middle)
    return _ordered(low).view(np.float64)[position]


def preimage(
    rising: Callable[[Floats], np.ndarray], span: tuple[float, float]
) -> tuple[float, float]:
    """The first and last x that `rising` takes into `span`; the first is greater if none does."""
    before, last = through(rising, np.array([just_below(span[0]), span[1]]))
    with np.errstate(over="ignore"):
        first = -np.inf if span[0] == -np.inf else np.nextafter(before, np.inf)
    return float(first), float(last)


def as_float32(values: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore"):
        return values.astype(np.float32)


def _ordered(bits: np.ndarray) -> np.ndarray:
    """Turns a float's bits into an integer that sorts as the float does, and back."""
    return np.asarray(bits ^ ((bits >> 63) & _MAGNITUDE))


_FLOAT32_LIMIT = float(through_float32(np.array(np.finfo(np.float32).max)))
FINITE_FLOAT32 = (-_FLOAT32_LIMIT, _FLOAT32_LIMIT)  # the numbers that stay finite as float32
