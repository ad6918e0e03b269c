"""Branch and bound for a point near a row at which the trees add up to more than a floor.

The sum of each tree's best leaf is an upper bound. Confining a feature to one cell costs each tree
a known loss from its best, and those losses do three things. A cell that loses more than the room
above the floor is dropped. With each tree's loss shared among its features, the least losses of
all the features add up, which tightens the bound and makes it exact for stumps. And the search
branches at the edge where both sides lose the most.
"""

import time
from typing import NamedTuple

import numpy as np
from numba import types

from weald.kernels.boxes import GRID, Boxes, compact, count_sides, list_leaves, open_ball
from weald.kernels.cuts import Cuts
from weald.kernels.jit import inline, kernel, subroutine
from weald.kernels.simd import Pointer, pointer
from weald.model.arrays import Floats, Indices, Integers

# How a row's search ended: nothing is left, enough points are found, or time or room ran out.
EXHAUSTED, FOUND, LATE, CRAMPED = range(4)
_DEAD, _OPEN = -2, -1
_CLOCK = time.CLOCK_MONOTONIC
_clock_gettime = types.ExternalFunction("clock_gettime", types.intc(types.intc, types.voidptr))


class Search(NamedTuple):
    following: Indices  # (room + trees,) the next leaf that is alive; the trees' heads come last
    unlinked: Indices  # (room, 2) what led to a dead leaf, and that leaf
    narrowed: Indices  # (edges, 3) a feature with its low and high cells before a change
    branches: Indices  # (edges, 5) the side left to try, and the lengths of the two lists above
    loss: Floats  # (edges, 2) whole and shared; first as steps from one cell to the next
    least: Floats  # (features,) shared loss
    ahead: Floats  # (edges,)
    common: Indices  # (features, 2) the cells that all the best leaves hold
    spans: Indices  # (features, 3) one tree's features, and the cells that its leaves so far hold
    clock: Integers  # (2,)


@kernel
def search_rows(
    cuts: Cuts,
    boxes: Boxes,
    search: Search,
    weight: Floats,
    votes: Floats,
    floor: Floats,
    rows: Floats,
    radius: Floats,
    seconds: float,
    points: Floats,
    ends: Indices,
) -> None:
    """Fill `ends` (rows, 2) with how each search ended and how many of its `points` it filled.

    `points` is (rows, wanted, features). If several are wanted, they stand for every combination
    of leaves that may be above the floor, so that ruling them all out is a proof.
    """
    every, stop = points.shape[1] > 1, _now(search) + seconds
    for row in range(len(rows)):
        ends[row, 0], ends[row, 1] = LATE, 0
        if _now(search) > stop:
            continue
        values = pointer(rows, row * rows.shape[1])
        open_ball(cuts, boxes, values, pointer(radius, row * rows.shape[1]))
        trees, fixed, best, size, on_grid = list_leaves(
            cuts, boxes, values, weight, votes, floor[row], every
        )
        ends[row, 0] = CRAMPED if trees < 0 else EXHAUSTED
        if trees < 0:
            continue
        # No sum, here or in the engine, has more roundings than this, each under 2**-52 · 2 · size.
        terms = len(cuts.root) + len(cuts.edge) + 4 * count_sides(boxes, trees)
        rounding = (terms + 16) * size * 2.0**-50
        needed = floor[row] - rounding
        if len(votes):
            needed = votes.sum() * (0.5 - terms * 2.0**-50) - rounding
        elif on_grid and rounding < GRID / 4:
            needed = (np.floor(floor[row] / GRID) + 0.5) * GRID
        if best >= needed:
            now = _now(search)
            until = now + (stop - now) / (len(rows) - row)
            ends[row, 0], ends[row, 1] = _explore(
                cuts, boxes, search, values, trees, needed - fixed, until, points[row]
            )


@inline
def _now(search: Search) -> float:
    _clock_gettime(_CLOCK, search.clock.ctypes)
    return float(search.clock[0] + 1e-9 * search.clock[1])


@subroutine
def _explore(
    cuts: Cuts,
    boxes: Boxes,
    search: Search,
    values: Pointer,
    trees: int,
    needed: float,
    until: float,
    points: Floats,
) -> tuple[int, int]:
    free, cells = compact(boxes, trees)
    low, high, heads = pointer(boxes.low, 0), pointer(boxes.high, 0), len(boxes.value)
    for tree in range(trees):
        search.following[heads + tree] = boxes.tree_start[tree]
        for leaf in range(boxes.tree_start[tree], boxes.tree_start[tree + 1]):
            search.following[leaf] = leaf + 1 if leaf + 1 < boxes.tree_start[tree + 1] else -1
    for at in range(2 * cells + 2):
        pointer(search.loss, 0)[at] = 0.0
    depth = narrowed = unlinked = found = visits = np.int64(0)
    while True:
        visits += 1
        if visits % 16 == 0 and _now(search) > until:
            return LATE, int(found)
        room, unlinked = _best_leaves(boxes, search, trees, needed, unlinked)
        f, cut, go_right = np.int64(_DEAD), np.int64(0), False
        if room >= 0:
            unlinked = _add_losses(boxes, search, trees, free, room, unlinked)
            before = narrowed
            narrowed, alive = _narrow(boxes, search, free, room, narrowed)
            if alive and narrowed > before:
                continue
            if alive:
                f, cut, go_right = _branch(boxes, search, free, room, len(points) > 1)
        if f == _OPEN:
            _place(cuts, boxes, search, free, values, points[found])
            found += 1
            if found == len(points):
                return FOUND, int(found)
        if f >= 0:
            branch = pointer(search.branches, 5 * depth)
            branch[0], branch[3], branch[4], depth = f, narrowed, unlinked, depth + 1
            first, last = (cut + 1, np.int64(high[f])) if go_right else (np.int64(low[f]), cut)
            branch[1], branch[2] = (low[f], cut) if go_right else (cut + 1, high[f])
        elif depth == 0:
            return EXHAUSTED, int(found)
        else:
            depth -= 1
            branch = pointer(search.branches, 5 * depth)
            while narrowed > branch[3]:
                narrowed -= 1
                change = pointer(search.narrowed, 3 * narrowed)
                low[change[0]], high[change[0]] = change[1], change[2]
            while unlinked > branch[4]:
                unlinked -= 1
                search.following[search.unlinked[unlinked, 0]] = search.unlinked[unlinked, 1]
            f, first, last = np.int64(branch[0]), np.int64(branch[1]), np.int64(branch[2])
        narrowed = _confine(boxes, search, f, first, last, narrowed)


@inline
def _confine(
    boxes: Boxes, search: Search, f: np.int64, first: np.int64, last: np.int64, narrowed: np.int64
) -> np.int64:
    change = pointer(search.narrowed, 3 * narrowed)
    change[0], change[1], change[2] = f, boxes.low[f], boxes.high[f]
    boxes.low[f], boxes.high[f] = first, last
    return narrowed + 1


@inline
def _next_alive(
    boxes: Boxes, search: Search, previous: np.int64, unlinked: np.int64
) -> tuple[np.int64, np.int64]:
    """The first leaf after `previous` whose box meets the current one. Dead ones are unlinked."""
    low, high = pointer(boxes.low, 0), pointer(boxes.high, 0)
    following, sides = pointer(search.following, 0), pointer(boxes.leaf, 0)
    leaf = skipped = np.int64(following[previous])
    while leaf >= 0:
        misses = 0
        for index in range(sides[2 * leaf], sides[2 * leaf + 1]):
            side = pointer(boxes.side, 3 * index)
            misses |= (high[side[0]] - side[1]) | (side[2] - low[side[0]])
        if misses >= 0:
            break
        leaf = np.int64(following[leaf])
    if leaf != skipped:
        entry = pointer(search.unlinked, 2 * unlinked)
        entry[0], entry[1], following[previous] = previous, skipped, leaf
        unlinked += 1
    return leaf, unlinked


@subroutine
def _best_leaves(
    boxes: Boxes, search: Search, trees: int, needed: float, unlinked: np.int64
) -> tuple[float, np.int64]:
    """Bring each tree's best leaf to its head. Returns how far their sum is above `needed`."""
    total = 0.0
    for tree in range(trees):
        leaf, unlinked = _next_alive(boxes, search, np.int64(len(boxes.value) + tree), unlinked)
        total += pointer(boxes.value, 0)[leaf]
    return total - needed, unlinked


@subroutine
def _add_losses(
    boxes: Boxes, search: Search, trees: int, free: int, room: float, unlinked: np.int64
) -> np.int64:
    low, high, value = pointer(boxes.low, 0), pointer(boxes.high, 0), pointer(boxes.value, 0)
    sides, loss, common = pointer(boxes.leaf, 0), pointer(search.loss, 0), pointer(search.common, 0)
    for f in boxes.free[:free]:
        common[2 * f], common[2 * f + 1] = low[f], high[f]
        for at in range(2 * low[f], 2 * high[f] + 4):
            loss[at] = 0.0
    for tree in range(trees):
        leaf, spans = np.int64(pointer(search.following, len(boxes.value))[tree]), 0
        for index in range(sides[2 * leaf], sides[2 * leaf + 1]):
            side, span = pointer(boxes.side, 3 * index), pointer(search.spans, 3 * spans)
            f = side[0]
            span[0], span[1], span[2] = f, max(side[1], low[f]), min(side[2], high[f])
            common[2 * f], common[2 * f + 1] = (
                max(common[2 * f], side[1]),
                min(common[2 * f + 1], side[2]),
            )
            spans += (side[1] > low[f]) | (side[2] < high[f])
        best = value[leaf]
        while spans:
            previous = value[leaf]
            leaf, unlinked = _next_alive(boxes, search, leaf, unlinked)
            # Cells that no better leaf holds lose this step too, which the open features share.
            step = previous - value[leaf]
            shared, still, hopeless = step / spans, 0, best - value[leaf] > room
            for member in range(spans):
                span = pointer(search.spans, 3 * member)
                f, first, last = span[0], span[1], span[2]
                for cell, sign in ((low[f], 1.0), (first, -1.0), (np.int32(last + 1), 1.0)):
                    loss[2 * cell] += sign * step
                    loss[2 * cell + 1] += sign * shared
                start, end = low[f], high[f]
                for index in range(sides[2 * leaf], sides[2 * leaf + 1]):
                    side = pointer(boxes.side, 3 * index)
                    if side[0] == f:
                        start, end = max(start, side[1]), min(end, side[2])
                span = pointer(search.spans, 3 * still)
                span[0], span[1], span[2] = f, min(first, start), max(last, end)
                still += (span[1] > low[f]) | (span[2] < high[f])
            spans = 0 if hopeless else still
    return unlinked


@subroutine
def _narrow(
    boxes: Boxes, search: Search, free: int, room: float, narrowed: np.int64
) -> tuple[np.int64, bool]:
    """Add the steps up, and drop the outer cells that lose too much. False if none is left."""
    loss, spare = pointer(search.loss, 0), room
    for f in boxes.free[:free]:
        whole, shared, least = 0.0, 0.0, np.inf
        for cell in range(boxes.low[f], boxes.high[f] + 1):
            whole, shared = whole + loss[2 * cell], shared + loss[2 * cell + 1]
            loss[2 * cell], loss[2 * cell + 1] = whole, shared
            least = min(least, shared if whole <= room else np.inf)
        search.least[f] = least
        spare -= least
    if spare < 0:
        return narrowed, False
    for f in boxes.free[:free]:
        first, last, most = np.int64(boxes.low[f]), np.int64(boxes.high[f]), spare + search.least[f]
        while loss[2 * first] > room or loss[2 * first + 1] > most:
            first += 1
        while loss[2 * last] > room or loss[2 * last + 1] > most:
            last -= 1
        if first > boxes.low[f] or last < boxes.high[f]:
            narrowed = _confine(boxes, search, np.int64(f), first, last, narrowed)
    return narrowed, True


@subroutine
def _branch(
    boxes: Boxes, search: Search, free: int, room: float, every: bool
) -> tuple[np.int64, np.int64, bool]:
    """A feature, the last cell on the left, and whether the right is the more promising."""
    loss, ahead, small = pointer(search.loss, 0), pointer(search.ahead, 0), 1e-6 * room
    choice, highest = (np.int64(_OPEN), np.int64(0), False), -1.0
    for f in boxes.free[:free]:
        first, last = search.common[f, 0], search.common[f, 1]
        if first > last:
            least = np.inf
            for cell in range(boxes.high[f], last, -1):
                ahead[cell] = least = min(least, loss[2 * cell])
            least = np.inf
            for cell in range(boxes.low[f], first):
                least = min(least, loss[2 * cell])
                if cell >= last:
                    right = ahead[cell + 1]
                    score = (max(least, 0.0) + small) * (max(right, 0.0) + small)
                    if score > highest:
                        choice, highest = (np.int64(f), np.int64(cell), right < least), score
        elif every and highest < 0 and first > boxes.low[f]:
            choice = np.int64(f), np.int64(first - 1), True
        elif every and highest < 0 and last < boxes.high[f]:
            choice = np.int64(f), np.int64(last), False
    return choice


@inline
def _place(
    cuts: Cuts, boxes: Boxes, search: Search, free: int, values: Pointer, point: Floats
) -> None:
    """The point nearest to the row that all the best leaves hold."""
    for f in range(len(point)):
        point[f] = values[f]
    for f in boxes.free[:free]:
        first, last = search.common[f, 0], search.common[f, 1]
        if boxes.home[f] < first:
            point[f] = np.nextafter(cuts.edge[boxes.original[first - 1]], np.inf)
        elif boxes.home[f] > last:
            point[f] = cuts.edge[boxes.original[last]]
