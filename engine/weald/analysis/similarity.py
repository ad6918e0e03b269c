"""How alike rows are, as the forest sees them."""

from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from weald.engine.threads import map_slices
from weald.errors import InputError
from weald.kernels import leaf_index
from weald.kernels.jit import bind
from weald.kernels.similarity import shared_leaves
from weald.model import Label, Model
from weald.model.arrays import Flags, Floats, Indices, Integers


class LeafIndex:
    """Finds the rows that share leaves with others. Its size is linear in rows times trees."""

    def __init__(self, leaves: np.ndarray, first_leaf: Indices, counted: Flags) -> None:
        """`leaves` is (trees, rows), each counted from its tree's `first_leaf`."""
        trees, rows = leaves.shape
        place, members, bitsets = leaf_index.invert(leaves, first_leaf, counted)
        self._postings = leaf_index.Postings(place, members, bitsets.view(np.uint64), rows)
        self._counters = partial(
            np.zeros, 8 * bitsets.shape[1], np.uint16 if trees < 2**16 else np.uint32
        )
        self.nbytes = place.nbytes + members.nbytes + bitsets.nbytes
        # In CPU cycles, for a query that is like the rows.
        crowded_share = 1 - len(members) / leaves.size
        listed = 2 * float(np.square(place[:, 1], dtype=np.float64).sum()) / rows
        self.row_cost = 30 * trees + listed + rows * (0.2 + crowded_share * trees / 50)

    @cached_property
    def _nearest(self) -> Any:
        example = np.empty((0, 0), np.int32), self._counters(), np.empty((0, 0), np.int64)
        return bind(leaf_index.nearest, self._postings, *example, np.empty((0, 0)))

    def nearest(self, queries: Indices, k: int) -> tuple[Integers, Floats]:
        """Row numbers and similarities, (queries, k). `k` must be from 1 to the number of rows."""
        found, shares = np.empty((len(queries), k), np.int64), np.empty((len(queries), k))
        self._nearest(self._postings, queries, self._counters(), found, shares)
        return found, shares

    def share_all(self, queries: Indices, out: Floats) -> None:
        leaf_index.share_all(self._postings, queries, self._counters(), out)


def pairwise(model: Model, a: Indices, b: Indices) -> Floats:
    """From two sets of leaves, the share of trees in which each pair of rows meets."""
    trees, out = model.trees, np.empty((len(a), len(b)))
    # In CPU cycles. They choose a method and never change an answer.
    direct_cost = len(a) * b.size / 5
    index_cost = 6 * trees.leaves + 12 * b.size + a.size * (30 + len(b) / 50)
    if index_cost < direct_cost and b.size < 2**31:
        first_leaf = np.zeros(trees.count, np.int32)
        index = LeafIndex(np.ascontiguousarray(b.T), first_leaf, model.counted_leaves)
        cost = index.row_cost + 2 * len(b)
        map_slices(lambda part: index.share_all(a[part], out[part]), len(a), cost)
        return out
    if model.real_class is not None:
        a = np.where(model.counted_leaves[a], a, np.int32(-1))
    map_slices(lambda part: shared_leaves(a[part], b, out[part]), len(a), b.size / 4 + 1)
    return out


def unsupervised(model: Model, real_class: Label) -> Model:
    """The model, with rows meeting only in the leaves that vote for `real_class`."""
    classes = model.schema.targets[0].classes
    if real_class not in classes:
        raise InputError(f"real_class must be one of the model's classes, {list(classes[:10])}")
    # Outlier percentiles were worked out under the old rule.
    if model.reference and model.real_class != classes.index(real_class):
        model = replace(model, reference=None)
    return replace(model, real_class=classes.index(real_class))
