"""The margins of some rows when one feature at a time is given other values."""

import numpy as np

from weald.analysis.cuts import cut_features
from weald.engine.encoder import Rows
from weald.forest import Forest
from weald.kernels.shuffle import add_changes
from weald.model.arrays import Flags, Floats


class Shuffler:
    """Predicting anew for each feature would take time in the square of their number."""

    def __init__(self, forest: Forest, rows: Rows, margins: Floats, voters: Flags | None) -> None:
        """With `voters`, (rows, trees), `margins` are the means of only those trees."""
        model, shape = forest.model, forest.model.trees.topology
        self._forest, self._rows, self._margins = forest, rows, margins
        self._cuts, self._by_feature = cut_features(model), model.splits_by_feature()
        splits = np.arange(model.trees.splits, dtype=np.int32)
        self._splits = np.column_stack([splits, shape.tree, shape.first_leaf, shape.end_leaf])
        self._restart = np.full(model.trees.leaves, -1, np.int32)
        leaves, self._divisor = forest.leaf_indices(rows), model.trees.divisor
        if voters is not None:
            leaves[~voters], self._divisor = -1, voters.sum(axis=1, keepdims=True)
        self._leaves = np.ascontiguousarray(leaves.T)

    def margins(self, feature: int, values: Floats) -> Floats:
        if self._forest.model.trees.tree_weight is not None:  # a median is no sum of changes
            mixed = Rows(self._rows.values.copy(), self._rows.encoder)
            mixed.values[:, feature] = values
            return self._forest.margin(mixed)
        splits, sums = self._splits[self._by_feature[feature]], np.zeros(self._margins.shape)
        add_changes(
            self._cuts, splits, self._restart, self._leaves, self._rows.values, values, sums
        )
        return self._margins + sums / self._divisor
