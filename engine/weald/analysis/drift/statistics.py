"""Two-sample tests on many histograms at once. Arrays are (histograms, slots) of counts."""

from dataclasses import dataclass

import numpy as np

from weald.model.arrays import Flags, Floats, Integers
from weald.model.profile import VALUE_BINS

MIN_ROWS = 50
# The chance allowed for any false alarm in a window. It is far below the 1% that is promised,
# because a reference that is unlucky is so in every window.
FALSE_ALARMS = 0.001
# The Hellinger distance of a shift by a fifth of a standard deviation, or of 1% of new values.
MIN_DISTANCE = 0.07


@dataclass(frozen=True)
class Comparison:
    """An entry for each histogram."""

    distance: Floats  # Hellinger, from 0 to 1
    p_value: Floats  # corrected for every test of the window
    severity: Floats  # 1 or more where both the distance and the p-value pass their limits
    slot: Integers  # the one that has moved most clearly


def compare(reference: Floats, current: Floats, ordered: Flags, budget: Floats) -> Comparison:
    """`ordered` marks histograms of numbers. `budget` is each one's share of the false alarms."""
    from scipy.special import chdtrc

    reference_rows, rows = _totals(reference), _totals(current)
    gaps = np.sqrt(reference / reference_rows) - np.sqrt(current / rows)
    distance = np.sqrt((gaps**2).sum(axis=1) / 2)

    # All windows share the reference's sampling error, so a larger window must not be surer of it.
    current = current * np.minimum(1, reference_rows / rows)
    rows = np.minimum(rows, reference_rows)
    share = rows / (rows + reference_rows)
    slots = np.count_nonzero(reference + current, axis=1)

    each = _deviance(reference, current, share)
    alone = each + _deviance(reference_rows - reference, rows - current, share)
    # When most of a feature is one value, such as 0, a shift shows among the rest.
    spread_out = (reference < reference_rows / 4)[:, :VALUE_BINS]
    trends = [
        ordered * _trend(reference[:, :VALUE_BINS] * kept, current[:, :VALUE_BINS] * kept)
        for kept in (1, spread_out)
    ]
    # Each test is divided by its share of the budget.
    tests = [
        chdtrc(np.maximum(slots - 1, 1), each.sum(axis=1)) / 0.2,
        # Chernoff's bound, which holds however few rows a slot has.
        np.maximum(slots, 1) * np.exp(-alone.max(axis=1) / 2) / 0.2,
        chdtrc(1, trends[0]) / 0.4,
        chdtrc(1, trends[1]) / 0.2,
    ]
    p_value = np.clip(np.min(tests, axis=0) / budget, 1e-300, 1)
    severity = np.minimum(distance / MIN_DISTANCE, np.abs(np.log(p_value) / np.log(FALSE_ALARMS)))
    return Comparison(distance, p_value, severity, alone.argmax(axis=1))


def _totals(counts: Floats) -> Floats:
    totals: Floats = np.maximum(counts.sum(axis=1, keepdims=True), 1.0)
    return totals


def nearest_blend(first: Floats, second: Floats, current: Floats) -> Floats:
    """For each histogram, the blend of two references of one size that is most like `current`."""
    step = second - first
    gap = current * _totals(first) / _totals(current) - first
    weighed = step / np.maximum(first + second, 1)
    along = (gap * weighed).sum(axis=1) / np.maximum((step * weighed).sum(axis=1), 1e-12)
    blend: Floats = first + along.clip(0, 1)[:, None] * step
    return blend


def _deviance(reference: Floats, current: Floats, share: Floats) -> Floats:
    """Each slot's part of the G statistic, if `share` of its rows were expected to be current."""
    from scipy.special import kl_div

    reference, current = np.maximum(reference, 0), np.maximum(current, 0)  # against rounding
    total = reference + current
    deviance: Floats = 2 * (kl_div(current, total * share) + kl_div(reference, total * (1 - share)))
    return np.maximum(deviance, 0)


def _trend(reference: Floats, current: Floats) -> Floats:
    """The likelihood ratio statistic for a shift in rank, after one Newton step.

    The usual rank-sum z overstates the evidence when nearly all of a feature's values tie.
    """
    from scipy.special import expit, logit

    total = reference + current
    rows = np.maximum(total.sum(axis=1, keepdims=True), 1)
    share = np.clip(current.sum(axis=1, keepdims=True) / rows, 1e-12, 1 - 1e-12)
    rank = (np.cumsum(total, axis=1) - total / 2) / rows - 0.5
    information = share * (1 - share) * (total * rank**2).sum(axis=1, keepdims=True)
    slope = (current * rank).sum(axis=1, keepdims=True) / np.maximum(information, 1e-12)
    shifted = np.clip(expit(logit(share) + slope * rank), 1e-12, 1 - 1e-12)
    gain = _deviance(reference, current, share) - _deviance(reference, current, shifted)
    statistic: Floats = np.maximum(gain.sum(axis=1), 0)
    return statistic
