"""Small trees whose leaves are cells of the joint distribution."""

import heapq
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count

import numpy as np

from weald.analysis.drift.bins import Binning
from weald.model import Model, Trees
from weald.model.arrays import Floats, Integers
from weald.model.profile import SLOTS, UNSEEN, VALUE_BINS
from weald.model.reference import MIN_GROUP

_CUT_TREES = 16
_SPLIT_ROWS = 200  # below this a node's split says more about the training rows than the population
_CELL_ROWS = 2 * MIN_GROUP
_GRIDS = 24
_PARTNERS = 256
_GROUPS = 4


@dataclass(frozen=True)
class _Question:
    feature: int
    threshold: float = 0.0
    missing_right: bool = True
    right_categories: bytes | None = None


@dataclass
class Node:
    """A cell, until it is given a question and two children."""

    question: _Question | None = None
    children: Sequence["Node"] = ()


def cut_trees(model: Model, binning: Binning, leaf_rows: Integers) -> list[Node]:
    """The tops of some of the model's trees. `leaf_rows` is the reference rows in each leaf."""
    if model.real_class is not None:
        # Its splits were chosen for how many of these very rows they part, so all would look moved.
        return [Node()]
    # Early boosted trees hold most of the prediction, and later ones look at other features.
    wanted = min(_CUT_TREES, model.trees.count)
    spread = np.geomspace(1, model.trees.count, wanted).round().astype(int) - 1
    rows_before = np.concatenate([[0], np.cumsum(leaf_rows)])
    return [
        _cut(model, binning, tree, rows_before) for tree in np.maximum(spread, np.arange(wanted))
    ]


def _cut(model: Model, binning: Binning, tree: int, rows_before: Integers) -> Node:
    trees, topology = model.trees, model.trees.topology

    def sides(split: int) -> tuple[int, int]:
        ends = topology.first_leaf[split], topology.middle_leaf[split], topology.end_leaf[split]
        left, right = np.diff(rows_before[list(ends)])
        return left, right

    def offer(node: Node, split: int) -> None:
        # A split that parts off a few rows is passed over: they follow the others.
        while split >= 0 and min(sides(split)) < _CELL_ROWS:
            split = trees.children[split, np.argmax(sides(split))]
        if split >= 0 and sum(sides(split)) >= _SPLIT_ROWS:
            heapq.heappush(largest, (-sum(sides(split)), split, node))

    root = Node()
    largest: list[tuple[int, int, Node]] = []
    offer(root, topology.root[tree])
    for _ in range(SLOTS - 1):
        if largest:
            _, split, node = heapq.heappop(largest)
            node.question, node.children = _asked_at(model, binning, split), (Node(), Node())
            for child, below in zip(node.children, trees.children[split], strict=True):
                offer(child, below)
    return root


def _asked_at(model: Model, binning: Binning, split: int) -> _Question:
    trees = model.trees
    feature, threshold, categories = int(trees.feature[split]), trees.threshold[split], None
    if model.is_category[feature]:
        size = model.schema.features[feature].set_bytes
        packed = trees.category_sets[int(threshold) : int(threshold) + size]
        right, bins = np.unpackbits(packed, bitorder="little"), binning.category_bins(feature)
        right[np.flatnonzero(bins == UNSEEN)] = right[len(bins)]  # as the bins have it
        categories = np.packbits(right, bitorder="little").tobytes()
    return _Question(feature, threshold, trees.missing_right[split], categories)


def grids(model: Model, binning: Binning, values: Floats, reliance: Floats) -> list[Node]:
    """For each feature that the model leans on most, a grid on it and its closest relative.

    Additive trees never ask about two features at once, and would not see such a pair come apart.
    """
    counts = np.zeros((len(reliance), SLOTS), np.int64)
    binning.count(values, counts)
    ranked = np.argsort(-reliance, kind="stable").tolist()
    usable = [index for index in ranked if model.schema.features[index].kind != "ignored"]
    ladders = [
        _category_ladder(index, binning, counts[index])
        if model.is_category[index]
        else _number_ladder(index, binning.bins.edges[index], counts[index])
        for index in usable[:_PARTNERS]
    ]
    ladders = [ladder for ladder in ladders if ladder]
    if len(ladders) < 2:
        return []
    pairs = _related_pairs(np.stack([_rungs(ladder, values) for ladder in ladders]))
    return [_grid(ladders[first], ladders[second]) for first, second in sorted(set(pairs))]


def _number_ladder(feature: int, edges: np.ndarray, counts: Integers) -> list[_Question]:
    """Questions that part a feature into groups. A row stops at the first that sends it left."""
    below = np.cumsum(counts[: VALUE_BINS - 1]) / counts.sum()
    cuts = np.flatnonzero((below > 0.02) & (below < 0.98) & (edges < np.inf))
    if not len(cuts):
        return []
    quartiles = np.arange(1, _GROUPS)[:, None] / _GROUPS
    chosen = edges[np.unique(cuts[np.abs(below[cuts] - quartiles).argmin(axis=1)])]
    # Halfway to the next float32, to part float64 values as their bins do.
    halfway = (chosen.astype(np.float64) + np.nextafter(chosen, np.float32(np.inf))) / 2
    return [_Question(feature, threshold) for threshold in halfway.tolist()]


def _category_ladder(feature: int, binning: Binning, counts: Integers) -> list[_Question]:
    share = counts[:VALUE_BINS] / counts.sum()
    group = ((np.cumsum(share) - share / 2) * _GROUPS).astype(np.int64)
    of_code = np.append(group, _GROUPS)[np.append(binning.category_bins(feature), UNSEEN)]
    return [
        _Question(feature, 0.0, True, np.packbits(of_code != rung, bitorder="little").tobytes())
        for rung in range(_GROUPS - 1)
        if 0.02 < share[group == rung].sum() < 0.98
    ]


def _rungs(ladder: list[_Question], values: Floats) -> np.ndarray:
    """(_GROUPS, rows): a flag for the group that each row is in."""
    column = values[:, ladder[0].feature]
    present = ~np.isnan(column)
    rung = np.full(len(column), len(ladder))
    for number, question in reversed(list(enumerate(ladder))):
        if question.right_categories is None:
            left = column[present] <= question.threshold
        else:
            packed = np.frombuffer(question.right_categories, np.uint8)
            left = np.unpackbits(packed, bitorder="little")[column[present].astype(np.int64)] == 0
        rung[np.flatnonzero(present)[left]] = number
    flags: np.ndarray = rung == np.arange(_GROUPS)[:, None]
    return flags


def _related_pairs(flags: np.ndarray) -> Iterator[tuple[int, int]]:
    """From flags (features, groups, rows), each leading feature and the one most related to it."""
    features, _, rows = flags.shape
    flat = flags.reshape(-1, rows).astype(np.float32)
    totals = flat.sum(axis=1, dtype=np.float64)
    lead = _GROUPS * min(_GRIDS, features)
    expected = np.outer(totals[:lead], totals) / rows
    terms = (flat[:lead] @ flat.T - expected) ** 2 / np.maximum(expected, 5)
    chi_square = terms.reshape(-1, _GROUPS, features, _GROUPS).sum(axis=(1, 3))
    np.fill_diagonal(chi_square, 0)
    for first, second in enumerate(chi_square.argmax(axis=1).tolist()):
        # A relation that is only the luck of the reference would be missed in every window.
        if chi_square[first, second] > max(60, 0.02 * rows):
            yield min(first, second), max(first, second)


def _grid(outer: list[_Question], inner: list[_Question]) -> Node:
    if outer:
        return Node(outer[0], (_grid([], inner), _grid(outer[1:], inner)))
    return Node(inner[0], (Node(), _grid([], inner[1:]))) if inner else Node()


def to_trees(roots: list[Node], width: int) -> Trees:
    """Flat arrays, with `width` zeros in each cell."""
    questions: list[_Question] = []
    children: list[list[int]] = []
    leaves = count()

    def place(node: Node) -> int:
        if node.question is None:
            return ~next(leaves)
        split = len(questions)
        questions.append(node.question)
        children.append([])
        children[split] += map(place, node.children)
        return split

    tree_start = [0]
    for root in roots:
        place(root)
        tree_start.append(len(questions))

    sets, threshold = bytearray(), []
    for question in questions:
        threshold.append(question.threshold if question.right_categories is None else len(sets))
        sets += question.right_categories or b""
    cells = next(leaves)
    return Trees(
        tree_start=np.array(tree_start, np.int32),
        tree_output=np.zeros(len(roots), np.int32),
        feature=np.array([question.feature for question in questions], np.int32),
        threshold=np.array(threshold, np.float64),
        missing_right=np.array([question.missing_right for question in questions], np.bool_),
        children=np.array(children, np.int32).reshape(-1, 2),
        category_sets=np.array(sets, np.uint8),
        leaf_value=np.zeros((cells, width)),
        leaf_id=np.arange(cells, dtype=np.int32),
        base=np.zeros(width),
        divisor=np.ones(width),
        ensemble="boosted",
    )
