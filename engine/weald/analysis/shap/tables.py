"""What the SHAP kernels need besides the rows."""

from functools import cache

import numpy as np

from weald.kernels.paths import Paths, link_paths
from weald.kernels.quadrature import POINTS
from weald.model import Model
from weald.model.arrays import Floats


def trace_paths(model: Model) -> Paths:
    trees, topology = model.trees, model.trees.topology
    right_share = np.full(trees.splits, 0.5)
    if (cover := trees.leaf_cover) is not None:
        cover = cover / (cover.max() or 1.0)
        nodes = np.concatenate([topology.subtree_sums(cover), cover[::-1]])  # indexed by ~leaf too
        whole = nodes[: trees.splits]
        np.divide(nodes[trees.children[:, 1]], whole, out=right_share, where=whole > 0)
    paths = Paths(
        trees.tree_start,
        trees.tree_output,
        trees.feature,
        trees.threshold,
        trees.missing_right,
        trees.children,
        model.is_category,
        trees.category_sets,
        trees.leaf_value,
        depth=topology.depth,
        above=np.zeros(trees.splits, np.int32),
        earlier=np.zeros(trees.splits, np.int32),
        right_share=right_share,
        share_before=np.ones(trees.splits),
        most_features=np.zeros(trees.count, np.int32),
        most_splits=int(np.diff(trees.tree_start).max()),
        most_depth=topology.max_depth,
    )
    link_paths(paths)
    return paths


def expected_margins(model: Model, paths: Paths) -> Floats:
    """(outputs,): the margins when no feature is known."""
    trees = model.trees
    reach = np.ones(trees.splits + trees.leaves)  # indexed by ~leaf too
    for level in trees.topology.levels:
        share = paths.right_share[level, None]
        reach[trees.children[level]] = reach[level, None] * np.hstack([1 - share, share])
    weighted = reach[trees.splits :][::-1, None] * trees.leaf_value
    sums = np.zeros((trees.outputs // trees.width, trees.width))
    by_tree = np.add.reduceat(weighted, trees.topology.leaf_start[:-1])
    np.add.at(sums, trees.tree_output // trees.width, by_tree)
    return sums.ravel() / trees.divisor + trees.base


def quadrature_rules(paths: Paths) -> Floats:
    """Gauss-Legendre rules on [0, 1], as `rule_for` reads them."""
    needed = np.unique((paths.most_features + 1) // 2)
    rules = np.zeros((needed[-1] + 1, 2, -(-needed[-1] // POINTS) * POINTS))
    rules[:, 0] = 0.5
    for points in needed[needed > 0].tolist():
        rules[points, :, :points] = _rule(points)
    return rules


@cache
def _rule(points: int) -> Floats:
    places, weights = np.polynomial.legendre.leggauss(points)
    return np.array([(places + 1) / 2, weights / 2])


def coalition_shares(paths: Paths) -> Floats:
    """[b, a] = (a - 1)! b! / (a + b)!, and 0 where a is 0."""
    counts = np.arange(paths.most_features.max() + 1)
    a, b = counts[None, 1:], counts[1:, None]
    shares = np.zeros((len(counts), len(counts)))
    shares[:, 1:] = np.cumprod(np.vstack([1 / a, b / (a + b)]), axis=0)
    return shares
