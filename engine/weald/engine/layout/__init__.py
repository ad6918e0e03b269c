"""Derives the kernels' arrays from a model. None of this is stored, so it can change freely."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from weald.engine.layout.costs import Costs, estimate
from weald.engine.layout.crowns import crown_splits, crowns_of, distinct_questions
from weald.engine.layout.lineup import NO_LINEUP, line_up
from weald.engine.layout.nodes import NO_VALUE_NODES, nodes_with_values, place_nodes, rank_nodes
from weald.engine.layout.offsets import int32, starts
from weald.engine.layout.ranks import distinct_tests
from weald.kernels.abreast import Lineup
from weald.kernels.leaves import Leaves
from weald.kernels.rank import Ranking
from weald.kernels.sweep import Crowns, Questions
from weald.kernels.walk import Nodes, ValueNodes
from weald.model import Model, Trees
from weald.model.arrays import Floats

_CACHE_BYTES = 1 << 20


@dataclass(frozen=True)
class Layout:
    ranking: Ranking
    nodes: Nodes
    value_nodes: ValueNodes
    lineup: Lineup
    leaves: Leaves
    questions: Questions
    crowns: Crowns
    costs: Costs


def lay_out(model: Model) -> Layout:
    trees = model.trees
    tests = distinct_tests(model)
    traffic = _traffic(trees)
    crown = crown_splits(trees, traffic)
    questions, question = distinct_questions(trees, tests, crown)
    lineup = line_up(trees, tests)
    costs = estimate(trees, tests.ranking, questions, lineup, traffic, crown)
    places = place_nodes(trees)
    nodes = rank_nodes(trees, tests, places, traffic)
    value_nodes = nodes_with_values(trees, places) if costs.method == "values" else NO_VALUE_NODES
    lineup = lineup if costs.method == "abreast" else NO_LINEUP
    order = np.argsort(trees.tree_output, kind="stable")
    output_start = starts(
        np.bincount(trees.tree_output // trees.width, minlength=trees.outputs // trees.width)
    )
    leaves = Leaves(
        *_value_slots(trees.leaf_value),
        trees.topology.leaf_start,
        int32(order),
        output_start,
        trees.divisor,
        trees.base,
    )
    crowns = crowns_of(trees, crown, question, places.left_child)
    return Layout(tests.ranking, nodes, value_nodes, lineup, leaves, questions, crowns, costs)


def _value_slots(values: Floats) -> tuple[Floats, NDArray[np.uint16]]:
    """The distinct rows of `values` and which one each row is, if that saves much memory."""
    if values.nbytes > _CACHE_BYTES:
        keys = np.einsum("ij,j", values, np.random.default_rng(0).random(values.shape[1]))
        distinct = np.unique(keys)
        if len(distinct) <= min(2**16, len(values) // 8):
            slot = np.searchsorted(distinct, keys).astype(np.uint16)
            example = np.empty(len(distinct), np.int64)
            example[slot] = np.arange(len(slot))
            table = values[example]
            if np.array_equal(table.take(slot, axis=0), values):  # two rows might share a key
                return table, slot
    return values, np.empty(0, np.uint16)


def _traffic(trees: Trees) -> Floats:
    """The share of its tree's rows that pass each split. It guides speed only."""
    topology = trees.topology
    weight = trees.leaf_cover
    if weight is None or not weight.any():
        weight = np.ones(trees.leaves)
    cover = topology.subtree_sums(weight / weight.max() + 1e-300)
    return cover / cover[topology.root[topology.tree]]
