"""Boosting against the worst case within a radius, after Andriushchenko and Hein (2019).

A row's worst margin is at least the sum of the worst leaves that it can reach, one in each tree.
Each round lowers the exponential loss of that bound. With a radius of 0 this is ordinary boosting.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy.optimize import minimize_scalar

from weald.conversion.nodes import NodeTree
from weald.errors import InputError
from weald.forest import Forest
from weald.model import Feature, Head
from weald.model.arrays import Floats
from weald.training.dataset import Dataset
from weald.training.growing import MOST_CUTS, Sapling, as_model, candidate_cuts, numeric_features
from weald.training.problem import Fitted, Problem

_BINS = MOST_CUTS + 2  # the last is for gaps
_SMOOTHING = 1.0  # rows' worth of each class that a leaf starts with, which keeps it finite


def robust_boosting(problem: Problem) -> Fitted:
    settings, radii = problem.settings, _radii(problem.features, problem.settings["radius"])
    radius = np.array([radii[slot.feature] * slot.is_number for slot in problem.slots])
    grower = _Grower(problem.X, radius, settings["depth"], settings["min_leaf"])
    # Three or more classes are each boosted against the rest.
    sides = [problem.y == at for at in (range(problem.classes) if problem.classes > 2 else [1])]
    prior = np.ones(len(problem.y)) if problem.weights is None else problem.weights
    base = np.array([np.log(prior[side].sum() / prior[~side].sum()) / 2 for side in sides])
    worst = [np.where(side, start, -start) for side, start in zip(sides, base, strict=True)]
    trees = []
    for done in range(settings["trees"]):
        for output, (positive, margin) in enumerate(zip(sides, worst, strict=True)):
            weights = prior * np.exp(margin.min() - margin)
            weights /= weights.mean()
            tree, least = grower.grow(positive, weights)
            step = settings["learning_rate"] * _best_step(weights, least)
            tree.value, tree.output = tree.value * step, output
            margin += step * least
            trees.append(tree)
        problem.progress((done + 1) / settings["trees"])
    head = Head(0, len(sides), "softmax" if len(sides) > 1 else "sigmoid", 2.0)
    totals = {"base": base, "divisor": np.ones(len(sides)), "ensemble": "boosted"}
    return Fitted(as_model(problem, "robust boosting", trees, head, **totals))


def verified_error(
    forest: Forest, data: Dataset, settings: Mapping[str, Any]
) -> list[tuple[str, str]]:
    rows = forest.encode(data.columns())
    wrong = forest.predict(rows) != np.array(data.classes)[data.truth.astype(int)]
    result = forest.verify(rows, _radii(data.features, settings["radius"]), time_limit=30)
    undecided = int((result.undecided & ~wrong).sum())
    note = f", counting {undecided:,} undecided rows as wrong" if undecided else ""
    return [("Verified error within the radius", f"{(wrong | ~result.robust).mean():.1%}{note}")]


def _radii(features: Sequence[Feature], given: float | Mapping[str, float] | None) -> Floats:
    if given is None:
        raise InputError("robust boosting needs --radius: one number, or FEATURE=NUMBER for each")
    if not isinstance(given, Mapping):
        given = {feature.name: given for feature in features if feature.kind == "number"}
    for name, radius in given.items():
        if not (isinstance(radius, int | float | np.number) and 0 <= radius < np.inf):
            raise InputError(f"the --radius of {name!r} must be a finite number, 0 or more")
    radii = np.zeros(len(features))
    radii[numeric_features(features, given, "--radius")] = list(given.values())
    return radii


def _best_step(weights: Floats, least: Floats) -> float:
    """The loss is convex in the step, and a step of 0 leaves it as it was."""
    found = minimize_scalar(
        lambda step: weights @ np.exp(-step * least), bounds=(0, 2), options={"xatol": 0.01}
    )
    return float(found.x) if found.fun < weights.sum() else 0.0


class _Grower:
    def __init__(self, X: Floats, radius: Floats, depth: int, min_leaf: int) -> None:
        self._depth, self._min_leaf = depth, min_leaf
        self._cuts = np.full((X.shape[1], _BINS - 1), np.inf)
        self._reach = np.empty((2, *X.shape), np.int32)  # each value's lowest and highest bin
        for f, column in enumerate(X.T):
            # A split's cost changes only where some row's reach ends.
            ends = np.array([column - radius[f], column + radius[f]])
            cuts = candidate_cuts(ends.ravel())
            self._cuts[f, : len(cuts)] = cuts
            self._reach[..., f] = np.where(np.isnan(ends), _BINS - 1, np.searchsorted(cuts, ends))
        self._slots = self._reach + _BINS * np.arange(X.shape[1], dtype=np.int32)

    def grow(self, positive: np.ndarray, weights: Floats) -> tuple[NodeTree, Floats]:
        """A tree, and the least that it can add to each row's margin towards its own class."""
        sapling, least = Sapling(), np.full(len(weights), np.inf)
        start = _value(weights[positive].sum(), weights[~positive].sum())
        pending = [(sapling.add(), np.arange(len(weights)), np.isfinite(self._cuts), start, 0)]
        while pending:
            node, rows, open_cuts, value, depth = pending.pop()
            sapling.nodes[node] |= {"value": [value], "cover": float(len(rows))}
            best = None
            if depth < self._depth and len(rows) >= 2 * self._min_leaf:
                best = self._best_split(rows, positive[rows], weights, open_cuts)
            if best is None:
                least[rows] = np.minimum(least[rows], np.where(positive[rows], value, -value))
                continue
            f, cut, missing_right, gain, values = best
            split = {"feature": f, "threshold": self._cuts[f, cut], "missing_right": missing_right}
            low, high = self._reach[:, rows, f]
            for side, child in enumerate(sapling.split(node, **split, gain=gain)):
                reach = np.where(
                    low == _BINS - 1, missing_right == side, (low <= cut, high > cut)[side]
                )
                within = open_cuts.copy()
                within[f, slice(cut + 1) if side else slice(cut, None)] = False
                pending.append((child, rows[reach], within, values[side], depth + 1))
        return sapling.tree(), least

    def _best_split(
        self, rows: np.ndarray, positive: np.ndarray, weights: Floats, open_cuts: np.ndarray
    ) -> tuple[int, int, bool, float, tuple[float, float]] | None:
        features = len(self._cuts)
        counts = np.empty((2, 2, features, _BINS))  # by class, and by the end of the reach
        for label, members in enumerate((rows[~positive], rows[positive])):
            each = weights[members].repeat(features)
            for end, slots in enumerate(self._slots):
                counts[label, end].flat = np.bincount(
                    slots[members].ravel(), each, features * _BINS
                )
        gaps = counts[:, 0, :, -1:]
        may, must = np.moveaxis(counts[..., :-1].cumsum(axis=-1), 1, 0)  # go left
        totals = weights[rows[~positive]].sum(), weights[rows[positive]].sum()
        best, lowest = None, 2 * np.sqrt(totals[0] * totals[1]) * (1 - 1e-9)
        whole = lowest
        # A row that can reach both sides counts on the one that is worse for it.
        for rising, (negatives, positives) in (
            (True, (must[0], may[1])),
            (False, (may[0], must[1])),
        ):
            for missing_right in (False, True) if gaps.any() else (False,):
                left = [
                    at + gap * (not missing_right)
                    for at, gap in zip((negatives, positives), gaps, strict=True)
                ]
                right = [np.maximum(total - at, 0) for total, at in zip(totals, left, strict=True)]
                loss = 2 * (np.sqrt(left[0] * left[1]) + np.sqrt(right[0] * right[1]))
                allowed = open_cuts & ((left[1] * right[0] < right[1] * left[0]) == rising)
                allowed &= np.minimum(left[0] + left[1], right[0] + right[1]) >= _SMOOTHING
                at = np.unravel_index(np.where(allowed, loss, np.inf).argmin(), loss.shape)
                if allowed[at] and loss[at] < lowest:
                    values = _value(left[1][at], left[0][at]), _value(right[1][at], right[0][at])
                    lowest = loss[at]
                    best = int(at[0]), int(at[1]), missing_right, float(whole - lowest), values
        return best


def _value(positive: float, negative: float) -> float:
    return float(np.log((positive + _SMOOTHING) / (negative + _SMOOTHING)) / 2)
