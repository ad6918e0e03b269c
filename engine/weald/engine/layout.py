"""Derives the kernels' arrays from a model. None of this is stored, so it can change freely."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from weald.engine.costs import Costs, estimate
from weald.errors import LimitError
from weald.kernels.rank import Ranking
from weald.kernels.sweep import CROWN, MASK, Crowns, Questions
from weald.kernels.traverse import Leaves
from weald.kernels.walk import FIELDS, OPERAND, Nodes
from weald.model import Model, Trees
from weald.model.arrays import Flags, Floats, Indices, Integers

_CACHE_BYTES = 1 << 20


@dataclass(frozen=True)
class Layout:
    ranking: Ranking
    nodes: Nodes
    leaves: Leaves
    questions: Questions
    crowns: Crowns
    costs: Costs


@dataclass(frozen=True)
class _Tests:
    """What each split asks, in terms of ranks."""

    ranking: Ranking
    used: Integers  # (splits,) the feature's place in the ranking
    test: Integers  # (splits,) which of the feature's thresholds, or of its `sets`
    sets: list[Flags]  # for each categorical feature, (sets, ranks): the ranks that go right


def lay_out(model: Model) -> Layout:
    trees = model.trees
    tests = _distinct_tests(model)
    traffic = _traffic(trees)
    crown = _crown_splits(trees, traffic)
    questions, question = _questions(trees, tests, crown)
    costs = estimate(trees, tests.ranking, questions, traffic, crown)
    nodes, left_child = _nodes(trees, tests, traffic, costs.on_values)
    order = np.argsort(trees.tree_output, kind="stable")
    output_start = _starts(
        np.bincount(trees.tree_output // trees.width, minlength=trees.outputs // trees.width)
    )
    leaves = Leaves(
        *_value_slots(trees.leaf_value),
        trees.topology.leaf_start,
        _int32(order),
        output_start,
        trees.divisor,
        trees.base,
    )
    crowns = _crowns(trees, crown, question, left_child)
    return Layout(tests.ranking, nodes, leaves, questions, crowns, costs)


def _distinct_tests(model: Model) -> _Tests:
    trees = model.trees
    counts = np.bincount(trees.feature, minlength=len(model.is_category))
    numeric = np.flatnonzero((counts > 0) & ~model.is_category)
    features = np.concatenate([numeric, np.flatnonzero((counts > 0) & model.is_category)])
    # NumPy sorts narrow integers in linear time.
    narrow = trees.feature.astype(np.min_scalar_type(len(counts)))
    by_feature, start = np.argsort(narrow, kind="stable"), _starts(counts)

    used, test = np.empty((2, trees.splits), np.int64)
    entries: list[Floats] = []
    first_bit = 0
    sets: list[Flags] = []
    for place, index in enumerate(features):
        splits = by_feature[start[index] : start[index + 1]]
        used[splits] = place
        if place < len(numeric):
            distinct, test[splits] = np.unique(trees.threshold[splits], return_inverse=True)
            entries.append(np.append(distinct, np.inf))
            continue
        feature = model.schema.features[index]
        keys: Integers = 2 * trees.threshold[splits].astype(np.int64) + trees.missing_right[splits]
        asked, test[splits] = np.unique(keys, return_inverse=True)
        packed = trees.category_sets[asked[:, None] // 2 + np.arange(feature.set_bytes)]
        bits = np.unpackbits(packed, axis=1, count=len(feature.categories) + 1, bitorder="little")
        sets.append(np.column_stack([bits.view(np.bool_), asked % 2 == 1]))
        entries.append(first_bit + len(asked) * np.arange(sets[-1].shape[1], dtype=np.float64))
        first_bit += sets[-1].size
    if max(first_bit, 2 * FIELDS * trees.leaves) >= 2**31:
        raise LimitError("a forest may have 350 million leaves and 250 MB of category sets")

    ranking = Ranking(
        feature=_int32(features),
        start=_starts([len(values) for values in entries]),
        entries=np.concatenate([np.empty(0), *entries]),
        numeric=len(numeric),
        cells=1 + 2 * len(features),
    )
    return _Tests(ranking, used, test, sets)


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


def _crown_splits(trees: Trees, traffic: Floats) -> Integers:
    """The splits that are swept, by tree and then by depth."""
    in_crown = np.ones(trees.splits, np.bool_)
    for tree in np.flatnonzero(np.diff(trees.tree_start) > CROWN):
        start, end = trees.tree_start[tree : tree + 2]
        own = traffic[start:end]
        busy = np.flatnonzero(own >= np.partition(own, -CROWN)[-CROWN])
        in_crown[start:end] = False
        # No split has more traffic than its parent, and the stable sort keeps the parent first.
        in_crown[start + busy[np.argsort(-own[busy], kind="stable")[:CROWN]]] = True
    crown = np.flatnonzero(in_crown)
    return crown[np.lexsort((trees.topology.depth[crown], trees.topology.tree[crown]))]


def _nodes(trees: Trees, tests: _Tests, traffic: Floats, on_values: bool) -> tuple[Nodes, Integers]:
    """The walk's nodes, and which of them is each split's left child."""
    topology, ranking = trees.topology, tests.ranking
    # Each tree begins with a pair that holds its root; then comes a pair for each split's children.
    left_child = 2 * (np.arange(trees.splits) + topology.tree + 1)
    root = 2 * topology.leaf_start[:-1]
    node = np.empty(trees.splits + trees.leaves, np.int64)  # ~leaf indexes it from the end
    node[topology.root] = root
    node[trees.children] = left_child[:, None] + np.arange(2)
    split_node, leaf_node = node[: trees.splits], node[trees.splits :][::-1]

    cell = 1 + 2 * tests.used + (trees.missing_right & (tests.used < ranking.numeric))
    splits = np.column_stack([cell, tests.test, left_child - split_node])
    sizes = np.diff(topology.leaf_start)
    narrow = max(splits.max(initial=0), sizes.max()) < 2**16
    fields = np.zeros((2 * trees.leaves, FIELDS), np.uint16 if narrow else np.uint32)
    fields[split_node] = splits
    fields[leaf_node, OPERAND] = np.arange(trees.leaves) - np.repeat(
        topology.leaf_start[:-1], sizes
    )

    bits = np.concatenate([np.empty(0, np.bool_), *(sets.T.ravel() for sets in tests.sets)])
    nodes = Nodes(
        fields=fields,
        root=_int32(FIELDS * root),
        category_bits=np.packbits(bits, bitorder="little"),
        first_category_cell=1 + 2 * ranking.numeric if tests.sets else 0,
        usual_depth=int(np.ceil(traffic.sum() / trees.count - 1e-9)),
        lookups=_lookups(ranking) if on_values else np.empty((0, FIELDS), np.int32),
    )
    return nodes, left_child


def _lookups(ranking: Ranking) -> Indices:
    each = np.column_stack([ranking.feature, ranking.start[:-1]]).repeat(2, axis=0)
    at_a_leaf = [0, len(ranking.entries) - 1, 0]
    return _int32(np.vstack([at_a_leaf, np.column_stack([each, np.arange(len(each)) % 2])]))


def _questions(trees: Trees, tests: _Tests, crown: Integers) -> tuple[Questions, Integers]:
    """The crowns' distinct questions, and which mask answers each split of `crown`."""
    ranking = tests.ranking
    used, test = tests.used[crown], tests.test[crown]
    on_number = used < ranking.numeric
    question = np.empty(len(crown), np.int64)
    mark = np.zeros(len(ranking.entries), np.int64)

    first_mask = 1 + ranking.numeric
    keys = 2 * (ranking.start[used] + test) + trees.missing_right[crown]
    distinct, inverse = np.unique(keys[on_number], return_inverse=True)
    question[on_number] = first_mask + inverse
    numeric_start = np.searchsorted(distinct // 2, ranking.start[: ranking.numeric + 1])
    entries = np.arange(ranking.start[ranking.numeric])
    passed = np.searchsorted(distinct // 2, entries)
    own_start = np.repeat(numeric_start[:-1], np.diff(ranking.start[: ranking.numeric + 1]))
    mark[entries] = np.where(passed > own_start, first_mask + passed - 1, 0)

    next_mask = first_mask + len(distinct)
    members, sizes, inverted = [np.empty(0, np.int64)], [np.empty(0, np.int64)], []
    for place, sets in enumerate(tests.sets, ranking.numeric):
        asked, inverse = np.unique(test[used == place], return_inverse=True)
        question[used == place] = sum(map(len, sizes)) + inverse
        invert = sets[asked].mean(axis=1) > 0.5
        smaller_side = sets[asked] ^ invert[:, None]
        needed = np.flatnonzero(smaller_side.any(axis=0))
        mark[ranking.start[place] + needed] = next_mask + np.arange(len(needed))
        next_mask += len(needed)
        members.append(mark[ranking.start[place] + np.nonzero(smaller_side)[1]])
        sizes.append(smaller_side.sum(axis=1))
        inverted.append(invert)
    question[~on_number] += next_mask

    flag = np.concatenate([np.zeros(next_mask, np.bool_), *inverted])
    flag[first_mask : first_mask + len(distinct)] = distinct % 2
    questions = Questions(
        mark=_int32(mark),
        numeric_start=_int32(first_mask + numeric_start),
        flag=flag,
        member_start=_starts(np.concatenate(sizes)),
        members=_int32(np.concatenate(members)),
    )
    return questions, question


def _crowns(trees: Trees, crown: Integers, question: Integers, left_child: Integers) -> Crowns:
    topology = trees.topology
    if question.max(initial=0) * MASK >= 2**31:
        raise LimitError("the forest is too large: it asks over 67 million distinct questions")
    tree = topology.tree[crown]
    # A boundary is named by the leaf on its right, and numbered from its tree's left edge.
    edges = np.union1d(topology.leaf_start, topology.middle_leaf[crown])
    left_edge = np.searchsorted(edges, topology.leaf_start)
    leaves = np.column_stack(
        [side[crown] for side in (topology.first_leaf, topology.middle_leaf, topology.end_leaf)]
    )
    boundaries = np.searchsorted(edges, leaves) - left_edge[tree, None]

    exit_start = _starts(np.where(np.diff(trees.tree_start) > CROWN, CROWN + 1, 0))
    children = trees.children[crown]
    is_exit = ~np.isin(children, crown) & (np.diff(exit_start) > 0)[tree, None]
    target = np.where(
        children < 0,
        ~children - topology.leaf_start[tree, None],
        ~(FIELDS * (left_child[crown, None] + np.arange(2))),
    )
    exits = np.empty(exit_start[-1], np.int32)
    exits[(exit_start[tree, None] + boundaries[:, :2])[is_exit]] = target[is_exit]
    return Crowns(
        start=_starts(np.bincount(tree, minlength=trees.count)),
        question=_int32(question * MASK),
        boundaries=(boundaries * MASK).astype(np.uint16),
        exit_start=exit_start,
        exits=exits,
    )


def _starts(sizes: np.ndarray | list[int]) -> Indices:
    return _int32(np.concatenate([[0], np.cumsum(sizes)]))


def _int32(values: np.ndarray) -> Indices:
    return values.astype(np.int32)
