"""Runs encoded rows through a forest, by whichever kernel is quicker for their number."""

from functools import cached_property, partial
from typing import Any

import numpy as np

from weald.engine.layout import lay_out
from weald.kernels.jit import bind
from weald.kernels.sweep import BLOCK, MASK
from weald.kernels.traverse import sweep_rows, walk_rows
from weald.model import Model
from weald.model.arrays import Floats, Indices

_NO_FLOATS, _NO_LEAVES = np.empty((0, 0)), np.empty((0, 0), np.int32)
_CHUNK_BYTES = 4 << 20
_MOST_BLOCKS = 16


class Traversal:
    """Its methods take what `Encoder.encode` returns, and nothing else is safe."""

    def __init__(self, model: Model) -> None:
        self._trees = trees = model.trees
        self._layout = layout = lay_out(model)
        masks = len(layout.questions.flag)

        # Costs in CPU cycles, roughly. They choose a kernel and never change an answer.
        block_cost = (
            4 * len(layout.crowns.question)
            + 100 * trees.count
            + 4 * masks
            + len(layout.questions.members)
        )
        walk_cost = 4 * layout.crown_steps + 6 * trees.count + 20 * len(layout.ranking.feature)
        self._sweep_from = max(2, int(block_cost / walk_cost))
        self.row_cost = (
            block_cost / BLOCK
            + 5 * (layout.steps - layout.crown_steps)
            + trees.count * trees.width
            + 30 * len(model.schema.features)
        )

        block_bytes = masks * MASK + 4 * BLOCK * layout.ranking.columns
        deep = layout.steps - layout.crown_steps > trees.count
        self._chunk_blocks = int(
            np.clip(_CHUNK_BYTES // block_bytes, 1, _MOST_BLOCKS if deep else 1)
        )

    @cached_property
    def _walk(self) -> Any:
        layout = self._layout
        return _bound(walk_rows, layout.ranking, layout.nodes, layout.leaves)

    @cached_property
    def _sweep(self) -> Any:
        layout = self._layout
        arrays = layout.ranking, layout.nodes, layout.leaves, layout.questions, layout.crowns
        return _bound(sweep_rows, *arrays, self._chunk_blocks)

    def warm(self) -> None:
        """Compile the kernels, or load them from the cache."""
        _ = self._walk, self._sweep

    def leaves(self, rows: Floats) -> Indices:
        """(rows, trees): each leaf's index in the model's arrays."""
        reached = np.empty((len(rows), self._trees.count), np.int32)
        (self._walk if len(rows) < self._sweep_from else self._sweep)(rows, _NO_FLOATS, reached)
        return reached

    def margins(self, rows: Floats, base: Floats | None = None) -> Floats:
        """(rows, outputs). `base`, of that shape too, replaces the model's own."""
        trees = self._trees
        if trees.tree_weight is None:
            sums = np.empty((len(rows), trees.outputs))
            (self._walk if len(rows) < self._sweep_from else self._sweep)(rows, sums, _NO_LEAVES)
        else:
            sums = _weighted_median(trees.leaf_value[self.leaves(rows), 0], trees.tree_weight)
        sums /= trees.divisor
        sums += trees.base if base is None else base
        return sums


def _bound(kernel: Any, *arrays: object) -> Any:
    return partial(bind(kernel, *arrays, _NO_FLOATS, _NO_FLOATS, _NO_LEAVES), *arrays)


def _weighted_median(answers: Floats, weight: Floats) -> Floats:
    """(rows, 1): the lowest answer with at least half the weight at or below it."""
    order = np.argsort(answers, axis=1)
    below = np.cumsum(weight[order], axis=1)
    middle = (below >= 0.5 * below[:, -1:]).argmax(axis=1, keepdims=True)
    return np.take_along_axis(answers, np.take_along_axis(order, middle, axis=1), axis=1)
