"""Runs encoded rows through a forest, by whichever kernel is quicker for their number."""

from collections.abc import Callable
from functools import cached_property, partial

import numpy as np

from weald.engine.layout import lay_out
from weald.kernels.jit import bind
from weald.kernels.traverse import sweep_rows, walk_rows
from weald.model import Model
from weald.model.arrays import Floats, Indices

_Kernel = Callable[[Floats, Floats, Indices], None]
_NO_FLOATS, _NO_LEAVES = np.empty((0, 0)), np.empty((0, 0), np.int32)


class Traversal:
    """Its methods take what `Encoder.encode` returns, and nothing else is safe."""

    def __init__(self, model: Model) -> None:
        self._trees = model.trees
        self.layout = layout = lay_out(model)
        self.sweep_from = layout.costs.sweep_from
        self.row_cost = layout.costs.row + 4 * len(model.schema.features)

    @cached_property
    def _walk(self) -> _Kernel:
        layout = self.layout
        return _bound(walk_rows, layout.ranking, layout.nodes, layout.leaves)

    @cached_property
    def _sweep(self) -> _Kernel:
        layout = self.layout
        arrays = layout.ranking, layout.nodes, layout.leaves, layout.questions, layout.crowns
        return _bound(sweep_rows, *arrays)

    def warm(self) -> None:
        """Compile the kernels, or load them from the cache."""
        _ = self._walk, self._sweep

    def leaves(self, rows: Floats) -> Indices:
        """(rows, trees): each leaf's index in the model's arrays."""
        reached = np.empty((len(rows), self._trees.count), np.int32)
        (self._walk if len(rows) < self.sweep_from else self._sweep)(rows, _NO_FLOATS, reached)
        return reached

    def margins(self, rows: Floats) -> Floats:
        """(rows, outputs)"""
        trees = self._trees
        if trees.tree_weight is not None:
            median = _weighted_median(trees.leaf_value[self.leaves(rows), 0], trees.tree_weight)
            return median / trees.divisor + trees.base
        margins = np.empty((len(rows), len(trees.base)))
        (self._walk if len(rows) < self.sweep_from else self._sweep)(rows, margins, _NO_LEAVES)
        return margins


def _bound(kernel: Callable[..., None], *arrays: object) -> _Kernel:
    return partial(bind(kernel, *arrays, _NO_FLOATS, _NO_FLOATS, _NO_LEAVES), *arrays)


def _weighted_median(answers: Floats, weight: Floats) -> Floats:
    """(rows, 1): the lowest answer with at least half the weight at or below it."""
    order = np.argsort(answers, axis=1)
    below = np.cumsum(weight[order], axis=1)
    middle = (below >= 0.5 * below[:, -1:]).argmax(axis=1, keepdims=True)
    return np.take_along_axis(answers, np.take_along_axis(order, middle, axis=1), axis=1)
