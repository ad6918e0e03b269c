"""Runs the SHAP kernels for one model."""

from collections.abc import Callable
from functools import cached_property, partial

import numpy as np

from weald.analysis.loss import loss_kind
from weald.analysis.shap import tables
from weald.analysis.shap.explanation import Explanation, margin_units
from weald.analysis.shap.loss_slopes import loss_slopes
from weald.engine.threads import afford, check_deadline, map_slices
from weald.engine.traversal import Traversal
from weald.errors import InputError, LimitError, NotApplicableError
from weald.kernels.jit import bind
from weald.kernels.quadrature import POINTS
from weald.kernels.shap_background import WORD, shap_against
from weald.kernels.shap_block import LANES, shap_of_block
from weald.kernels.shap_row import shap_of_row
from weald.model import Model
from weald.model.arrays import Floats

MAX_PATH_FEATURES = 512
_BLOCK = 2 * LANES
_FEWEST_IN_A_BLOCK = 6
_NO_PAIRS = np.empty((0, 0, 0))


class Explainer:
    """Its methods take what `Encoder.encode` returns, and nothing else is safe."""

    def __init__(self, model: Model, traversal: Traversal) -> None:
        trees = model.trees
        if trees.tree_weight is not None:
            raise NotApplicableError(
                "this model answers with its trees' median, and SHAP values need a sum of trees; "
                "use permutation importance"
            )
        self._model, self._traversal, self._units = model, traversal, margin_units(model)
        self._paths = tables.trace_paths(model)
        if self._paths.most_features.max() > MAX_PATH_FEATURES:
            raise LimitError(
                f"SHAP values take trees with up to {MAX_PATH_FEATURES} features on a path"
            )
        self._features = len(model.schema.features)
        # When two classes' shares add up to 1, one's values are minus the other's.
        complementary = trees.width == 2 and (
            np.ptp(trees.leaf_value.sum(axis=1)) <= 1e-12 * np.ptp(trees.leaf_value[:, 1])
        )
        self._first_column = int(complementary)

        # Costs in CPU cycles a row, roughly.
        visits = np.diff(trees.tree_start) * (trees.width - self._first_column)
        points = (self._paths.most_features + 1) // 2
        cells = self._features * trees.outputs
        self.row_cost = float(visits @ (2 + 1.5 * points)) + 10 * cells
        self.interaction_cost = (
            float(visits @ (-(-points // POINTS) * 60)) + 20 * cells * self._features
        )
        self.pair_cost = float(visits.sum() + 100 * trees.count + 100 * trees.outputs**2)

    def warm(self) -> None:
        """Compile the kernels, or load them from the cache."""
        _ = self._of_row, self._of_block, self._against

    def values(self, rows: Floats) -> Explanation:
        """Path-dependent: an unknown feature follows the training rows."""
        base = self._base
        parts = map_slices(lambda part: self._sums(rows[part]), len(rows), self.row_cost, _BLOCK)
        return Explanation(self._to_margins(np.concatenate(parts)), base.copy(), self._units)

    def interactions(self, rows: Floats) -> Explanation:
        base, outputs, features = self._base, self._model.trees.outputs, self._features
        afford(len(rows), self.interaction_cost)
        totals = np.zeros((len(rows), outputs, features))
        pairs = np.zeros((len(rows), outputs, features, features))

        def explain(part: slice) -> None:
            for row in range(part.start, part.stop):
                self._of_row(rows[row], totals[row], pairs[row])
                pairs[row] = (pairs[row] + pairs[row].transpose(0, 2, 1)) / 2

        map_slices(explain, len(rows), self.interaction_cost)
        diagonal = np.arange(features)
        pairs[..., diagonal, diagonal] = 0
        pairs[..., diagonal, diagonal] = totals - pairs.sum(axis=-1)
        return Explanation(self._to_margins(pairs), base.copy(), self._units)

    def against(self, rows: Floats, background: Floats) -> Explanation:
        """Interventional: an unknown feature takes each background row's value in turn."""
        base = self._background_margins(rows, background).mean(axis=0)

        def explain(part: slice) -> Floats:
            shape = (len(rows[part]), self._model.trees.outputs, len(background))
            return self._weighted_sums(rows[part], background, np.full(shape, 1 / len(background)))

        parts = map_slices(explain, len(rows), self.pair_cost * len(background))
        return Explanation(self._to_margins(np.concatenate(parts)), base, self._units)

    def of_loss(self, rows: Floats, truth: Floats, background: Floats) -> Explanation:
        """`truth` is as `encode_labels` gives it."""
        schema, others = self._model.schema, self._background_margins(rows, background)
        base = np.empty((len(rows), 1))

        def explain(part: slice) -> Floats:
            margins = self._traversal.margins(rows[part])
            slopes, base[part, 0] = loss_slopes(schema, margins, others, truth[part])
            slopes = slopes / (len(background) * self._model.trees.divisor[:, None])
            if self._first_column:
                slopes[:, 1::2] -= slopes[:, ::2]
            shares: Floats = self._weighted_sums(rows[part], background, slopes).sum(axis=1)
            return shares

        parts = map_slices(explain, len(rows), self.pair_cost * len(background))
        return Explanation(np.concatenate(parts)[..., None], base, loss_kind(schema))

    def _sums(self, rows: Floats) -> Floats:
        """(rows, outputs, features)"""
        out = np.zeros((len(rows), self._model.trees.outputs, self._features))
        for first in range(0, len(rows), _BLOCK):
            block, count = rows[first : first + _BLOCK], min(_BLOCK, len(rows) - first)
            if count < _FEWEST_IN_A_BLOCK:
                for row in range(first, first + count):
                    self._of_row(rows[row], out[row], _NO_PAIRS)
                continue
            padded = np.zeros((self._features, -(-count // LANES) * LANES))
            padded[:, :count] = block.T
            sums = np.zeros((self._model.trees.outputs, *padded.shape))
            self._of_block(padded, sums)
            out[first : first + count] = sums[..., :count].transpose(2, 0, 1)
        return out

    def _weighted_sums(self, rows: Floats, background: Floats, weights: Floats) -> Floats:
        out = np.zeros((len(rows), self._model.trees.outputs, self._features))
        for first in range(0, len(background), WORD):
            check_deadline()
            word = slice(first, first + WORD)
            self._against(rows, background[word].T.copy(), weights[..., word].copy(), out)
        return out

    def _to_margins(self, sums: Floats) -> Floats:
        """From the kernels' (rows, outputs, ...) to an explanation's (rows, ..., outputs)."""
        if self._first_column:
            sums[:, ::2] = -sums[:, 1::2]
        values: Floats = np.divide(np.moveaxis(sums, 1, -1), self._model.trees.divisor, order="C")
        return values

    def _background_margins(self, rows: Floats, background: Floats) -> Floats:
        if not len(background):
            raise InputError("the background has no rows")
        afford(len(rows), self.pair_cost * len(background))
        margins, cost = self._traversal.margins, self._traversal.row_cost
        return np.concatenate(map_slices(lambda at: margins(background[at]), len(background), cost))

    @cached_property
    def _base(self) -> Floats:
        if self._model.trees.leaf_cover is None:
            raise NotApplicableError(
                "this model's source does not record how many training rows reached each leaf, "
                "which path-dependent SHAP values need; give background rows"
            )
        return tables.expected_margins(self._model, self._paths)

    @cached_property
    def _of_row(self) -> Callable[..., None]:
        return self._bound(shap_of_row, tables.quadrature_rules(self._paths), 1, 2, 3)

    @cached_property
    def _of_block(self) -> Callable[..., None]:
        return self._bound(shap_of_block, tables.quadrature_rules(self._paths), 2, 3)

    @cached_property
    def _against(self) -> Callable[..., None]:
        return self._bound(shap_against, tables.coalition_shares(self._paths), 2, 2, 3, 3)

    def _bound(
        self, kernel: Callable[..., None], table: Floats, *dimensions: int
    ) -> Callable[..., None]:
        fixed = self._paths, table, self._first_column
        return partial(
            bind(kernel, *fixed, *(np.empty((0,) * each) for each in dimensions)), *fixed
        )
