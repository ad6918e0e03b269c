"""The sweep's crowns, and the questions that they ask."""

import numpy as np

from weald.engine.layout.offsets import int32, starts
from weald.engine.layout.ranks import SplitTests
from weald.errors import LimitError
from weald.kernels.sweep import CROWN, MASK, Crowns, Questions
from weald.kernels.walk import FIELDS
from weald.model import Trees
from weald.model.arrays import Floats, Integers

_FEW_QUESTIONS = 64  # on one feature: with more, it is quicker to rank its values


def crown_splits(trees: Trees, traffic: Floats) -> Integers:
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


def distinct_questions(
    trees: Trees, tests: SplitTests, crown: Integers
) -> tuple[Questions, Integers]:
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
    unranked = np.zeros(len(ranking.feature), np.bool_)
    if len(crown) == trees.splits:  # or else the walk needs the ranks anyway
        unranked[: ranking.numeric] = np.diff(numeric_start) <= _FEW_QUESTIONS
    questions = Questions(
        mark=int32(mark),
        numeric_start=int32(first_mask + numeric_start),
        unranked=unranked,
        threshold=np.concatenate([np.zeros(first_mask), ranking.entries[distinct // 2]]),
        flag=flag,
        member_start=starts(np.concatenate(sizes)),
        members=int32(np.concatenate(members)),
    )
    return questions, question


def crowns_of(trees: Trees, crown: Integers, question: Integers, left_child: Integers) -> Crowns:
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

    exit_start = starts(np.where(np.diff(trees.tree_start) > CROWN, CROWN + 1, 0))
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
        start=starts(np.bincount(tree, minlength=trees.count)),
        question=int32(question * MASK),
        boundaries=(boundaries * MASK).astype(np.uint16),
        exit_start=exit_start,
        exits=exits,
    )
