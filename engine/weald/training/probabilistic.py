"""A probabilistic random forest, after Reis, Baron and Shahaf (2018). docs/noise.md has more."""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from weald.conversion.nodes import NodeTree
from weald.engine.threads import thread_count
from weald.errors import InputError
from weald.forest import Forest
from weald.kernels.soft_tree import Lesson, bins_in_reach, split_node
from weald.model import Feature, Head
from weald.model.arrays import Floats
from weald.training.dataset import Dataset, find_class
from weald.training.growing import MOST_CUTS, Sapling, as_model, candidate_cuts, numeric_features
from weald.training.problem import Fitted, Problem

_FINEST = 0.25  # thresholds closer than this many of a feature's smaller errors differ too little
_MOST_DEPTH = 64


def probabilistic_forest(problem: Problem, tried: int) -> Fitted:
    """`tried` is the number of features that compete at each split."""
    settings, values = problem.settings, np.ascontiguousarray(problem.X.T)
    errors = _errors(problem.features, settings, problem.side)
    sigma = np.zeros_like(values)
    for at, slot in enumerate(problem.slots):
        if slot.is_number and (name := problem.features[slot.feature].name) in errors:
            sigma[at] = _checked(settings["errors"][name], errors[name], values[at])

    edges = np.full((len(values), MOST_CUTS + 2), np.inf)
    last_bins = [_fill_edges(*each) for each in zip(edges, values, sigma, strict=True)]
    spans = np.column_stack([np.zeros(len(values)), last_bins]).astype(np.int32)
    # A regression learns standard scores, so that no unit of measure makes its gains vanish.
    centre, scale = (0.0, 1.0) if problem.classes else (problem.y.mean(), problem.y.std() or 1.0)
    taught = _probabilities(problem) if problem.classes else (problem.y - centre) / scale
    targets = np.column_stack([taught, np.ones(len(taught))])
    # Errors spread each row over many leaves, so a light leaf still rests on many rows.
    min_leaf = float(settings["min_leaf"] or (3 if problem.classes and sigma.any() else 5))
    lesson = Lesson(
        values, sigma, edges, bins_in_reach(values, sigma, edges), targets, min_leaf, tried
    )

    def grow(rng: np.random.Generator) -> NodeTree:
        drawn = np.bincount(rng.integers(len(targets), size=len(targets)), minlength=len(targets))
        weights = np.asarray(drawn * (1 if problem.weights is None else problem.weights), float)
        tree = _grow(lesson, spans, weights, min(settings["depth"] or _MOST_DEPTH, 1000), rng)
        tree.value = tree.value * scale + centre
        return tree

    trees, count = [], settings["trees"]
    pool = ThreadPoolExecutor(thread_count())
    try:
        for tree in pool.map(grow, np.random.default_rng(problem.seed).spawn(count)):
            trees.append(tree)
            problem.progress(len(trees) / count)
    finally:
        pool.shutdown(cancel_futures=True)
    width = targets.shape[1] - 1
    totals = {
        "base": np.zeros(width),
        "divisor": np.full(width, float(count)),
        "ensemble": "bagged",
    }
    return Fitted(as_model(problem, "probabilistic random forest", trees, Head(0, width), **totals))


def error_with_sigma(
    forest: Forest, data: Dataset, settings: Mapping[str, Any]
) -> list[tuple[str, str]]:
    if not (errors := _errors(data.features, settings, data.side)):
        return []
    columns = data.columns()
    sigma = {
        name: _checked(settings["errors"][name], errors[name], columns[name]) for name in errors
    }
    answers = forest.predict(columns, sigma=sigma)
    if data.classes:
        wrong = answers != np.array(data.classes)[data.truth.astype(int)]
        return [("Error when predicting with sigma", f"{wrong.mean():.1%}")]
    return [
        ("RMSE when predicting with sigma", f"{np.mean((answers - data.truth) ** 2) ** 0.5:.3g}")
    ]


def _errors(
    features: Sequence[Feature], settings: Mapping[str, Any], side: Mapping[str, Floats]
) -> dict[str, Floats]:
    named = settings["errors"] or {}
    numeric_features(features, named, "--error")
    return {name: side[column] for name, column in named.items()}


def _checked(column: str, sigma: Floats, values: Floats) -> Floats:
    sigma = np.where(np.isnan(values), 0.0, sigma)
    if faults := int((~((sigma >= 0) & (sigma < np.inf))).sum()):
        raise InputError(
            f"column {column!r} has {faults:,} errors that are negative, infinite or missing "
            "beside a value; give a standard deviation, or 0 for an exact value"
        )
    return sigma


def _probabilities(problem: Problem) -> Floats:
    """(rows, classes): certain, or from a column for each class, or for all but one."""
    if not (named := problem.settings["class_probabilities"]):
        return np.eye(problem.classes)[problem.y.astype(np.int64)]
    given, absent = np.zeros((len(problem.y), problem.classes)), set(range(problem.classes))
    for label, column in named.items():
        at = find_class(problem.labels, label, "--class-probability")
        if not ((problem.side[column] >= 0) & (problem.side[column] <= 1)).all():
            raise InputError(f"column {column!r} must hold a probability, 0 to 1, in every row")
        given[:, at] = problem.side[column]
        absent.discard(at)
    if len(absent) > 1:
        raise InputError("--class-probability needs a column for each class, or for all but one")
    for at in absent:
        given[:, at] = np.maximum(1 - given.sum(axis=1), 0)
    if (abs(given.sum(axis=1) - 1) > 0.02).any():
        raise InputError("the class probabilities of each row must add up to 1")
    return np.asarray(given / given.sum(axis=1, keepdims=True))


def _fill_edges(edges: Floats, values: Floats, sigma: Floats) -> int:
    """Returns the number of the last bin."""
    cuts, present = candidate_cuts(values), sigma[~np.isnan(values)]
    if len(cuts) and (step := _FINEST * np.quantile(present, 0.25)) > 0:
        cuts = cuts[np.unique(np.floor((cuts - cuts[0]) / step), return_index=True)[1]]
    edges[0], edges[1 : len(cuts) + 1] = -np.inf, cuts
    return len(cuts)


def _grow(
    lesson: Lesson, spans: np.ndarray, weights: Floats, depth: int, rng: np.random.Generator
) -> NodeTree:
    sapling, (features, _), width = Sapling(), lesson.values.shape, lesson.targets.shape[1]
    counts, total = np.empty((MOST_CUTS + 2, width)), np.empty(width)
    order = np.arange(features, dtype=np.int32)
    pending = [(sapling.add(), np.arange(len(weights), dtype=np.int32), weights, spans, depth)]
    while pending:
        node, rows, weights, spans, depth = pending.pop()
        held = weights > 0
        rows, weights = rows[held], weights[held]
        right = np.empty(len(rows))
        rng.shuffle(order)
        f, cut, gain, share = split_node(
            lesson, order if depth else order[:0], spans, rows, weights, right, total, counts
        )
        sapling.nodes[node] |= {"value": total[:-1] / total[-1], "cover": total[-1]}
        if f < 0 or not right.any() or (right == weights).all():
            continue
        split = {"feature": f, "threshold": lesson.edges[f, cut + 1], "gain": gain}
        below = sapling.split(node, **split, missing_right=share > 0.5)
        left_spans, right_spans = spans.copy(), spans.copy()
        left_spans[f, 1], right_spans[f, 0] = cut, cut + 1
        pending.append((below[0], rows, weights - right, left_spans, depth - 1))
        pending.append((below[1], rows, right, right_spans, depth - 1))
    return sapling.tree()
