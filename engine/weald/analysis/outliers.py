"""How unlike the reference rows a row is."""

from typing import Any

import numpy as np

from weald.engine import outcomes
from weald.engine.traversal import Traversal
from weald.errors import InputError, NotApplicableError
from weald.kernels.similarity import sum_over_leaves
from weald.model import Model
from weald.model.arrays import Flags, Floats, Integers
from weald.model.reference import MIN_GROUP, Density

_MOST_GROUPS = 1000


class OutlierScorer:
    """One minus the mean similarity to the reference rows, or an isolation forest's own score."""

    def __init__(self, model: Model, traversal: Traversal, weight: Floats | None = None) -> None:
        """`weight` replaces the stored share of the reference rows that each leaf holds."""
        self._model, self._traversal = model, traversal
        if model.schema.task != "anomaly":
            if weight is None:
                density, rows = _density(model)
                weight = density.leaf_rows / rows
            self._weight = weight * model.counted_leaves / model.trees.count

    def __call__(self, values: Floats) -> Floats:
        schema = self._model.schema
        if schema.task == "anomaly":
            return isolation_score(self._model, self._traversal.margins(values))
        similarity = np.empty(len(values))
        sum_over_leaves(self._weight, self._traversal.leaves(values), similarity)
        return np.maximum(1 - similarity, 0)


def isolation_score(model: Model, margins: Floats) -> Floats:
    return outcomes.scores(model.schema.targets[0], margins)[:, -1]


def percentile(model: Model, scores: Any) -> Floats:
    """The percentage of the reference rows that score lower, counting half of those that tie."""
    typical = _density(model)[0].typical_scores
    try:
        scores = np.asarray(scores, np.float64)
    except (TypeError, ValueError):
        scores = np.array(np.nan)
    if np.isnan(scores).any():
        raise InputError("scores must be the numbers that outlier_score returns")
    # The margin keeps a tie from being broken by the order of a sum.
    below = np.searchsorted(typical, scores - 1e-12) + np.searchsorted(typical, scores + 1e-12)
    return np.asarray(50 * below / len(typical), np.float64)


def _density(model: Model) -> tuple[Density, int]:
    if not (model.reference and model.reference.density):
        raise NotApplicableError(
            "outliers are judged against reference rows; "
            f"publish this model with reference=X, of {MIN_GROUP} rows or more"
        )
    return model.reference.density, model.reference.rows


def make_density(
    model: Model, traversal: Traversal, leaf_rows: Integers, sample: Floats, exact: bool
) -> Density:
    """`sample` is some of the reference rows. Unless `exact`, sparse leaves are pooled."""
    rows = leaf_rows.sum() // model.trees.count
    stored = leaf_rows.astype(np.float64)
    pooled = np.zeros(len(stored), np.bool_) if exact else _pool_sparse_leaves(model, stored)
    # A reference row meets itself in every tree and a new row does not, so it is left out. But
    # leaves that were grown around these rows, and so are never empty, give a new row as much.
    itself = int(not leaf_rows[model.counted_leaves].all())
    others = np.where(pooled, stored, np.maximum(stored - itself, 0))
    scorer = OutlierScorer(model, traversal, others / max(rows - itself, 1))
    scores = np.sort(np.concatenate([scorer(part) for part in in_chunks(model, sample)]))
    groups = np.array_split(scores, np.clip(len(scores) // MIN_GROUP, 1, _MOST_GROUPS))
    return Density(stored, np.array([np.clip(each.mean(), each[0], each[-1]) for each in groups]))


def in_chunks(model: Model, values: Floats) -> list[Floats]:
    """Slices whose leaves take little memory."""
    size = max(128, 2**22 // model.trees.count)
    return [values[start : start + size] for start in range(0, len(values), size)]


def _pool_sparse_leaves(model: Model, leaf_rows: Floats) -> Flags:
    """Share out the rows of each tree's sparse leaves as its training weight is, in place.

    A count of 1 says that someone lies in that leaf's box, and a few trees' boxes cross at their
    values. The training weight is in the model already, so the shares tell nothing new.
    """
    trees, start = model.trees, model.trees.topology.leaf_start
    weight = np.ones(trees.leaves) if trees.leaf_cover is None else trees.leaf_cover
    if model.real_class is not None:
        votes = np.abs(trees.leaf_value)
        weight = weight * votes[:, model.real_class] / np.maximum(votes.sum(axis=1), 1e-300)
    pooled = leaf_rows < MIN_GROUP
    for tree in map(slice, start[:-1], start[1:]):
        rows, pool = leaf_rows[tree], pooled[tree]
        if 0 < rows[pool].sum() < MIN_GROUP and not pool.all():  # its total would say as much
            pool[np.where(pool, np.inf, rows).argmin()] = True
        if pool.any():
            shares = weight[tree][pool] if weight[tree][pool].any() else np.ones(pool.sum())
            rows[pool] = rows[pool].sum() * (shares / shares.sum())
    return pooled
