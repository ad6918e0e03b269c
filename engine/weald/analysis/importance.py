"""Importance that follows from the trees alone."""

import numpy as np

from weald.errors import InputError, NotApplicableError
from weald.model import Model
from weald.model.arrays import Floats


def structural(model: Model, kind: str) -> Floats:
    """One value a feature. Gain and cover are shares, which add up to 1."""
    trees, features = model.trees, len(model.schema.features)
    if kind == "split_count":
        return np.bincount(trees.feature, minlength=features).astype(np.float64)
    if kind == "gain":
        weight = trees.gain
    elif kind == "cover":
        weight = None if trees.leaf_cover is None else trees.topology.subtree_sums(trees.leaf_cover)
    else:
        raise InputError(f"there is no importance of kind {kind!r}; use gain, split_count or cover")
    if weight is None:
        raise NotApplicableError(f"this model's source records no {kind}; use split_count")
    totals = np.bincount(trees.feature, weight, features)
    return totals / (totals.sum() or 1.0)
