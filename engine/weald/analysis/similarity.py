"""How alike rows are, as the forest sees them."""

import numpy as np

from weald.engine.threads import map_slices
from weald.kernels.similarity import shared_leaves
from weald.model.arrays import Floats, Indices


def pairwise(a: Indices, b: Indices) -> Floats:
    """From two sets of leaves, the share of trees in which each pair of rows meets."""
    out = np.empty((len(a), len(b)))
    map_slices(lambda part: shared_leaves(a[part], b, out[part]), len(a), b.size / 4 + 1)
    return out
