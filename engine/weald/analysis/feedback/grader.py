"""Turns rows and their true outcomes into sums."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from weald.analysis import loss
from weald.analysis.feedback.bins import FeatureBins, thresholds_by_feature
from weald.analysis.feedback.sums import Sums
from weald.analysis.shap import Explanation
from weald.analysis.shap.loss_slopes import loss_slopes
from weald.engine import outcomes
from weald.engine.encoder import Rows
from weald.errors import InputError, LimitError, NotApplicableError
from weald.kernels.shap_block import LANES
from weald.model import Model
from weald.model.arrays import Floats, Integers
from weald.model.profile import SLOTS

_CLASS_LEVELS = 512
_LEAST_ODDS = 1e-5
_VALUE_LEVELS = 32
_PROBES, _BACKGROUND = 512, 16
# Work goes in steps that the engine runs on one thread, which leaves the other cores to scoring.
_SCORED_A_STEP, _EXPLAINED_A_STEP = 512, LANES
# The shares of a large batch come from a sample: at most so many rows, and visits to splits.
_MOST_EXPLAINED, _MOST_VISITS = 20_000, 500_000_000
_LARGEST_OUTCOME = 1e50  # its fourth power is summed


class Answering(Protocol):
    """A `Forest`."""

    model: Model

    def encode(self, X: Any) -> Rows: ...
    def margin(self, X: Any, *, base_margin: Any = None) -> Floats: ...
    def shap(self, X: Any, *, background: Any = None) -> Explanation: ...


class Grader:
    """Needs only the trees, and a row adds the same sums whichever rows come with it."""

    fewest_explained = 64

    def __init__(self, forest: Answering) -> None:
        self._forest, self._schema = forest, forest.model.schema
        self.loss_kind = loss.loss_kind(self._schema)
        trees = forest.model.trees
        fit = _MOST_VISITS // (trees.splits * trees.width + 1)
        self.affordable = min(max(fit, self.fewest_explained), _MOST_EXPLAINED)

    def truth(self, labels: Any, rows: int) -> Floats:
        truth = loss.encode_labels(self._schema, loss.label_columns("labels", labels, rows))
        if (huge := (np.abs(truth) > _LARGEST_OUTCOME).any(axis=1)).any():
            raise InputError(f"labels, row {huge.argmax()}: the label is too large to be a value")
        return truth

    def grade(
        self,
        rows: Rows,
        truth: Floats,
        *,
        bins: Sequence[FeatureBins] | None = None,
        base_margin: Floats | None = None,
        explained: int | None = None,
        pause: Callable[[], None] = lambda: None,
    ) -> Sums:
        """Sums that are to be compared must have the same `bins`, those of any one version.

        Shares come from up to `explained` of the rows. `pause` is called between steps.
        """
        if not len(rows):
            raise InputError("there are no rows; send at least one with its outcome")
        features = len(self._schema.features)
        margins = np.empty((len(rows), self._forest.model.trees.outputs))
        for step in _steps(len(rows), _SCORED_A_STEP, pause):
            base = None if base_margin is None else base_margin[step]
            margins[step] = self._forest.margin(rows[step], base_margin=base)
        losses = loss.row_losses(self._schema, margins, truth)
        if not (sound := losses < _LARGEST_OUTCOME**2).all():
            raise InputError(f"row {sound.argmin()}: the prediction is too large to have a loss")

        target = self._schema.targets[0]
        predicted, observed = self._compared(margins, truth[:, 0])
        residual = observed - predicted
        variance = predicted * (1 - predicted) if target.classes else np.zeros(len(rows))
        weights = np.ones(len(rows)), residual, residual**2, variance
        residuals = np.empty((features, SLOTS, len(weights)))
        for index, (feature, own) in enumerate(
            zip(self._schema.features, bins or self.bins, strict=True)
        ):
            residuals[index] = _by_bin(own.of(feature, rows.values[:, index]), SLOTS, *weights)

        shares = np.zeros((features, 3))
        if base_margin is None:  # with one, there is no single answer for the shares to start from
            sample = np.random.default_rng(0).permutation(len(rows))[: explained or self.affordable]
            for step in _steps(len(sample), _EXPLAINED_A_STEP, pause):
                chosen = sample[step]
                shares += _moment_sums(self._shares(rows[chosen], margins[chosen], truth[chosen]))

        level = np.searchsorted(self._level_edges, predicted)
        return Sums(
            _moment_sums(losses),
            len(rows) * self._held_out,
            shares,
            residuals,
            _by_bin(level, len(self._level_edges) + 1, weights[0], predicted, observed),
            float((outcomes.choices(target, margins) == truth[:, 0]).sum() * bool(target.classes)),
        )

    def _compared(self, margins: Floats, truth: Floats) -> tuple[Floats, Floats]:
        """A value, the second class's probability or the top class's, and what came true."""
        scores = outcomes.scores(self._schema.targets[0], margins)
        if scores.shape[1] <= 2:
            return scores[:, -1], truth
        return scores.max(axis=1), (scores.argmax(axis=1) == truth).astype(np.float64)

    def _shares(self, rows: Rows, margins: Floats, truth: Floats) -> Floats:
        """(rows, features), which add up to a row's loss less that of the model's mean answer."""
        has_cover = self._forest.model.trees.leaf_cover is not None
        try:
            shap = self._forest.shap(
                rows, background=None if has_cover else self._probes[:_BACKGROUND]
            )
        except (NotApplicableError, LimitError):  # the model has no SHAP values
            return np.empty((0, len(self._schema.features)))
        slopes, _ = loss_slopes(self._schema, margins, shap.base[None], truth)
        shares: Floats = np.einsum("rfo,ro->rf", shap.values, slopes[..., 0])
        return shares

    @cached_property
    def bins(self) -> tuple[FeatureBins, ...]:
        """Those that suit this version."""
        return tuple(map(FeatureBins.choose, self._schema.features, self._thresholds))

    @cached_property
    def _thresholds(self) -> list[Floats]:
        return thresholds_by_feature(self._forest.model)

    @cached_property
    def _probes(self) -> Rows:
        """Made-up rows that span the training rows' range, the same in every process."""
        rng, columns = np.random.default_rng(0), []
        for feature, thresholds in zip(self._schema.features, self._thresholds, strict=True):
            if feature.kind == "category":
                columns.append(rng.integers(len(feature.categories) or 1, size=_PROBES))
            else:
                drawn = rng.choice(thresholds if len(thresholds) else np.zeros(1), _PROBES)
                columns.append(np.nextafter(drawn, rng.choice([-np.inf, np.inf], _PROBES)))
        encoder = self._forest.encode(np.empty((0, len(columns)))).encoder
        return Rows(np.column_stack(columns).astype(np.float64), encoder)

    @cached_property
    def _level_edges(self) -> Floats:
        if self._schema.targets[0].classes:
            odds = np.geomspace(_LEAST_ODDS, 1 / _LEAST_ODDS, _CLASS_LEVELS - 1)
            return odds / (1 + odds)
        predicted = outcomes.scores(self._schema.targets[0], self._forest.margin(self._probes))
        return np.quantile(predicted, np.arange(1, _VALUE_LEVELS) / _VALUE_LEVELS)

    @cached_property
    def _held_out(self) -> Floats:
        reference = self._forest.model.reference
        if not (reference and reference.loss and reference.loss.source == "held_out"):
            return np.zeros(3)
        return np.array([1, reference.loss.mean, reference.loss.deviation**2 / reference.rows])


def _steps(rows: int, size: int, pause: Callable[[], None]) -> Iterator[slice]:
    for start in range(0, rows, size):
        pause()
        yield slice(start, start + size)


def _moment_sums(values: Floats) -> Floats:
    return np.stack([(values**power).sum(axis=0) for power in range(3)], axis=-1)


def _by_bin(bins: Integers, count: int, *weights: Floats) -> Floats:
    return np.column_stack([np.bincount(bins, each, count) for each in weights])
