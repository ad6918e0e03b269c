"""How far a bagged forest's trees disagree."""

from dataclasses import replace

import numpy as np

from weald.engine import outcomes
from weald.engine.traversal import Traversal
from weald.errors import NotApplicableError
from weald.model import Model
from weald.model.arrays import Floats

_CELLS = 2**20


class Spread:
    def __init__(self, model: Model, traversal: Traversal) -> None:
        trees = model.trees
        members = np.bincount(
            trees.tree_output // trees.width, minlength=trees.outputs // trees.width
        )
        if model.schema.task == "anomaly":
            raise NotApplicableError("an isolation forest has no spread; use outlier_score")
        if trees.ensemble != "bagged" or np.ptp(members):
            raise NotApplicableError(
                "spread is for bagged forests, whose trees each give a whole prediction; "
                "this model's trees give parts of one"
            )
        self._model, self._traversal = model, traversal
        # (members, trees a member): a member is one tree for each group of outputs.
        self._members = np.argsort(trees.tree_output, kind="stable").reshape(len(members), -1).T
        self._scale = (1 if trees.tree_weight is not None else members[0]) / trees.divisor

    def __call__(self, rows: Floats, chosen: bool) -> Floats:
        """The standard deviation of the trees' scores, with the targets' columns side by side.

        With `chosen`, a target has one column: that of each row's predicted class.
        """
        step = max(1, _CELLS // (len(self._members) * self._model.trees.outputs))
        starts = range(0, len(rows) or 1, step)
        return np.concatenate([self._of(rows[start : start + step], chosen) for start in starts])

    def _of(self, rows: Floats, chosen: bool) -> Floats:
        trees, columns = self._model.trees, []
        values = trees.leaf_value[self._traversal.leaves(rows)[:, self._members]]
        margins = np.ascontiguousarray(values.reshape(-1, trees.outputs) * self._scale + trees.base)
        for target in self._model.schema.targets:
            # Each calibration fold's trees count singly: their means would hide disagreement.
            folds = [replace(target, heads=(head,)) for head in target.heads]
            scores = np.array([outcomes.scores(fold, margins) for fold in folds])
            shape = len(folds), len(rows), len(self._members), scores.shape[2]
            deviation = scores.reshape(shape).std(axis=(0, 2))
            if chosen and target.classes:
                choices = outcomes.choices(target, self._traversal.margins(rows))
                deviation = np.take_along_axis(deviation, choices[:, None], axis=1)
            columns.append(deviation)
        return np.hstack(columns)
