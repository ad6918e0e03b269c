"""Exact interventional SHAP values, with 64 background rows to a word.

For a row x and a background row z, some mixture of the two reaches a leaf if no feature on its path
is failed by both. Say that z fails a of the features, and x fails b. Each of the a then gains
value · (a - 1)! b! / (a + b)!, and each of the b loses value · a! (b - 1)! / (a + b)!.

A tree is visited depth first, and only where some background row can still reach. Each of those
keeps a running total of gains, and a feature gets its growth under the split where z fails it.
"""

import numpy as np

from weald.kernels.jit import inline, kernel
from weald.kernels.paths import Paths, goes_right
from weald.kernels.simd import Pointer, choose, keep_alive, lowest_bit, pointer
from weald.model.arrays import Floats

WORD = 64
# A subtree that waits its turn: its root, the background rows that reach it, how many features x
# has failed above, and the feature on which x and all those rows part here, or -1.
NODE, ALIVE, X_FAILED, PARTED = range(4)
SLOTS = 4


@kernel
def shap_against(
    paths: Paths,
    shares: Floats,
    first_column: int,
    rows: Floats,
    background: Floats,
    weights: Floats,
    out: Floats,
) -> None:
    """Add to `out` (rows, outputs, features) a weighted sum over `background` (features, ≤ WORD).

    `weights` is (rows, outputs, background rows). shares[b, a] = (a - 1)! b! / (a + b)!, or 0.
    """
    features, others = background.shape
    width, outputs = paths.leaf_value.shape[1], out.shape[1]
    edges = 2 * paths.most_splits + 1
    words = np.zeros(2 * edges + WORD + (SLOTS + 1) * (paths.most_depth + 2), np.int64)
    z_passes, x_passes = pointer(words, 0), pointer(words, edges)
    scratch, gains = pointer(x_passes, edges), np.zeros(WORD)
    z_passes[0], x_passes[0] = -1 if others == WORD else (1 << others) - 1, 1
    missing = np.zeros(features, np.int64)
    for feature in range(features):
        for other in range(others):
            missing[feature] |= int(np.isnan(background[feature, other])) << other

    for tree in range(len(paths.tree_output)):
        start, end = paths.tree_start[tree], paths.tree_start[tree + 1]
        for split in range(start, end):
            feature = paths.feature[split]
            values = pointer(background, feature * others)
            right = _go_right(paths, split, values, others, missing[feature])
            before, edge = z_passes[paths.earlier[split]], 1 + 2 * (split - start)
            z_passes[edge], z_passes[edge + 1] = before & ~right, before & right
        for row in range(len(rows) if end > start else 0):
            for column in range(first_column, width):
                line = row * outputs + paths.tree_output[tree] + column
                x, weight = pointer(rows, row * features), pointer(weights, line * others)
                gains[:] = 0.0
                total = pointer(out, line * features)
                _visit(
                    paths,
                    shares,
                    start,
                    column,
                    x,
                    weight,
                    z_passes,
                    x_passes,
                    scratch,
                    pointer(gains, 0),
                    total,
                )
    keep_alive((words, gains))


@inline
def _go_right(paths: Paths, split: int, values: Pointer, count: int, missing: int) -> int:
    """A bit for each value. For numbers the loop is plain enough for LLVM to make vectors of."""
    word, threshold = 0, paths.threshold[split]
    if paths.is_category[paths.feature[split]]:
        for other in range(count):
            word |= int(goes_right(paths, split, values[other])) << other
        return word
    for other in range(count):
        word |= int(values[other] > threshold) << other
    return word | missing if paths.missing_right[split] else word


@inline
def _visit(
    paths: Paths,
    shares: Floats,
    start: int,
    column: int,
    x: Pointer,
    weight: Pointer,
    z_passes: Pointer,
    x_passes: Pointer,
    scratch: Pointer,
    gains: Pointer,
    out: Pointer,
) -> None:
    z_failed, x_features = scratch, pointer(scratch, WORD)
    waiting = pointer(x_features, paths.most_depth + 2)
    children, size = pointer(paths.children, 0), shares.shape[1]
    node, alive, x_failed, count = np.int64(start), z_passes[0], 0, 0
    while True:
        while node >= 0:
            feature, edge = np.int64(pointer(paths.feature, 0)[node]), 1 + 2 * (node - start)
            x_here = x_passes[pointer(paths.earlier, 0)[node]]
            # Go on with x if it is still on the path, and else with any background row.
            side = choose(
                x_here != 0,
                int(goes_right(paths, node, x[feature])),
                int(alive & z_passes[edge] == 0),
            )
            x_passes[edge + side], x_passes[edge + 1 - side] = x_here, 0
            others = alive & z_passes[edge + 1 - side]
            task = pointer(waiting, SLOTS * count)
            task[NODE], task[ALIVE] = children[2 * node + 1 - side], others
            task[X_FAILED], task[PARTED] = x_failed, feature | (x_here - 1)
            count += others != 0
            out[feature] -= _total(gains, others & -x_here, z_failed, 1)
            alive &= z_passes[edge + side] | -x_here
            node = np.int64(children[2 * node + side])

        value, loss = pointer(paths.leaf_value, column)[~node * paths.leaf_value.shape[1]], 0.0
        gain_share, loss_share = pointer(shares, x_failed * size), pointer(shares, x_failed)
        while alive:
            other = lowest_bit(alive)
            alive &= alive - 1
            gains[other] += value * weight[other] * gain_share[z_failed[other]]
            loss += weight[other] * loss_share[z_failed[other] * size]
        for index in range(x_failed):
            out[x_features[index]] -= value * loss

        if not count:
            return
        count -= 1
        task = pointer(waiting, SLOTS * count)
        node, alive, x_failed, feature = task[NODE], task[ALIVE], task[X_FAILED], task[PARTED]
        if feature >= 0:
            out[feature] += _total(gains, alive, z_failed, -1)
            x_features[x_failed] = feature
            x_failed += 1


@inline
def _total(gains: Pointer, which: int, z_failed: Pointer, change: int) -> float:
    """The gains of some background rows, whose count of failed features moves by `change`."""
    total = 0.0
    while which:
        other = lowest_bit(which)
        which &= which - 1
        total += gains[other]
        z_failed[other] += change
    return total
