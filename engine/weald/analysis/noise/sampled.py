"""Expectations that have no closed form, from noisy copies of each row sent through the engine."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from weald.engine.threads import afford, check_deadline, map_slices
from weald.engine.traversal import Traversal
from weald.model import Model
from weald.model.arrays import Flags, Floats

STANDARD_ERROR = 0.001
# Each set of copies is a Latin hypercube, and the scatter of the sets' means gives the error.
SET, FIRST_SETS = 128, 16
MOST_SETS = 2048  # by which even a coin toss has that standard error
_CELLS = 2**18

# From margins (copies, outputs), and the row that each is a copy of, to what is averaged.
Outcome = Callable[[Floats, np.ndarray], Floats]


class Sampler:
    """The draws are fixed, so a row gets the same answer in every call and batch."""

    def __init__(self, model: Model, traversal: Traversal, is_cut: Flags) -> None:
        features = model.schema.features
        self._traversal, self._is_cut = traversal, is_cut
        self._valid = np.array([feature.valid_range for feature in features]).T
        self._gaps = [
            (index, *feature.missing_range)
            for index, feature in enumerate(features)
            if feature.missing_range and is_cut[index]
        ]
        self._set_cost = SET * (traversal.row_cost + 10 * len(features) + 60 * model.trees.outputs)
        self._sets_at_once = max(1, _CELLS // (SET * max(len(features), model.trees.outputs)))

    def may_go_missing(self, rows: Floats, sigma: Floats) -> Flags:
        """The rows that noise could, with a chance above about 1e-9, move into a missing range."""
        may = np.zeros(len(rows), np.bool_)
        for index, low, high in self._gaps:
            value, error = rows[:, index], sigma[:, index]
            near = np.maximum(low - value, value - high) < 6 * error
            may |= near & (high - low > 1e-9 * error)
        return may

    def means(self, rows: Floats, sigma: Floats, outcome: Outcome, relative: bool) -> Floats:
        """The standard error is absolute, or `relative` to the outcome's size and spread."""
        pending, done, cost = np.arange(len(rows)), 0, 0.0
        moments = means = np.empty(0)
        while len(pending):
            sets = range(done, done + max(FIRST_SETS, done // 2))
            cost += len(pending) * len(sets) * self._set_cost
            afford(len(rows), cost / len(rows))
            found = self._round(rows, sigma, pending, sets, outcome)
            if not done:
                moments, means = np.zeros_like(found), np.empty_like(found[:, 0])
            moments[pending] += found
            done = sets.stop
            mean, of_sets, of_copies = np.moveaxis(moments[pending] / done, 1, 0)
            means[pending] = mean
            variance = (of_sets - mean**2) / (done - 1)
            scale = np.maximum(mean**2, 4 * (of_copies - mean**2)) if relative else 1.0
            unsettled = (variance > STANDARD_ERROR**2 * scale).any(axis=1)
            pending = pending[unsettled & (done < MOST_SETS)]
        return means

    def _round(
        self,
        rows: Floats,
        sigma: Floats,
        pending: np.ndarray,
        sets: range,
        outcome: Outcome,
    ) -> Floats:
        """(pending, 3, columns): sums over the sets of the mean, its square and the mean square."""

        def sample(part: slice) -> Floats:
            which, total = pending[part], np.zeros(())
            for start in range(0, len(sets), self._sets_at_once):
                draws = self._draws(sets[start : start + self._sets_at_once])
                step = max(1, self._sets_at_once // len(draws))
                chunks = [which[at : at + step] for at in range(0, len(which), step)]
                total = total + np.concatenate(
                    [self._moments(rows, sigma, chunk, draws, outcome) for chunk in chunks]
                )
            return total

        return np.concatenate(map_slices(sample, len(pending), self._set_cost * len(sets)))

    def _moments(
        self, rows: Floats, sigma: Floats, which: np.ndarray, draws: Floats, outcome: Outcome
    ) -> Floats:
        check_deadline()
        with np.errstate(over="ignore"):
            copies = sigma[which, None, None] * draws
            copies += rows[which, None, None]
        copies = copies.reshape(-1, rows.shape[1])
        # The largest draw is under 9 standard deviations.
        reach = np.abs(rows[which]) / 9 + sigma[which]
        at_risk = self._is_cut & (reach > np.minimum(-self._valid[0], self._valid[1]) / 9).any(0)
        copies[:, at_risk] = np.clip(copies[:, at_risk], *self._valid[:, at_risk])
        for index, low, high in self._gaps:
            column = copies[:, index]
            column[(column >= low) & (column <= high)] = np.nan

        values = outcome(self._traversal.margins(copies), np.repeat(which, len(draws) * SET))
        values = np.ascontiguousarray(values.T).reshape(-1, len(which), len(draws), SET)
        mean = values.mean(axis=3)
        sums = np.stack([mean, mean**2, (values**2).mean(axis=3)]).sum(axis=3)
        return np.asarray(sums.transpose(2, 0, 1))

    def _draws(self, sets: range) -> Floats:
        """(sets, SET, features)"""
        if sets.stop <= len(self._kept_draws):
            return self._kept_draws[sets.start : sets.stop]
        return self._drawn(sets)

    @cached_property
    def _kept_draws(self) -> Floats:
        return self._drawn(range(min(128, 4 * self._sets_at_once)))

    def _drawn(self, sets: range) -> Floats:
        from scipy.special import ndtri

        draws = np.zeros((len(sets), SET, len(self._is_cut)))
        strata = np.tile(np.arange(SET)[:, None], self._is_cut.sum())
        for out, seed in zip(draws, sets, strict=True):
            rng = np.random.default_rng(seed)
            uniform = (rng.permuted(strata, axis=0) + rng.random(strata.shape)) / SET
            out[:, self._is_cut] = ndtri(uniform.clip(1e-16, 1 - 1e-16))
        return draws
