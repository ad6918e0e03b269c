"""Lists the leaves that a row can reach within its radius, each as a box of cells with a value."""

from typing import NamedTuple

import numpy as np

from weald.kernels.cuts import Cuts
from weald.kernels.jit import inline, subroutine
from weald.kernels.paths import goes_right
from weald.kernels.simd import Pointer, pointer
from weald.model.arrays import Floats, Indices

GRID = 2.0**-12  # multiples of this add up without rounding


class Boxes(NamedTuple):
    """Room for one row's problem. A side is a feature with its first and last cell."""

    low: Indices  # (features,) the first cell still possible
    high: Indices  # (features,)
    home: Indices  # (features,) the cell of the row's own value
    free: Indices  # (features,) those that some leaf's box constrains
    seen: Indices  # (features,)
    forks: Indices  # (room, 5) on the path: feature, low, high, cut, and the node to go on from
    tree_start: Indices  # (trees + 1,) in `leaf`, for the trees that can reach several leaves
    value: Floats  # (room,) falling within each tree
    leaf: Indices  # (room, 2) its first side and the end of them
    side: Indices  # (room, 3)
    cell: Indices  # (edges,) the new number of a cell that ends at a side of some box
    original: Indices  # (edges,) the last of the cells that a new one stands for


@inline
def open_ball(cuts: Cuts, boxes: Boxes, values: Pointer, radius: Pointer) -> None:
    """Find the cells that hold a float x with |x - value| <= radius, as floats compute it."""
    edge = pointer(cuts.edge, 0)
    for f in range(len(boxes.low)):
        first, last, value = cuts.start[f] + 1, cuts.start[f + 1] - 1, values[f]
        boxes.seen[f] = -1
        if last < first or value != value:
            boxes.low[f] = boxes.high[f] = boxes.home[f] = -1
            continue
        home, end = first, last
        while home < end:
            middle = (home + end) >> 1
            home, end = (middle + 1, end) if value > edge[middle] else (home, middle)
        low = high = home
        while low > first and value - edge[low - 1] <= radius[f]:
            low -= 1
        while high < last and edge[high] - value <= radius[f]:
            high += 1
        # A cell starts one float above an edge.
        while high > home and np.nextafter(edge[high - 1], np.inf) - value > radius[f]:
            high -= 1
        boxes.low[f], boxes.high[f], boxes.home[f] = low, high, home


@subroutine
def list_leaves(
    cuts: Cuts,
    boxes: Boxes,
    values: Pointer,
    weight: Floats,
    votes: Floats,
    level: float,
    every_tree: bool,
) -> tuple[int, float, float, float, bool]:
    """A leaf's value is its margins times `weight`, or its tree's vote if that is above `level`.

    Returns the number of trees with a choice of leaves, or -1 if they do not fit; the sum of the
    other trees; the sum of every tree's best; the greatest size that a partial sum can have; and
    whether all the terms lie on the grid.
    """
    width = cuts.leaf_value.shape[1]
    low, high, children = pointer(boxes.low, 0), pointer(boxes.high, 0), pointer(cuts.children, 0)
    features, cut_of = pointer(cuts.feature, 0), pointer(cuts.cut, 0)
    trees = leaves = sides = 0
    fixed, best, size, on_grid = 0.0, 0.0, 0.0, len(votes) == 0
    for tree in range(len(cuts.root)):
        weights, counts = pointer(weight, cuts.tree_output[tree]), every_tree
        for column in range(width):
            counts |= weights[column] != 0
        if not counts:
            continue
        node, depth, first_leaf, first_side = np.int64(cuts.root[tree]), 0, leaves, sides
        largest, least, most = 0.0, np.inf, -np.inf
        while True:
            while node >= 0:
                f, last = features[node], np.int64(cut_of[node])
                if low[f] < 0:
                    node = np.int64(children[2 * node + goes_right(cuts, node, values[f])])  # type: ignore[arg-type]
                    continue
                right, after = low[f] > last, np.int64(children[2 * node + 1])
                if cuts.gap[f, 0] <= high[f] and cuts.gap[f, 1] >= low[f]:
                    (right, last), after = _run_beside_gap(cuts, node, low[f], high[f]), node
                if low[f] <= last < high[f]:
                    fork = pointer(boxes.forks, 5 * depth)
                    fork[0], fork[1], fork[2], fork[3], fork[4] = f, low[f], high[f], last, after
                    high[f], depth = last, depth + 1
                node = np.int64(children[2 * node + right])

            value = magnitude = 0.0
            for column in range(width):
                if weights[column] != 0:
                    term = weights[column] * pointer(cuts.leaf_value, ~node * width)[column]
                    value, magnitude = value + term, magnitude + abs(term)
                    on_grid &= abs(weights[column]) == 1 and term / GRID == np.floor(term / GRID)
            if len(votes):
                value = magnitude = votes[tree] * (value > level)
            largest, least, most = max(largest, magnitude), min(least, value), max(most, value)
            if leaves >= len(boxes.value) or sides + depth > len(boxes.side):
                return -1, 0.0, 0.0, 0.0, False
            boxes.value[leaves], boxes.leaf[leaves, 0] = value, sides
            for step in range(depth):
                f = pointer(boxes.forks, 0)[5 * step]
                if boxes.seen[f] < 0:
                    boxes.seen[f], side = 0, pointer(boxes.side, 3 * sides)
                    side[0], side[1], side[2], sides = f, low[f], high[f], sides + 1
            for index in range(boxes.leaf[leaves, 0], sides):
                boxes.seen[boxes.side[index, 0]] = -1
            boxes.leaf[leaves, 1], leaves = sides, leaves + 1

            while depth and boxes.forks[depth - 1, 3] < 0:
                depth -= 1
                low[boxes.forks[depth, 0]] = boxes.forks[depth, 1]
            if depth == 0:
                break
            fork = pointer(boxes.forks, 5 * (depth - 1))
            low[fork[0]], high[fork[0]], node = fork[3] + 1, fork[2], np.int64(fork[4])
            fork[3] = -1
        size, best = size + largest, best + most
        if leaves == first_leaf + 1 or (least == most and not every_tree):
            fixed, leaves, sides = fixed + most, first_leaf, first_side
        else:
            trees += 1
            boxes.tree_start[trees] = leaves
    return trees, fixed, best, size, on_grid


@inline
def _run_beside_gap(cuts: Cuts, split: np.int64, low: int, high: int) -> tuple[bool, np.int64]:
    """The side that cell `low` takes, and the last of the cells after it that take the same."""
    gap, cut = cuts.gap[cuts.feature[split]], np.int64(cuts.cut[split])
    right, last = _side(cuts, split, np.int64(low)), np.int64(high)
    for edge in (cut, np.int64(gap[0] - 1), np.int64(gap[1])):
        if low <= edge < last and _side(cuts, split, edge + 1) != right:
            last = edge
    return right, last


@inline
def _side(cuts: Cuts, split: np.int64, cell: np.int64) -> bool:
    if cuts.gap[cuts.feature[split], 0] <= cell <= cuts.gap[cuts.feature[split], 1]:
        return bool(cuts.missing_right[split])
    return bool(cell > cuts.cut[split])


@inline
def count_sides(boxes: Boxes, trees: int) -> int:
    return int(boxes.leaf[boxes.tree_start[trees] - 1, 1]) if trees else 0


@subroutine
def compact(boxes: Boxes, trees: int) -> tuple[int, int]:
    """Sort each tree's leaves, and merge the cells that no box parts.

    Returns the numbers of free features and of cells.
    """
    cell, sides = pointer(boxes.cell, 0), count_sides(boxes, trees)
    for f in range(len(boxes.low)):
        for at in range(max(boxes.low[f], 1) - 1, boxes.high[f] + 1):
            cell[at] = 0
    for index in range(sides):
        side = pointer(boxes.side, 3 * index)
        boxes.seen[side[0]] = cell[side[1] - 1] = cell[side[2]] = 1
    free, cells = 0, 1
    for f in range(len(boxes.low)):
        if boxes.seen[f] == 1:
            boxes.free[free], free = f, free + 1
            # The cell before each feature's first is a spare, in the old numbers and the new.
            cell[boxes.high[f]], boxes.original[cells], first = 1, boxes.low[f] - 1, cells + 1
            cells = first
            for at in range(boxes.low[f], boxes.high[f] + 1):
                ends, cell[at], boxes.original[cells] = cell[at], cells, at
                cells += ends
            boxes.low[f], boxes.high[f], boxes.home[f] = first, cells - 1, cell[boxes.home[f]]
    for index in range(sides):
        side = pointer(boxes.side, 3 * index)
        side[1], side[2] = cell[side[1]], cell[side[2]]
    for tree in range(trees):
        _sort(boxes, boxes.tree_start[tree], boxes.tree_start[tree + 1])
    return free, cells


@inline
def _sort(boxes: Boxes, start: int, end: int) -> None:
    """Shell's method, since most trees have only a few leaves in reach."""
    value, leaf, gap = pointer(boxes.value, 0), pointer(boxes.leaf, 0), 1
    while 9 * gap < end - start:
        gap = 3 * gap + 1
    while gap:
        for index in range(start + gap, end):
            held, first, last, at = value[index], leaf[2 * index], leaf[2 * index + 1], index
            while at - gap >= start and value[at - gap] < held:
                value[at] = value[at - gap]
                leaf[2 * at], leaf[2 * at + 1] = leaf[2 * (at - gap)], leaf[2 * (at - gap) + 1]
                at -= gap
            value[at], leaf[2 * at], leaf[2 * at + 1] = held, first, last
        gap //= 3
