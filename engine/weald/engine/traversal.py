"""Runs rows through a forest, by whichever kernel is quicker for their number."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from weald.engine.layout import lay_out
from weald.kernels.few_rows import walk_rows
from weald.kernels.frozen import with_frozen
from weald.kernels.leaves import Ends
from weald.kernels.link import LINKS
from weald.kernels.many_rows import sweep_rows
from weald.kernels.matrix import ANY_MATRIX, PASSES_NOTHING, Screen
from weald.model import Model
from weald.model.arrays import Floats, Indices

# (rows, raw, linked, out, reached), as `walk_rows` describes them.
Kernel = Callable[[np.ndarray, bool, bool, Floats, Indices], bool]
RAW, ENCODED = True, False
LINKED, MARGINS = True, False
NO_FLOATS, NO_LEAVES = np.empty((0, 0)), np.empty((0, 0), np.int32)


class Traversal:
    """`leaves` and `margins` take what `Encoder.encode` returns, and nothing else is safe."""

    def __init__(self, model: Model, screen: Screen | None = None) -> None:
        self._trees = model.trees
        self.layout = layout = lay_out(model)
        self.sweep_from = layout.costs.sweep_from
        self.row_cost = layout.costs.row + 4 * len(model.schema.features)
        head = model.schema.targets[0].heads[0]
        self._ends = Ends(screen or PASSES_NOTHING, LINKS.index(head.link), float(head.scale))

    @cached_property
    def walk(self) -> Kernel:
        return self._bound(walk_rows, self.layout.value_nodes, self.layout.lineup)

    @cached_property
    def sweep(self) -> Kernel:
        return self._bound(sweep_rows, self.layout.questions, self.layout.crowns)

    def kernel_for(self, rows: int) -> Kernel:
        return self.walk if rows < self.sweep_from else self.sweep

    def leaves(self, rows: Floats) -> Indices:
        """(rows, trees): each leaf's index in the model's arrays."""
        reached = np.empty((len(rows), self._trees.count), np.int32)
        self.kernel_for(len(rows))(rows, ENCODED, MARGINS, NO_FLOATS, reached)
        return reached

    def margins(self, rows: Floats) -> Floats:
        """(rows, outputs)"""
        trees = self._trees
        if trees.tree_weight is not None:
            median = weighted_median(trees.leaf_value[self.leaves(rows), 0], trees.tree_weight)
            return median / trees.divisor + trees.base
        margins = np.empty((len(rows), len(trees.base)))
        self.kernel_for(len(rows))(rows, ENCODED, MARGINS, margins, NO_LEAVES)
        return margins

    def _bound(self, kernel: Callable[..., bool], *own_arrays: object) -> Kernel:
        layout = self.layout
        fixed = self._ends, layout.ranking, layout.nodes, layout.leaves, *own_arrays
        return with_frozen(kernel, fixed, ANY_MATRIX, RAW, LINKED, NO_FLOATS, NO_LEAVES)


def weighted_median(answers: Floats, weight: Floats) -> Floats:
    """(rows, 1): the lowest answer with at least half the weight at or below it."""
    order = np.argsort(answers, axis=1)
    below = np.cumsum(weight[order], axis=1)
    middle = (below >= 0.5 * below[:, -1:]).argmax(axis=1, keepdims=True)
    return np.take_along_axis(answers, np.take_along_axis(order, middle, axis=1), axis=1)
