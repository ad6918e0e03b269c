"""The expected sum of the trees when each value has a Gaussian error.

A path confines each feature to an interval, so a split sends right the share
(F(high) - F(threshold)) / (F(high) - F(low)) of what reaches it, where F is the distribution
function of that value. Deep trees are followed a row at a time, down the branches that have weight.
Small trees are quicker to take whole, with rows in the vector lanes.
"""

from typing import NamedTuple

import numpy as np

from weald.kernels.cuts import Cuts
from weald.kernels.jit import kernel
from weald.kernels.normal import chance_at_most, rough_chance_at_most
from weald.kernels.paths import goes_right
from weald.kernels.simd import WIDE_BYTES, keep_alive, load_wide, pointer, splat_wide, store
from weald.model.arrays import Floats, Indices

_TINY = 1e-13  # keeps an interval with no weight from dividing by zero


class Steps(NamedTuple):
    """A tree's value is its first leaf's, plus `rise` for each split at which a row goes right."""

    tree_start: Indices
    places: Indices  # (splits, 5) the low, own and high edges; its weight's slot; its children's
    rise: np.ndarray  # (splits, width) its type of float is the one that the kernel works in
    first: np.ndarray  # (outputs,) the sum of the first leaves


@kernel
def expect_by_row(cuts: Cuts, least: Floats, rows: Floats, sigma: Floats, sums: Floats) -> None:
    """Add to `sums`. A branch with less weight than `least` (splits, 2) gives it to its sibling."""
    width = cuts.leaf_value.shape[1]
    # The distribution function at the ends of each feature's interval.
    low, high = np.zeros(rows.shape[1]), np.ones(rows.shape[1])
    # Each fork on the path: its split, and then its weight to the right and three values of F.
    forks, saved = np.empty(cuts.depth + 1, np.int64), np.empty((cuts.depth + 1, 4))
    children, features = pointer(cuts.children, 0), pointer(cuts.feature, 0)
    for row in range(len(rows)):
        values, errors = pointer(rows, row * rows.shape[1]), pointer(sigma, row * rows.shape[1])
        for tree in range(len(cuts.root)):
            total = pointer(sums, row * sums.shape[1] + cuts.tree_output[tree])
            node, weight, depth = np.int64(cuts.root[tree]), 1.0, 0
            while True:
                while node >= 0:
                    f = features[node]
                    if errors[f] == 0:
                        node = np.int64(children[2 * node + goes_right(cuts, node, values[f])])  # type: ignore[arg-type]
                        continue
                    middle = chance_at_most(cuts.edge[cuts.cut[node]], values[f], errors[f])
                    left, right = middle - low[f], high[f] - middle
                    lighter = int(right < left)
                    if weight * min(left, right) <= least[node, lighter] * (left + right):
                        node = np.int64(children[2 * node + 1 - lighter])
                        continue
                    forks[depth], saved[depth, 0] = node, weight * right / (left + right)
                    saved[depth, 1], saved[depth, 2], saved[depth, 3] = low[f], middle, high[f]
                    weight -= saved[depth, 0]
                    node, high[f], depth = np.int64(children[2 * node]), middle, depth + 1
                for column in range(width):
                    total[column] += weight * pointer(cuts.leaf_value, ~node * width)[column]
                while depth and forks[depth - 1] < 0:
                    depth -= 1
                    low[features[~forks[depth]]] = saved[depth, 1]
                if depth == 0:
                    break
                fork = forks[depth - 1]
                low[features[fork]], high[features[fork]] = saved[depth - 1, 2], saved[depth - 1, 3]
                node, weight = np.int64(children[2 * fork + 1]), saved[depth - 1, 0]
                forks[depth - 1] = ~fork


@kernel
def expect_by_block(cuts: Cuts, steps: Steps, rows: Floats, sigma: Floats, sums: Floats) -> None:
    """Fill `sums`, with nothing pruned. No split may be on a category or on a missing value."""
    width, outputs = steps.rise.shape[1], sums.shape[1]
    size = steps.rise.itemsize
    lanes = WIDE_BYTES // size
    scratch = np.zeros((len(cuts.edge) + 2 * cuts.depth + 3 + outputs) * lanes, steps.rise.dtype)
    column_of = np.empty(3 * lanes)
    values, errors, precisions = (
        pointer(column_of, 0),
        pointer(column_of, lanes),
        pointer(column_of, 2 * lanes),
    )
    zero = load_wide(pointer(scratch, 0), 0)
    table = pointer(scratch, -np.int64(scratch.ctypes.data) % 64 // size)  # on a cache line
    weights = pointer(table, len(cuts.edge) * lanes)
    totals = pointer(weights, (2 * cuts.depth + 2) * lanes)
    store(weights, 0, zero + 1.0)
    for first in range(0, len(rows), lanes):
        count = min(lanes, len(rows) - first)
        for f in range(rows.shape[1]):
            for lane in range(count):
                values[lane], errors[lane] = rows[first + lane, f], sigma[first + lane, f]
                precisions[lane] = 1 / abs(errors[lane])
            for at in range(cuts.start[f] + 1, cuts.start[f + 1]):
                edge, chances = cuts.edge[at], pointer(table, at * lanes)
                if size == 4:
                    for lane in range(count):
                        chances[lane] = rough_chance_at_most(edge, values[lane], precisions[lane])
                else:
                    for lane in range(count):
                        chances[lane] = chance_at_most(edge, values[lane], errors[lane])
        for output in range(outputs):
            store(totals, output * lanes, splat_wide(steps.first[output]))
        for tree in range(len(cuts.root)):
            total = pointer(totals, cuts.tree_output[tree] * lanes)
            head = tail = zero  # the first and last columns stay in registers
            for split in range(steps.tree_start[tree], steps.tree_start[tree + 1]):
                place, rise = pointer(steps.places, 5 * split), pointer(steps.rise, split * width)
                high, weight = load_wide(table, place[2]), load_wide(weights, place[3])
                span = high - load_wide(table, place[0]) + _TINY
                right = weight * ((high - load_wide(table, place[1])) / span)
                store(weights, place[4], weight - right)
                store(weights, place[4] + lanes, right)
                head, tail = head + right * rise[0], tail + right * rise[width - 1]
                for column in range(1, width - 1):
                    at = column * lanes
                    store(total, at, load_wide(total, at) + right * rise[column])
            store(total, 0, load_wide(total, 0) + head)
            if width > 1:
                store(total, (width - 1) * lanes, load_wide(total, (width - 1) * lanes) + tail)
        for lane in range(count):
            for output in range(outputs):
                sums[first + lane, output] = totals[output * lanes + lane]
    keep_alive((scratch, column_of))
