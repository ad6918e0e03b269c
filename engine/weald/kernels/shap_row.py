"""SHAP values and interactions with points in the vector lanes. The method is in `quadrature`."""

import numpy as np

from weald.kernels.jit import inline, kernel
from weald.kernels.paths import Paths, goes_right, share_after
from weald.kernels.quadrature import POINTS, factors, rule_for
from weald.kernels.simd import (
    Pointer,
    Vector,
    choose,
    keep_alive,
    load,
    pointer,
    splat,
    store,
    sum_lanes,
)
from weald.model.arrays import Floats

# x86 has no conditional move for floats, so LLVM would turn a choice of two into a branch.
_AS_FLOAT = np.array([0.0, 1.0])


@kernel
def shap_of_row(
    paths: Paths, rules: Floats, first_column: int, row: Floats, out: Floats, pairs: Floats
) -> None:
    """Add to `out` (outputs, features), and to `pairs` (outputs, features, features) unless empty.

    An interaction comes as pairs[i, j] + pairs[j, i], and the diagonal means nothing.
    """
    most, width, features = paths.most_splits, paths.leaf_value.shape[1], len(row)
    memory = np.empty((8 * most + 2) * POINTS + 3 * most + 1)
    # A tree's splits and then its leaves each have a cell: reach going down, and value coming up.
    cells, to_right = pointer(memory, 0), pointer(memory, (2 * most + 1) * POINTS)
    stakes = pointer(to_right, most * POINTS)
    credits = pointer(stakes, most * POINTS)
    pulls = pointer(credits, most * POINTS)
    followed = pointer(pulls, most)
    scratch = pointer(followed, 2 * most + 1)
    numbers, sums = np.empty(3 * most, np.int64), np.zeros(out.size * POINTS)
    child_cells, path_features = pointer(numbers, 0), pointer(numbers, 2 * most)

    for tree in range(len(paths.tree_output)):
        start = np.int64(paths.tree_start[tree])
        splits = paths.tree_start[tree + 1] - start
        feature, right_share = pointer(paths.feature, start), pointer(paths.right_share, start)
        _decide(paths, tree, pointer(row, 0), pulls, followed, child_cells)
        points, places, weights = rule_for(paths, rules, tree)
        for point in range(0, points, POINTS):
            store(cells, 0, splat(1.0))
            for split in range(splits):
                known, weight = factors(
                    places, weights, point, pointer(paths.share_before, start)[split]
                )
                reach, chance = (
                    load(cells, split * POINTS),
                    known * pulls[split] + right_share[split],
                )
                store(stakes, split * POINTS, reach * (weight * pulls[split]))
                store(to_right, split * POINTS, chance)
                store(cells, child_cells[2 * split], reach - reach * chance)
                store(cells, child_cells[2 * split + 1], reach * chance)

            for column in range(first_column, width):
                output = paths.tree_output[tree] + column
                leaf_value = pointer(paths.leaf_value, (start + tree) * width + column)
                for leaf in range(splits + 1):
                    store(cells, (splits + leaf) * POINTS, splat(leaf_value[leaf * width]))
                total = pointer(sums, output * features * POINTS)
                for split in range(splits - 1, -1, -1):
                    left = load(cells, child_cells[2 * split])
                    gap = load(cells, child_cells[2 * split + 1]) - left
                    store(cells, split * POINTS, left + load(to_right, split * POINTS) * gap)
                    credit, at = load(stakes, split * POINTS) * gap, feature[split] * POINTS
                    store(credits, split * POINTS, credit)
                    store(total, at, load(total, at) + credit)
                if pairs.size:
                    table = pointer(pairs, output * features * features)
                    t = load(places, point)
                    _add_pairs(
                        paths, tree, t, pulls, followed, credits, scratch, path_features, table
                    )

    for cell in range(out.size):
        pointer(out, 0)[cell] += sum_lanes(load(pointer(sums, 0), cell * POINTS))
    keep_alive((memory, numbers, sums))


@inline
def _decide(
    paths: Paths, tree: int, row: Pointer, pulls: Pointer, followed: Pointer, child_cells: Pointer
) -> None:
    """Work out each split's pull, whether each edge is followed, and the children's cells."""
    start = np.int64(paths.tree_start[tree])
    splits = paths.tree_start[tree + 1] - start
    feature, earlier = pointer(paths.feature, start), pointer(paths.earlier, start)
    right_share, children = pointer(paths.right_share, start), pointer(paths.children, 2 * start)
    followed[0] = 1.0
    for split in range(splits):
        either = followed[earlier[split]]
        right = either * _AS_FLOAT[int(goes_right(paths, start + split, row[feature[split]]))]
        pulls[split] = right - either * right_share[split]
        followed[2 * split + 1], followed[2 * split + 2] = either - right, right
    for edge in range(2 * splits):
        child = np.int64(children[edge])
        child_cells[edge] = POINTS * choose(
            child >= 0, child - start, splits + ~child - start - tree
        )


@inline
def _add_pairs(
    paths: Paths,
    tree: int,
    t: Vector,
    pulls: Pointer,
    followed: Pointer,
    credits: Pointer,
    scratch: Pointer,
    path_features: Pointer,
    table: Pointer,
) -> None:
    """Multiply each split's credit by each edge's change, above it, in g = (followed - c) / u."""
    start, features = np.int64(paths.tree_start[tree]), len(paths.is_category)
    splits = paths.tree_start[tree + 1] - start
    feature, earlier = pointer(paths.feature, start), pointer(paths.earlier, start)
    above, depths = pointer(paths.above, start), pointer(paths.depth, start)
    g_of_edge, changes = scratch, pointer(scratch, (2 * splits + 1) * POINTS)
    one = splat(1.0)
    g_if_left = one / (t - one)
    store(g_of_edge, 0, splat(0.0))
    for split in range(1, splits):
        edge, depth = above[split], depths[split]
        parent, share = (edge - 1) >> 1, share_after(paths, start, edge)
        g_if_followed = (one - share) / (t + (one - t) * share)
        g = g_if_followed * followed[edge] + g_if_left * (1.0 - followed[edge])
        store(g_of_edge, edge * POINTS, g)
        store(changes, (depth - 1) * POINTS, g - load(g_of_edge, earlier[parent] * POINTS))
        path_features[depth - 1] = feature[parent]
        if pulls[split]:
            credit, line = load(credits, split * POINTS), pointer(table, feature[split] * features)
            for level in range(depth):
                line[path_features[level]] += sum_lanes(credit * load(changes, level * POINTS))
