"""Tells from a model's thresholds whether a StandardScaler before it was fitted on float32.

The scaler keeps no trace of that. It matters most where thresholds are training values, as a
row with such a value changes side if its last bit is rounded another way.
"""

from collections.abc import Sequence

import numpy as np

from weald.conversion.columns import Column
from weald.conversion.floats import as_float32, just_below, through
from weald.model import Model
from weald.model.arrays import Floats

# Each sign has a chance of about a half, or less, in a model that was fitted on float64.
_LEAST_SIGNS = 12
_LAST_BITS = 2**16 - 1


def float32_sources(model: Model, columns: Sequence[Column]) -> set[int]:
    """The raw columns that are scaled, if `model` shows that it learnt them as `columns` are."""
    scaled = [
        (column, np.unique(model.trees.threshold[splits]))
        for column, splits in zip(columns, model.splits_by_feature(), strict=False)
        if column.float32 and column.hides_its_type
    ]
    if model.origin.library == "XGBoost":
        shown = _are_within_reach(scaled)
    else:  # the others round every value to float32 themselves, or never split at one
        is_histogram = "HistGradientBoosting" in model.origin.estimator
        shown = is_histogram and _are_short(np.concatenate([[], *(each for _, each in scaled)]))
    return {column.source for column, _ in scaled} if shown else set()


def _are_within_reach(scaled: Sequence[tuple[Column, Floats]]) -> bool:
    """Scaling in float32 yields only some float32s: every threshold, but not every neighbour."""
    signs = 0
    for column, thresholds in scaled:
        # The outermost may lie beyond all the values, to part them from the missing ones.
        if not len(inner := thresholds[1:-1]):
            continue
        first_right = as_float32(np.nextafter(inner, np.inf))
        tried = np.array([first_right, np.nextafter(first_right, np.float32(np.inf))], np.float64)
        origins = np.nextafter(through(column.rising, just_below(tried.ravel())), np.inf)
        reached = column.rising(origins).reshape(tried.shape) == tried
        if not reached[0].all():
            return False
        signs += int((~reached[1]).sum())
    return signs >= _LEAST_SIGNS


def _are_short(thresholds: Floats) -> bool:
    """A float32, or the mean of two of like size, leaves the last bits of a float64 empty."""
    short = thresholds[np.isfinite(thresholds)].view(np.int64) & _LAST_BITS == 0
    return bool(short.sum() >= max(_LEAST_SIGNS, 0.9 * len(short)))
