"""The short way for an online call: a few rows, raw or encoded, to a model with one plain head."""

from functools import partial

import numpy as np

from weald.engine import outcomes
from weald.engine.encoder import Encoder, Rows
from weald.engine.traversal import Traversal
from weald.kernels.jit import bind
from weald.kernels.link import LINKS
from weald.kernels.score import score_rows
from weald.model import Model
from weald.model.arrays import Floats

_MOST_ROWS = 256


class Shortcut:
    """It runs the same kernels as the long way, with little or no Python between them."""

    def __init__(self, model: Model, encoder: Encoder, traversal: Traversal) -> None:
        schema, layout = model.schema, traversal.layout
        (target, *other_targets), features = schema.targets, schema.features
        head, *other_heads = target.heads
        plain = (
            not (other_targets or other_heads or head.curves)
            and head.width == model.trees.outputs
            and model.trees.tree_weight is None
        )
        self._takes_arrays = not any(each.is_text or each.kind == "ignored" for each in features)
        # Each shape that it takes, with the shape of the answer.
        self._shapes: dict[tuple[int, ...], tuple[int, int]] = {
            (rows, len(features)): (rows, len(target.classes) or 1)
            for rows in range(1, _MOST_ROWS if plain else 0)
        }
        self._encoder, self._traversal, self._target = encoder, traversal, target
        arrays = encoder.rules, layout.ranking, layout.nodes, layout.leaves
        fixed, matrix = (*arrays, LINKS.index(head.link), float(head.scale)), np.empty((0, 0))
        self._kernel = partial(bind(score_rows, *fixed, matrix, True, matrix), *fixed)

    def scores(self, X: object) -> Floats | None:
        """As `outcomes.scores`, or None if `X` must go the long way."""
        if type(X) is np.ndarray and X.dtype.kind == "f" and self._takes_arrays:
            cells, encoded = X, False
        elif type(X) is Rows and X.encoder is self._encoder:
            cells, encoded = X.values, True
        else:
            return None
        if (shape := self._shapes.get(cells.shape)) is None:
            return None
        if len(cells) >= self._traversal.sweep_from:
            return outcomes.scores(self._target, self._traversal.margins(self._encoder.encode(X)))
        out = np.empty(shape)
        if (fault := self._kernel(cells.astype(np.float64, "C"), encoded, out)) >= 0:
            raise self._encoder.error(fault)
        return out
