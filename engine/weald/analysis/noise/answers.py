"""Chooses, for each row and target, between the plain answer, the exact mean and a sampled one."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import accumulate, pairwise

import numpy as np

from weald.analysis.noise.exact import ExpectedMargin
from weald.analysis.noise.routing import either
from weald.analysis.noise.sampled import Sampler
from weald.engine import outcomes
from weald.engine.threads import map_slices
from weald.engine.traversal import Traversal
from weald.kernels.sweep import BLOCK
from weald.model import Cutoff, Model, Target
from weald.model.arrays import Floats


class Noise:
    """`rows` are encoded, `sigma` is from `read_amounts`, and `shift` adds to the margins."""

    def __init__(self, model: Model, traversal: Traversal) -> None:
        self._targets = targets = model.schema.targets
        self._exact = exact = ExpectedMargin(model)
        expectation = partial(
            _Expectation, traversal, exact, Sampler(model, traversal, exact.is_cut)
        )
        is_sum = model.trees.tree_weight is None
        heads = (head for target in targets for head in target.heads)
        self._margins = expectation(lambda margins: margins, linear=is_sum, is_probability=False)
        self._scores = expectation(
            partial(_all_scores, targets),
            linear=is_sum and all(head.link == "identity" and not head.curves for head in heads),
            is_probability=model.schema.task != "regression",
        )
        ends = accumulate((len(target.classes) or 1 for target in targets), initial=0)
        self._columns = [slice(*span) for span in pairwise(ends)]

    def margins(self, rows: Floats, sigma: Floats, shift: Floats | None = None) -> Floats:
        return self._margins(rows, sigma, shift)

    def scores(self, rows: Floats, sigma: Floats, shift: Floats | None = None) -> list[Floats]:
        """For each target, the expectation of `outcomes.scores`."""
        means = self._scores(rows, sigma, shift)
        return [means[:, columns] for columns in self._columns]

    def predictions(self, rows: Floats, sigma: Floats, shift: Floats | None = None) -> np.ndarray:
        columns = self.answers(rows, sigma, shift, self.scores(rows, sigma, shift))
        return columns[0] if len(columns) == 1 else np.column_stack(columns)

    def answers(
        self, rows: Floats, sigma: Floats, shift: Floats | None, scores: list[Floats]
    ) -> list[np.ndarray]:
        """For each target, the labels or values that its expected `scores` give."""
        if not self._targets[0].classes:
            return [values[:, 0] for values in scores]
        if len(exact := np.flatnonzero(~self._exact.is_noisy(sigma))):
            plain = self.margins(rows[exact], sigma[exact], None if shift is None else shift[exact])
        answers = []
        for target, expected in zip(self._targets, scores, strict=True):
            if target.cutoff is None:
                chosen = expected.argmax(axis=1)
            elif (level := _probability_at(target, target.cutoff)) is None:
                chosen = outcomes.choices(target, self.margins(rows, sigma, shift))
            else:
                positive = target.cutoff.positive
                chosen = np.where(expected[:, positive] >= level, positive, 1 - positive)
            if len(exact):
                chosen[exact] = outcomes.choices(target, plain)
            answers.append(np.array(target.classes)[chosen])
        return answers


@dataclass(frozen=True)
class _Expectation:
    """The mean of a function of the margins, which if `linear` is its value at their mean."""

    traversal: Traversal
    exact: ExpectedMargin
    sampler: Sampler
    outcome: Callable[[Floats], Floats]
    linear: bool
    is_probability: bool

    def __call__(self, rows: Floats, sigma: Floats, shift: Floats | None) -> Floats:
        arrays = (rows, sigma) if shift is None else (rows, sigma, shift)
        with_noise = self._linear if self.linear else self._sampled
        return either(self.exact.is_noisy(sigma), with_noise, self._plain, *arrays)

    def _linear(self, rows: Floats, sigma: Floats, *shift: Floats) -> Floats:
        may_go_missing = self.sampler.may_go_missing(rows, sigma)
        return either(may_go_missing, self._sampled, self._weighed, rows, sigma, *shift)

    def _plain(self, rows: Floats, sigma: Floats, shift: Floats | None = None) -> Floats:
        margins, cost = self.traversal.margins, self.traversal.row_cost
        parts = map_slices(lambda part: margins(rows[part]), len(rows), cost, BLOCK)
        return self._shifted(np.concatenate(parts), shift)

    def _weighed(self, rows: Floats, sigma: Floats, shift: Floats | None = None) -> Floats:
        found = self._shifted(self.exact(rows, sigma), shift)
        if not self.is_probability:
            return found
        # Rounding can leave a probability of 0 just below it.
        within = np.minimum(np.maximum(found, 0.0), 1.0)
        return np.where(abs(found - within) < 1e-5, within, found)

    def _sampled(self, rows: Floats, sigma: Floats, shift: Floats | None = None) -> Floats:
        def outcome(margins: Floats, at: np.ndarray) -> Floats:
            return self._shifted(margins, None if shift is None else shift[at])

        return self.sampler.means(rows, sigma, outcome, relative=not self.is_probability)

    def _shifted(self, margins: Floats, shift: Floats | None) -> Floats:
        return self.outcome(margins if shift is None else margins + shift)


def _all_scores(targets: tuple[Target, ...], margins: Floats) -> Floats:
    return np.concatenate([outcomes.scores(target, margins) for target in targets], axis=1)


def _probability_at(target: Target, cutoff: Cutoff) -> float | None:
    """The cutoff as a probability, so that the class agrees with the expected probabilities."""
    if cutoff.on == "probability":
        return cutoff.value
    (head,) = target.heads
    if head.link != "sigmoid" or head.curves or head.scale <= 0:
        return None
    return float(np.exp(-np.logaddexp(0.0, -head.scale * cutoff.value)))
