"""SHAP values with rows in the vector lanes. The method is in `quadrature`."""

from typing import NamedTuple

import numpy as np

from weald.kernels.jit import inline, kernel
from weald.kernels.paths import Paths, goes_right
from weald.kernels.quadrature import POINTS, factors, rule_for
from weald.kernels.simd import (
    LINE,
    WIDE_BYTES,
    Pointer,
    aligned,
    exceeds,
    keep_alive,
    load_wide,
    pointer,
    splat_wide,
    store,
)
from weald.model.arrays import Floats

LANES = WIDE_BYTES // 8


class _Frame(NamedTuple):
    """Where things are in the memory that a split has while its subtree is visited.

    Each row's pull comes first, then whether it has followed the left edge, and the right one.
    """

    rows: int
    known: int  # (points,) t / u
    weight: int  # (points,) weight · c / u²
    reach: int  # (points, rows)
    left: int  # (points, rows) the child's value
    right: int
    size: int


@kernel
def shap_of_block(
    paths: Paths, rules: Floats, first_column: int, rows: Floats, out: Floats
) -> None:
    """Add to `out` (outputs, features, rows), for `rows` (features, a multiple of LANES)."""
    count, most_points = rows.shape[1], rules.shape[2]
    reach, area = 3 * count + 2 * most_points, most_points * count
    at = _Frame(
        count,
        3 * count,
        3 * count + most_points,
        reach,
        reach + area,
        reach + 2 * area,
        reach + 3 * area,
    )
    # Frame 0 stands above the root. Its ones are the root's reach, and the "followed" of a feature
    # that has not been asked before.
    frames = np.ones((paths.most_depth + 1) * at.size + LINE)
    stack = np.zeros(2 * (paths.most_depth + 1) + 2 * paths.most_splits + 1, np.int64)
    for tree in range(len(paths.tree_output)):
        if paths.tree_start[tree] < paths.tree_start[tree + 1]:
            for column in range(first_column, paths.leaf_value.shape[1]):
                totals = pointer(out, (paths.tree_output[tree] + column) * rows.size)
                _visit(
                    paths,
                    rules,
                    tree,
                    column,
                    pointer(rows, 0),
                    at,
                    aligned(frames),
                    pointer(stack, 0),
                    totals,
                )
    keep_alive((frames, stack))


@inline
def _visit(
    paths: Paths,
    rules: Floats,
    tree: int,
    column: int,
    rows: Pointer,
    at: _Frame,
    frames: Pointer,
    stack: Pointer,
    totals: Pointer,
) -> None:
    """Go through one tree depth first."""
    splits, next_side = stack, pointer(stack, paths.most_depth + 1)
    followed_at = pointer(next_side, paths.most_depth + 1)  # for each edge, a place in `frames`
    children, right_share = pointer(paths.children, 0), pointer(paths.right_share, 0)
    start, width = paths.tree_start[tree], paths.leaf_value.shape[1]
    points, places, weights = rule_for(paths, rules, tree)
    depth, splits[1], next_side[1] = 1, start, 0
    while depth:
        split, side = splits[depth], next_side[depth]
        frame, parent = pointer(frames, depth * at.size), pointer(frames, (depth - 1) * at.size)
        is_right, feature = next_side[depth - 1] == 2, pointer(paths.feature, 0)[split]
        if side == 0:
            left_edge = 1 + 2 * (split - start)
            followed_at[left_edge] = depth * at.size + at.rows
            followed_at[left_edge + 1] = depth * at.size + 2 * at.rows
            followed = pointer(frames, followed_at[pointer(paths.earlier, 0)[split]])
            _decide(paths, split, pointer(rows, feature * at.rows), followed, at.rows, frame)
            for point in range(0, points, POINTS):
                known, weight = factors(
                    places, weights, point, pointer(paths.share_before, 0)[split]
                )
                store(frame, at.known + point, known)
                store(frame, at.weight + point, weight)
            if depth > 1:
                above = right_share[splits[depth - 1]]
                if children[2 * split] & children[2 * split + 1] < 0:
                    left = pointer(paths.leaf_value, ~children[2 * split] * width + column)
                    ends = left[0], left[width], right_share[split]
                    total = pointer(totals, feature * at.rows)
                    _both_ways(parent, above, is_right, at, points, frame, ends, total)
                    depth -= 1
                    continue
                _descend(parent, above, is_right, at, points, frame)

        while side < 2 and children[2 * split + side] < 0:
            value = pointer(paths.leaf_value, column)[~children[2 * split + side] * width]
            store(frame, at.right if side else at.left, splat_wide(value))
            side += 1
        if side < 2:
            next_side[depth] = side + 1
            depth += 1
            splits[depth], next_side[depth] = children[2 * split + side], 0
        else:
            value = pointer(parent, at.right if is_right else at.left)
            total = pointer(totals, feature * at.rows)
            _ascend(
                frame, pointer(children, 2 * split), right_share[split], at, points, value, total
            )
            depth -= 1


@inline
def _decide(
    paths: Paths, split: int, values: Pointer, followed: Pointer, rows: int, frame: Pointer
) -> None:
    on_category = paths.is_category[paths.feature[split]]
    for row in range(rows if on_category else 0):
        frame[row] = goes_right(paths, split, values[row])
    threshold, if_missing = paths.threshold[split], np.float64(paths.missing_right[split])
    share = paths.right_share[split]
    for row in range(0, rows, LANES):
        either = load_wide(followed, row)
        if on_category:
            right = either * load_wide(frame, row)
        else:
            right = either * exceeds(load_wide(values, row), threshold, if_missing)
        store(frame, row, right - either * share)
        store(frame, rows + row, either - right)
        store(frame, 2 * rows + row, right)


@inline
def _descend(
    parent: Pointer, right_share: float, is_right: bool, at: _Frame, points: int, frame: Pointer
) -> None:
    sign = 2.0 * is_right - 1.0
    share = 1.0 - is_right + sign * right_share
    for row in range(0, at.rows, LANES):
        pull = load_wide(parent, row) * sign
        for point in range(points):
            cell = at.reach + point * at.rows + row
            store(frame, cell, load_wide(parent, cell) * (pull * parent[at.known + point] + share))


@inline
def _ascend(
    frame: Pointer,
    children: Pointer,
    right_share: float,
    at: _Frame,
    points: int,
    value: Pointer,
    total: Pointer,
) -> None:
    # A leaf's value is the same for every point and row, so it is read with a step of 0.
    left_step, right_step = int(children[0] >= 0), int(children[1] >= 0)
    for row in range(0, at.rows, LANES):
        pull, credit = load_wide(frame, row), splat_wide(0.0)
        for point in range(points):
            cell = point * at.rows + row
            left = load_wide(frame, at.left + cell * left_step)
            gap = load_wide(frame, at.right + cell * right_step) - left
            store(value, cell, left + (pull * frame[at.known + point] + right_share) * gap)
            credit += load_wide(frame, at.reach + cell) * gap * frame[at.weight + point]
        store(total, row, load_wide(total, row) + pull * credit)


@inline
def _both_ways(
    parent: Pointer,
    parent_share: float,
    is_right: bool,
    at: _Frame,
    points: int,
    frame: Pointer,
    ends: tuple[float, float, float],
    total: Pointer,
) -> None:
    """`_descend` and `_ascend` in one pass, for the many splits whose children are both leaves.

    `ends` are the two leaves' values and the right one's share.
    """
    left, right, right_share = ends
    gap, sign = right - left, 2.0 * is_right - 1.0
    share, mean = 1.0 - is_right + sign * parent_share, left + right_share * gap
    value = pointer(parent, at.right if is_right else at.left)
    for row in range(0, at.rows, LANES):
        parent_pull, pull = load_wide(parent, row) * sign, load_wide(frame, row) * gap
        credit = splat_wide(0.0)
        for point in range(points):
            cell = point * at.rows + row
            chance = parent_pull * parent[at.known + point] + share
            credit += load_wide(parent, at.reach + cell) * chance * frame[at.weight + point]
            store(value, cell, pull * frame[at.known + point] + mean)
        store(total, row, load_wide(total, row) + pull * credit)
