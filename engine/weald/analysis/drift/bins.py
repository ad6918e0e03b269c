"""Chooses each column's bins, counts values into them, and names them."""

import math
from collections.abc import Sequence

import numpy as np

from weald.kernels.histogram import count_values
from weald.model import Feature
from weald.model.arrays import Bytes, Floats, Integers
from weald.model.profile import EDGES, MISSING, SLOTS, UNSEEN, VALUE_BINS, Bins
from weald.model.reference import MIN_GROUP

_QUANTILES = 10
_OWN_BINS = 24
_MOST_SPIKES = 9
_SPIKE_SHARE = 0.05
_LARGEST = float(np.finfo(np.float32).max) / 16  # leaves room to round up
_DOWN, _UP = np.float32(-np.inf), np.float32(np.inf)


def choose_bins(columns: Sequence[Feature], values: Floats, spikes: bool = True) -> Bins:
    """With `spikes`, a number that many rows share gets a bin to itself."""
    edges = np.full((len(columns), EDGES), np.inf, np.float32)
    category_bins = [np.empty(0, np.uint8)]
    for index, column in enumerate(columns):
        present = values[:, index][~np.isnan(values[:, index])]
        if column.kind == "category":
            category_bins.append(_category_bins(len(column.categories), present))
        elif column.kind == "number":
            chosen = _edges(np.sort(present.clip(-_LARGEST, _LARGEST).astype(np.float32)), spikes)
            edges[index, : len(chosen)] = chosen
    return Bins(edges, np.concatenate(category_bins))


def _category_bins(categories: int, codes: Floats) -> Bytes:
    """Common categories get a bin each, others share bins, and absent ones count as unseen."""
    rows = np.bincount(codes.astype(np.int64), minlength=categories + 1)[:categories]
    bins = np.full(categories + 1, UNSEEN, np.uint8)
    # Of many categories some are common here by luck, and would be rarer in every window.
    few = np.count_nonzero(rows) <= _OWN_BINS
    least = MIN_GROUP if few else max(3 * MIN_GROUP, len(codes) / 100)
    common = np.argsort(-rows, kind="stable")[: min(_OWN_BINS, np.count_nonzero(rows >= least))]
    bins[common], rows[common] = np.arange(len(common)), 0
    # For the same reason the others are grouped in the order of their codes, not of their counts.
    if rows.sum() >= MIN_GROUP:
        groups = np.clip(rows.sum() // (3 * MIN_GROUP), 1, VALUE_BINS - len(common))
        others = np.flatnonzero(rows)
        bins[others] = len(common) + (np.cumsum(rows) - rows)[others] * groups // rows.sum()
    return bins


def as_if_new(columns: Sequence[Feature], values: Floats) -> Floats:
    """The rows as the rest would see them: a category that only one row has is unseen.

    New rows bring new categories about as often as that (Good and Turing's estimate).
    """
    values = values.copy()
    for column, cells in zip(columns, values.T, strict=True):
        if column.kind == "category":
            codes, rows = np.unique(cells, return_counts=True)
            cells[np.isin(cells, codes[rows == 1])] = len(column.categories)
    return values


def _edges(ordered: np.ndarray, spikes: bool) -> np.ndarray:
    """Both sides of each spike, deciles of the other values, and the ends of the usual range."""
    edges = []
    if len(ordered) >= 3 * MIN_GROUP:
        # The bins beyond these hold few rows or none, so values never seen before stand out.
        edges.append(np.nextafter(_round_near(ordered, MIN_GROUP, MIN_GROUP // 2), _DOWN))
        edges.append(_round_near(ordered, len(ordered) - 1 - MIN_GROUP, MIN_GROUP // 2))
    if spikes:
        distinct, rows = np.unique(ordered, return_counts=True)
        common = np.flatnonzero(rows >= max(MIN_GROUP, _SPIKE_SHARE * len(ordered)))
        shared = distinct[common[np.argsort(-rows[common], kind="stable")[:_MOST_SPIKES]]]
        edges += [*shared, *np.nextafter(shared, _DOWN)]
        ordered = ordered[~np.isin(ordered, shared)]
    parts = min(_QUANTILES, len(ordered) // (2 * MIN_GROUP))
    slack = max(MIN_GROUP // 2, len(ordered) // 100)
    edges += [_round_near(ordered, len(ordered) * part // parts, slack) for part in range(1, parts)]
    return np.unique(np.array(edges, np.float32))


def _round_near(ordered: np.ndarray, rank: int, slack: int) -> np.float32:
    """The roundest number within `slack` ranks of `rank`. A quantile would be one row's value."""
    low, high = ordered[rank - slack], ordered[rank + slack]
    if low == high or low <= 0 <= high:
        return np.float32(low if low == high else 0)
    middle = (float(low) + float(high)) / 2
    digits = -math.ceil(math.log10(max(abs(low), abs(high))))
    while not low <= (rounded := np.float32(round(middle, digits))) <= high:
        digits += 1
    return rounded


class Binning:
    """Stored bins, ready for use."""

    def __init__(self, columns: Sequence[Feature], bins: Bins) -> None:
        self.columns, self.bins = columns, bins
        codes = np.array([(len(c.categories) + 1) * (c.kind == "category") for c in columns])
        self._first_code = np.where(codes, np.cumsum(codes) - codes, -1).astype(np.int32)
        self._edges = np.pad(bins.edges, ((0, 0), (0, SLOTS - EDGES)), constant_values=np.inf)

    def count(self, values: Floats, counts: Integers) -> None:
        """Add encoded rows to the first histograms of `counts`, which must have room for them."""
        count_values(self._edges, self._first_code, self.bins.category_bins, values, counts)

    def category_bins(self, index: int) -> Bytes:
        start = self._first_code[index]
        return self.bins.category_bins[start : start + len(self.columns[index].categories)]

    def labels(self, index: int) -> dict[int, str]:
        """Words for each slot that a value of this column can reach, in order."""
        column = self.columns[index]
        if column.kind != "category":
            edges = self.bins.edges[index]
            ends = [None, *edges[edges < np.inf], None]
            named = {slot: _interval(*ends[slot : slot + 2]) for slot in range(len(ends) - 1)}
            return named | {MISSING: "(missing)"}
        bins, named = self.category_bins(index), {}
        for slot in np.unique(bins[bins != UNSEEN]).tolist():
            codes = np.flatnonzero(bins == slot)
            shown = ", ".join(str(column.categories[code]) for code in codes[:3])
            named[slot] = shown if len(codes) <= 3 else f"{shown} and {len(codes) - 3} more"
        return named | {UNSEEN: "(unseen)", MISSING: "(missing)"}


def _interval(above: np.float32 | None, up_to: np.float32 | None) -> str:
    if above is not None and up_to is not None and np.nextafter(above, _UP) == up_to:
        return _number(up_to)
    words = []
    for edge, plain, nudged in ((above, "over", "from"), (up_to, "up to", "under")):
        if edge is not None:
            # "Up to 17.999998" and "under 18" say the same of a float32.
            exact, following = _number(edge), _number(np.nextafter(edge, _UP))
            shorter = len(following) < len(exact)
            words.append(f"{nudged} {following}" if shorter else f"{plain} {exact}")
    return ", ".join(words) or "any value"


def _number(value: np.float32) -> str:
    return repr(float(str(value)) + 0.0).removesuffix(".0")
