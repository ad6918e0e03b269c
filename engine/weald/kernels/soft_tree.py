"""Grows a tree on values with Gaussian errors: a row goes down both branches, with weights."""

from typing import NamedTuple

import numpy as np

from weald.kernels.jit import inline, kernel, subroutine
from weald.kernels.normal import chance_at_most
from weald.model.arrays import Floats, Indices

LIGHTEST = 0.02  # a smaller part of a row stays with the rest of it
_REACH = 3.0  # standard deviations over which the search for a split spreads a value


class Lesson(NamedTuple):
    """Bin b of a feature holds the values above edges[b] and at most edges[b + 1]."""

    values: Floats  # (features, rows)
    sigma: Floats  # (features, rows)
    edges: Floats  # (features, most bins + 1) from -inf, and padded with inf
    bins: Indices  # (features, rows, 2) the first and last within reach, or -1 for a gap
    targets: Floats  # (rows, width) values or class probabilities, and then a column of ones
    min_leaf: float
    tried: int  # features, at each split


def bins_in_reach(values: Floats, sigma: Floats, edges: Floats) -> Indices:
    ends = values[..., None] + sigma[..., None] * [-_REACH, _REACH]
    bins = np.array([np.searchsorted(own[1:], at) for own, at in zip(edges, ends, strict=True)])
    return np.where(np.isnan(ends), -1, bins).astype(np.int32)


@kernel
def split_node(
    lesson: Lesson,
    order: Indices,
    spans: Indices,
    rows: Indices,
    weights: Floats,
    right: Floats,
    total: Floats,
    counts: Floats,
) -> tuple[int, int, float, float]:
    """Fill `total` with the node's sums and `right` with the weight that each row sends right.

    `spans` (features, 2) are the node's first and last bins. Features are tried in `order`.
    Returns the feature or -1, the last bin on the left, the gain, and the right's share.
    """
    width = len(total)
    for column in range(width):
        total[column] = 0.0
        for at in range(len(rows)):
            total[column] += weights[at] * lesson.targets[rows[at], column]
    feature, cut, gain, share = -1, 0, 1e-9 * total[width - 1], 0.0
    if total[width - 1] < 2 * lesson.min_leaf:
        return feature, cut, gain, share
    for tried in range(len(order)):
        if tried >= lesson.tried and feature >= 0:
            break
        f = order[tried]
        _count(lesson, f, spans[f, 0], spans[f, 1], rows, weights, counts)
        own_cut, own_gain, own_share = _best_cut(spans[f, 0], spans[f, 1], counts, lesson.min_leaf)
        if own_gain > gain:
            feature, cut, gain, share = f, own_cut, own_gain, own_share
    for at in range(len(rows) if feature >= 0 else 0):
        value, error, part = (
            lesson.values[feature, rows[at]],
            lesson.sigma[feature, rows[at]],
            share,
        )
        if value == value:
            edges = lesson.edges[feature]
            low = chance_at_most(edges[spans[feature, 0]], value, error)
            high = chance_at_most(edges[spans[feature, 1] + 1], value, error)
            part = (high - chance_at_most(edges[cut + 1], value, error)) / (high - low + 1e-300)
        if weights[at] * min(part, 1 - part) < LIGHTEST:
            part = 1.0 if part > 0.5 else 0.0
        right[at] = weights[at] * part
    return feature, cut, gain, share


@subroutine
def _count(
    lesson: Lesson, f: int, first: int, last: int, rows: Indices, weights: Floats, counts: Floats
) -> None:
    """Spread each row over the node's bins. Rows with a gap are left out."""
    edges, width = lesson.edges[f], counts.shape[1]
    for bin_ in range(first, last + 2):
        for column in range(width):
            counts[bin_, column] = 0.0
    for at in range(len(rows)):
        row = rows[at]
        if lesson.bins[f, row, 0] < 0:
            continue
        start = min(max(lesson.bins[f, row, 0], first), last)
        end = max(min(lesson.bins[f, row, 1], last), first)
        value, error, rest = lesson.values[f, row], lesson.sigma[f, row], weights[at]
        if start < end:
            below = chance_at_most(edges[first], value, error)
            scale = rest / (chance_at_most(edges[last + 1], value, error) - below + 1e-300)
            for bin_ in range(start, end):
                above = chance_at_most(edges[bin_ + 1], value, error)
                _add(lesson, row, scale * (above - below), counts, bin_)
                rest, below = rest - scale * (above - below), above
        _add(lesson, row, rest, counts, end)


@inline
def _add(lesson: Lesson, row: int, weight: float, counts: Floats, bin_: int) -> None:
    for column in range(counts.shape[1]):
        counts[np.uint64(bin_), column] += weight * lesson.targets[np.uint64(row), column]


@subroutine
def _best_cut(first: int, last: int, counts: Floats, min_leaf: float) -> tuple[int, float, float]:
    """By the fall in squared error, which for class probabilities is the fall in Gini impurity."""
    ones = counts.shape[1] - 1
    for bin_ in range(first + 1, last + 1):
        for column in range(ones + 1):
            counts[bin_, column] += counts[bin_ - 1, column]
    start, end, best, weight = 0, 0, 0.0, counts[last, ones]
    for cut in range(first, last):
        left = counts[cut, ones]
        if min(left, weight - left) >= min_leaf:
            gain = 0.0
            for column in range(ones):
                gain += (counts[cut, column] - counts[last, column] * left / weight) ** 2
            gain *= weight / (left * (weight - left))
            if gain > best:
                start, end, best = cut, cut, gain
            elif gain == best and left == counts[start, ones]:
                end = cut  # the cut goes in the middle of a run of empty bins
    return (start + end) // 2, best, 1 - counts[start, ones] / weight
