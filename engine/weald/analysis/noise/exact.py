"""The expected margin, from the weight of each leaf."""

from collections.abc import Callable
from functools import cached_property, partial

import numpy as np

from weald.analysis.cuts import cut_features
from weald.analysis.noise.routing import either
from weald.engine.threads import map_slices
from weald.kernels.expectation import Steps, expect_by_block, expect_by_row
from weald.kernels.jit import bind
from weald.kernels.simd import WIDE_BYTES
from weald.model import Model
from weald.model.arrays import Flags, Floats

PRUNED_WEIGHT = 1e-5  # the most that pruning moves, in any one tree
_SMALL_TREE, _FEW_EDGES = 1024, 50_000
_Kernel = Callable[[Floats, Floats, Floats], None]


class ExpectedMargin:
    def __init__(self, model: Model) -> None:
        self._trees = trees = model.trees
        self._cuts = cuts = cut_features(model)
        self.is_cut = np.diff(cuts.start) > 0
        self._is_small = (
            trees.splits <= _SMALL_TREE * trees.count
            and len(cuts.edge) <= _FEW_EDGES
            and not model.is_category[trees.feature].any()
        )
        # Shares of two classes lose less to float32 than pruning may move, and go twice as fast.
        values = trees.leaf_value
        shares = (
            trees.ensemble == "bagged"
            and trees.width == 2
            and model.schema.task == "classification"
        )
        narrow = shares and trees.count <= 1000 and values.min() >= 0 and values.max() <= 1
        self._float = np.dtype(np.float32 if narrow else np.float64)
        self._lanes = WIDE_BYTES // self._float.itemsize
        # In CPU cycles a row. By row, it is the worst case, in which every branch has weight.
        self._block_cost = trees.splits * (1 + trees.width / 4) + 10 * len(cuts.edge) + 100
        self._row_cost = trees.leaves * (40.0 + trees.width)

    def is_noisy(self, sigma: Floats) -> Flags:
        """The rows with an error on a feature that some split reads."""
        noisy: Flags = np.dot(sigma > 0, self.is_cut)
        return noisy

    def __call__(self, rows: Floats, sigma: Floats) -> Floats:
        """(rows, outputs). A row's own values choose its kernel, so its batch changes nothing."""
        if self._is_small:
            has_gaps = np.dot(np.isnan(rows), self.is_cut)
            sums = either(has_gaps, self._by_row, self._by_block, rows, sigma)
        else:
            sums = self._by_row(rows, sigma)
        return sums / self._trees.divisor + self._trees.base

    def _by_row(self, rows: Floats, sigma: Floats) -> Floats:
        return self._sums(self._row_kernel, self._row_cost, 1, rows, sigma)

    def _by_block(self, rows: Floats, sigma: Floats) -> Floats:
        return self._sums(self._block_kernel, self._block_cost, self._lanes, rows, sigma)

    def _sums(
        self, kernel: _Kernel, cost: float, multiple: int, rows: Floats, sigma: Floats
    ) -> Floats:
        rows, sigma = np.ascontiguousarray(rows), np.ascontiguousarray(sigma)
        sums = np.zeros((len(rows), self._trees.outputs))
        map_slices(lambda at: kernel(rows[at], sigma[at], sums[at]), len(rows), cost, multiple)
        return sums

    @cached_property
    def _row_kernel(self) -> _Kernel:
        return _bound(expect_by_row, self._cuts, self._least())

    @cached_property
    def _block_kernel(self) -> _Kernel:
        return _bound(expect_by_block, self._cuts, self._steps())

    def _least(self) -> Floats:
        """Each branch's share of its tree's leaves. Pruned branches never overlap."""
        shape = self._trees.topology
        leaves = np.diff([shape.first_leaf, shape.middle_leaf, shape.end_leaf], axis=0)
        shares = leaves / np.diff(shape.leaf_start)[shape.tree]
        return np.ascontiguousarray(PRUNED_WEIGHT * shares.T)

    def _steps(self) -> Steps:
        trees, cuts, shape = self._trees, self._cuts, self._trees.topology
        parent, side = np.full(trees.splits, -1), np.zeros(trees.splits, np.int64)
        above, sides = np.nonzero(trees.children >= 0)
        parent[trees.children[above, sides]], side[trees.children[above, sides]] = above, sides

        low, high = cuts.start[trees.feature], cuts.start[trees.feature + 1] - 1
        split = step = np.flatnonzero(parent >= 0)
        while len(split):
            ancestor = parent[step]
            same = trees.feature[ancestor] == trees.feature[split]
            for bound, tighter, turn in ((high, np.minimum, 0), (low, np.maximum, 1)):
                held = same & (side[step] == turn)
                bound[split[held]] = tighter(bound[split[held]], cuts.cut[ancestor[held]])
            split, step = split[parent[ancestor] >= 0], ancestor[parent[ancestor] >= 0]
        high = np.maximum(low, high)

        slots = 2 * shape.depth + side, 2 * shape.depth + 2
        places = np.column_stack([low, np.clip(cuts.cut, low, high), high, *slots]) * self._lanes
        first = np.zeros(trees.outputs)
        columns = trees.tree_output[:, None] + np.arange(trees.width)
        np.add.at(first, columns, trees.leaf_value[shape.leaf_start[:-1]])
        rise = trees.leaf_value[shape.middle_leaf] - trees.leaf_value[shape.first_leaf]
        return Steps(
            trees.tree_start,
            places.astype(np.int32),
            rise.astype(self._float),
            first.astype(self._float),
        )


def _bound(kernel: Callable[..., None], *fixed: object) -> _Kernel:
    matrix = np.empty((0, 0))
    return partial(bind(kernel, *fixed, matrix, matrix, matrix), *fixed)
