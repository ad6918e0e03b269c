"""Compares a window of outcomes with the baseline. docs/monitoring.md gives the method."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from weald.analysis.drift.statistics import FALSE_ALARMS
from weald.analysis.feedback.sums import Moments, Sums, moments
from weald.model.arrays import Floats
from weald.model.reference import MIN_GROUP

# Windows join the baseline until it has this many rows. One that only just passes stays out, or a
# fault that was missed once would be missed ever after.
BASELINE_ROWS, _MOST_SEVERITY_TO_JOIN = 2000, 0.5
# The least changes that matter: of the loss, and of a share, as parts of the baseline's loss; and
# of the part of the residuals' variance that one feature explains.
_LOSS_RISE, _SHARE_RISE, _MISFIT = 0.1, 0.05, 0.03
_TINY = 1e-300


@dataclass(frozen=True, eq=False)
class Verdict:
    """A severity of 1 or more is a failed test."""

    source: Literal["held_out", "first_feedback"]
    baseline_loss: float | None  # None if the window had nothing to be compared with
    loss_severity: float
    severities: Floats  # (features,)
    hurting: tuple[int, ...]  # the features that failed, with the clearest first

    @property
    def severity(self) -> float:
        return max(self.loss_severity, float(self.severities.max()))


def judge(window: Sums, baseline: Sums | None) -> Verdict:
    """`baseline` is the first outcomes, as `next_baseline` gathers them."""
    features, now = len(window.shares), moments(window.loss)
    source: Literal["held_out", "first_feedback"] = "first_feedback"
    if window.held_out[0] == window.rows:
        source, (expected, error) = "held_out", window.held_out[1:] / window.rows
        loss_z = (now.mean - expected) / np.sqrt(now.variance / now.rows + error + _TINY)
    elif baseline:
        expected, loss_z = baseline.mean_loss, _z(now, moments(baseline.loss))
    else:
        return Verdict(source, None, 0.0, np.zeros(features), ())
    scale = max(expected, _TINY**0.5)
    loss_severity = _severity((now.mean - expected) / scale / _LOSS_RISE, loss_z, 2)

    misfit, z = _misfit(window)
    if baseline:
        # Both must hold: the model is wrong about a feature, and not as it has always been.
        change, change_z = _misfit(window, baseline)
        severities = np.minimum(
            _severity(misfit / _MISFIT, z, 1), _severity(change / _MISFIT, change_z, 2 * features)
        )
        # A feature may help less for harmless reasons, so this counts only if the loss rose too.
        shares, before = moments(window.shares), moments(baseline.shares)
        share_z = _z(shares, before)
        by_share = _severity((shares.mean - before.mean) / scale / _SHARE_RISE, share_z, features)
        by_share = np.minimum(by_share, loss_severity)
        severities, z = (
            np.maximum(severities, by_share),
            np.maximum(change_z, share_z * (by_share >= 1)),
        )
    else:
        severities = np.minimum(_severity(misfit / _MISFIT, z, features), loss_severity)
    hurting = tuple(int(each) for each in np.argsort(-z) if severities[each] >= 1)
    return Verdict(source, float(expected), float(loss_severity), severities, hurting)


def next_baseline(baseline: Sums | None, window: Sums, verdict: Verdict) -> Sums | None:
    if baseline is None:
        return window if verdict.severity < 1 else None
    joins = baseline.rows < BASELINE_ROWS and verdict.severity < _MOST_SEVERITY_TO_JOIN
    return baseline + window if joins else baseline


def _severity(size: Floats, z: Floats, tests: int) -> Floats:
    """As for drift, the lesser of the change's size and its evidence, each against its limit."""
    from scipy.special import log_ndtr

    evidence = (log_ndtr(-z) + np.log(tests)) / np.log(FALSE_ALARMS)
    severity: Floats = np.clip(np.minimum(size, evidence), 0, 100)
    return severity


def _z(now: Moments, before: Moments) -> Floats:
    # A sample that missed the rare large losses has both too low a mean and too low a variance.
    variance = np.maximum(now.variance, before.variance)
    weight = now.rows * before.rows / np.maximum(now.rows + before.rows, 1)
    z: Floats = (now.mean - before.mean) * np.sqrt(weight) / np.sqrt(variance + _TINY)
    return z


def _misfit(window: Sums, baseline: Sums | None = None) -> tuple[Floats, Floats]:
    """The part of the residuals' variance that each feature's bins explain, and the z of that.

    With a baseline, it is of the change in each bin's mean residual.
    """
    from scipy.special import chdtrc, ndtri

    rows, mean, error = _mean_residuals(window)
    if baseline:
        rows_before, mean_before, error_before = _mean_residuals(baseline)
        # A bin that is new, such as that of a blank field, is compared with the overall mean.
        known = rows_before > 0
        overall = moments(baseline.residuals[0].sum(axis=0)).mean
        mean = mean - np.where(known, mean_before, overall)
        share = error / (error + known * error_before)
        rows, error = rows * share, error / share
    weight = (rows > 0) / error
    centre = (weight * mean).sum(axis=1) / np.maximum(weight.sum(axis=1), _TINY)
    statistic = (weight * (mean - centre[:, None]) ** 2).sum(axis=1)
    freedom = np.maximum(np.count_nonzero(rows, axis=1) - 1, 1)
    z = -ndtri(np.clip(chdtrc(freedom, statistic), _TINY, 0.5))
    return (statistic - freedom) / np.maximum(rows.sum(axis=1), 1), z


def _mean_residuals(sums: Sums) -> tuple[Floats, Floats, Floats]:
    """For each bin its rows, or 0 if they are too few; their mean; and that mean's variance."""
    rows, mean, variance = moments(sums.residuals)
    counted = rows * (rows >= MIN_GROUP)
    # A small bin's own variance can be far too low, as when a rare class does not occur in it.
    pooled = (counted * variance).sum(axis=1) / np.maximum(counted.sum(axis=1), 1)
    predicted = sums.residuals[..., 3] / np.maximum(rows, 1)
    floor = pooled[:, None] + 1e-12 * sums.mean_loss + _TINY**0.5
    return counted, mean, np.maximum(np.maximum(variance, predicted), floor) / np.maximum(rows, 1)
