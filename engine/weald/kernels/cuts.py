"""The trees as they are read for a row that may lie anywhere near its measured values."""

from typing import NamedTuple

from weald.model.arrays import Bytes, Flags, Floats, Indices


class Cuts(NamedTuple):
    """Cell c holds the values of a feature that are above edge[c - 1] and at most edge[c].

    Each feature's edges are -inf, its distinct thresholds and inf, so its cells are those from
    start + 1 up to the next feature's start. A category, or a feature in no split, has none.
    """

    root: Indices
    tree_output: Indices
    feature: Indices
    threshold: Floats
    missing_right: Flags
    children: Indices
    is_category: Flags
    category_sets: Bytes
    leaf_value: Floats
    start: Indices  # (features + 1,)
    edge: Floats
    cut: Indices  # (splits,) the last cell that goes left
    gap: Indices  # (features, 2) the first and last cells that count as missing, or -1
    depth: int
