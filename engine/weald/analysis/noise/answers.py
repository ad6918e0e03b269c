"""Chooses, for each row and target, between the plain answer, the exact mean and a sampled one."""

from collections.abc import Callable

import numpy as np

from weald.analysis.noise.exact import ExpectedMargin
from weald.analysis.noise.sampled import Sampler
from weald.engine import outcomes
from weald.engine.threads import map_slices
from weald.engine.traversal import Traversal
from weald.kernels.sweep import BLOCK
from weald.model import Cutoff, Model, Target
from weald.model.arrays import Flags, Floats


class Noise:
    """`rows` are encoded, `sigma` is from `read_amounts`, and `shift` adds to the margins."""

    def __init__(self, model: Model, traversal: Traversal) -> None:
        self._model, self._traversal = model, traversal
        self._exact = ExpectedMargin(model)
        self._sampler = Sampler(model, traversal, self._exact.is_cut)

    def margins(self, rows: Floats, sigma: Floats, shift: Floats | None = None) -> Floats:
        return self._expected(rows, sigma, shift, lambda margins: margins, True, False)

    def scores(self, rows: Floats, sigma: Floats, shift: Floats | None = None) -> list[Floats]:
        """For each target, the expectation of `outcomes.scores`."""
        schema = self._model.schema
        linear = all(
            head.link == "identity" and not head.curves
            for target in schema.targets
            for head in target.heads
        )

        def scores(margins: Floats) -> Floats:
            return np.hstack([outcomes.scores(target, margins) for target in schema.targets])

        means = self._expected(rows, sigma, shift, scores, linear, schema.task != "regression")
        ends = np.cumsum([len(target.classes) or 1 for target in schema.targets])
        return np.split(means, ends[:-1], axis=1)

    def predictions(self, rows: Floats, sigma: Floats, shift: Floats | None = None) -> np.ndarray:
        columns = self.answers(rows, sigma, shift, self.scores(rows, sigma, shift))
        return columns[0] if len(columns) == 1 else np.column_stack(columns)

    def answers(
        self, rows: Floats, sigma: Floats, shift: Floats | None, scores: list[Floats]
    ) -> list[np.ndarray]:
        """For each target, the labels or values that its expected `scores` give."""
        targets = self._model.schema.targets
        if not targets[0].classes:
            return [values[:, 0] for values in scores]
        exact = ~self._is_noisy(sigma)
        plain = self.margins(rows[exact], sigma[exact], None if shift is None else shift[exact])
        answers = []
        for target, expected in zip(targets, scores, strict=True):
            if target.cutoff is None:
                chosen = expected.argmax(axis=1)
            elif (level := _probability_at(target, target.cutoff)) is None:
                chosen = outcomes.choices(target, self.margins(rows, sigma, shift))
            else:
                positive = target.cutoff.positive
                chosen = np.where(expected[:, positive] >= level, positive, 1 - positive)
            chosen[exact] = outcomes.choices(target, plain)
            answers.append(np.array(target.classes)[chosen])
        return answers

    def _is_noisy(self, sigma: Floats) -> Flags:
        return np.asarray(((sigma > 0) & self._exact.is_cut).any(axis=1))

    def _expected(
        self,
        rows: Floats,
        sigma: Floats,
        shift: Floats | None,
        outcome: Callable[[Floats], Floats],
        linear: bool,
        is_probability: bool,
    ) -> Floats:
        def shifted(margins: Floats, which: np.ndarray) -> Floats:
            return outcome(margins if shift is None else margins + shift[which])

        noisy = self._is_noisy(sigma)
        sampled = noisy
        if linear and self._model.trees.tree_weight is None:
            sampled = noisy & self._sampler.may_go_missing(rows, sigma)
        means = np.empty((len(rows), outcome(np.empty((0, self._model.trees.outputs))).shape[1]))
        if len(drawn := np.flatnonzero(sampled)):
            means[drawn] = self._sampler.means(
                rows[drawn],
                sigma[drawn],
                lambda margins, at: shifted(margins, drawn[at]),
                relative=not is_probability,
            )
        if len(which := np.flatnonzero(noisy & ~sampled)):
            found = shifted(self._exact(rows[which], sigma[which]), which)
            # Rounding can leave a probability of 0 just below it.
            means[which] = (
                np.where(abs(found - found.clip(0, 1)) < 1e-5, found.clip(0, 1), found)
                if is_probability
                else found
            )
        if len(which := np.flatnonzero(~noisy)):
            plain, traversal = rows[which], self._traversal
            parts = map_slices(
                lambda part: traversal.margins(plain[part]), len(plain), traversal.row_cost, BLOCK
            )
            means[which] = shifted(np.concatenate(parts), which)
        return means


def _probability_at(target: Target, cutoff: Cutoff) -> float | None:
    """The cutoff as a probability, so that the class agrees with the expected probabilities."""
    if cutoff.on == "probability":
        return cutoff.value
    (head,) = target.heads
    if head.link != "sigmoid" or head.curves or head.scale <= 0:
        return None
    return float(np.exp(-np.logaddexp(0.0, -head.scale * cutoff.value)))
