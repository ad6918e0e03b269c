"""The walk's nodes."""

from dataclasses import dataclass

import numpy as np

from weald.engine.layout.offsets import int32
from weald.engine.layout.ranks import SplitTests, rank_cells
from weald.kernels.walk import FIELDS, OPERAND, Nodes, ValueNodes
from weald.model import Trees
from weald.model.arrays import Floats, Integers

NO_VALUE_NODES = ValueNodes(np.empty((0, 2)), *np.empty((2, 0), np.int32))


@dataclass(frozen=True)
class Places:
    """Which of the walk's nodes each thing is."""

    root: Integers
    split: Integers
    left_child: Integers
    leaf: Integers


def place_nodes(trees: Trees) -> Places:
    topology = trees.topology
    # Each tree begins with a pair that holds its root; then comes a pair for each split's children.
    left_child = 2 * (np.arange(trees.splits) + topology.tree + 1)
    root = 2 * topology.leaf_start[:-1].astype(np.int64)
    node = np.empty(trees.splits + trees.leaves, np.int64)  # ~leaf indexes it from the end
    node[topology.root] = root
    node[trees.children] = left_child[:, None] + np.arange(2)
    return Places(root, node[: trees.splits], left_child, node[trees.splits :][::-1])


def rank_nodes(trees: Trees, tests: SplitTests, places: Places, traffic: Floats) -> Nodes:
    splits = np.column_stack(
        [rank_cells(trees, tests), tests.test, places.left_child - places.split]
    )
    narrow = max(splits.max(initial=0), np.diff(trees.topology.leaf_start).max()) < 2**16
    fields = np.zeros((2 * trees.leaves, FIELDS), np.uint16 if narrow else np.uint32)
    fields[places.split] = splits
    fields[places.leaf, OPERAND] = _leaf_numbers(trees)
    bits = np.concatenate([np.empty(0, np.bool_), *(sets.T.ravel() for sets in tests.sets)])
    return Nodes(
        fields=fields,
        root=int32(FIELDS * places.root),
        category_bits=np.packbits(bits, bitorder="little"),
        first_category_cell=1 + 2 * tests.ranking.numeric if tests.sets else 0,
        usual_depth=int(np.ceil(traffic.sum() / trees.count - 1e-9)),
    )


def nodes_with_values(trees: Trees, places: Places) -> ValueNodes:
    words, leaf = np.zeros((2 * trees.leaves, 2)), np.zeros(2 * trees.leaves, np.int32)
    threshold, (_, _, feature, child) = words[:, 0], words.view(np.int32).T
    threshold[places.split], threshold[places.leaf] = trees.threshold, np.inf
    feature[places.split] = trees.feature
    child[places.split] = 2 * places.left_child + trees.missing_right
    child[places.leaf] = 2 * places.leaf
    leaf[places.leaf] = _leaf_numbers(trees)
    return ValueNodes(words, int32(2 * places.root), leaf)


def _leaf_numbers(trees: Trees) -> Integers:
    """Each leaf's number within its tree."""
    start = trees.topology.leaf_start
    return np.arange(trees.leaves) - np.repeat(start[:-1], np.diff(start))
