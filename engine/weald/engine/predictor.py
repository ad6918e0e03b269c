"""From rows as callers have them to margins and scores, with as little Python as will do."""

from collections.abc import Callable
from typing import TypeGuard, TypeVar

import numpy as np

from weald.engine import outcomes
from weald.engine.encoder import Encoder, Rows
from weald.engine.threads import afford, check_deadline, map_slices
from weald.engine.traversal import ENCODED, LINKED, MARGINS, NO_LEAVES, RAW, Traversal
from weald.kernels.sweep import BLOCK
from weald.model import Model
from weald.model.arrays import Floats

Result = TypeVar("Result")
_FLOATS = {np.dtype(np.float32), np.dtype(np.float64)}


class Predictor:
    def __init__(self, model: Model, encoder: Encoder, traversal: Traversal) -> None:
        self._schema, self._encoder, self._traversal = model.schema, encoder, traversal
        self._outputs, self._adds_trees = model.trees.outputs, model.trees.tree_weight is None
        target, *other_targets = model.schema.targets
        head, *other_heads = target.heads
        alone = not (other_targets or other_heads or head.curves)
        # The kernels apply the link of a model with one plain head.
        plain = alone and self._adds_trees and head.width == self._outputs
        self._score_columns = (len(target.classes) or 1) if plain else 0
        as_they_are = (head.link, head.scale, head.width) == ("identity", 1, self._score_columns)
        self._finish = MARGINS if as_they_are else LINKED
        # The shapes of an online call, each with that of its answer.
        few = range(min(BLOCK, traversal.sweep_from) if plain and encoder.screen else 0)
        features = len(model.schema.features)
        self._online = {(rows, features): (rows, self._score_columns) for rows in few}

    def margins(self, X: object) -> Floats:
        """(rows, outputs)"""
        if self._adds_trees:
            return self._run(X, MARGINS, self._outputs)
        return self.map(X, self._traversal.margins)

    def scores(self, X: object) -> list[Floats]:
        """`outcomes.scores` of each target."""
        if _is_readable(X) and (shape := self._online.get(X.shape)):
            out = np.empty(shape)
            if self._traversal.walk(X, RAW, self._finish, out, NO_LEAVES):
                return [out]
        if self._score_columns:
            return [self._run(X, self._finish, self._score_columns)]
        margins = self.margins(X)
        return [outcomes.scores(target, margins) for target in self._schema.targets]

    def map(self, X: object, work: Callable[[Floats], np.ndarray]) -> np.ndarray:
        """`work` of the encoded rows, which it gets a slice at a time."""
        table = self._encoder.table(X)
        parts = self._in_slices(lambda part: work(self._encoder.encode(table, part)), len(table))
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def _run(self, X: object, linked: bool, columns: int) -> Floats:
        table = self._encoder.table(X)
        rows = len(table)
        out = np.empty((rows, columns))
        if rows <= BLOCK:
            afford(rows, self._traversal.row_cost)
            check_deadline()
            self._fill(table, slice(0, rows), linked, out)
        else:
            self._in_slices(lambda part: self._fill(table, part, linked, out[part]), rows)
        return out

    def _fill(self, table: np.ndarray | Rows, part: slice, linked: bool, out: Floats) -> None:
        kernel = self._traversal.kernel_for(len(out))
        raw = table[part] if self._encoder.screen and _is_readable(table) else None
        if raw is None or not kernel(raw, RAW, linked, out, NO_LEAVES):
            kernel(self._encoder.encode(table, part), ENCODED, linked, out, NO_LEAVES)

    def _in_slices(self, work: Callable[[slice], Result], rows: int) -> list[Result]:
        multiple = BLOCK if self._traversal.sweep_from <= BLOCK else 1
        row_bytes = 8 * len(self._schema.features)
        return map_slices(work, rows, self._traversal.row_cost, multiple, row_bytes)


def _is_readable(X: object) -> TypeGuard[np.ndarray]:
    """Whether kernels can read it where it is."""
    return type(X) is np.ndarray and X.dtype in _FLOATS and X.flags.c_contiguous
