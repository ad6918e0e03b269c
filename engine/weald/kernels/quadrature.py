"""Exact path-dependent SHAP values, by quadrature.

A Shapley value is the integral, over t from 0 to 1, of what knowing a feature adds when each other
feature is known with probability t. For a tree that is a polynomial in t, of lower degree than the
number d of distinct features on a path, so Gauss-Legendre with ⌈d/2⌉ points is exact.

At a given t the tree is a soft one. Say that the splits above on the same feature have kept the
share c of the cover. If the row has followed them all, the feature is known here with probability
t / u, where u = t + c(1 - t). With r the right child's share, and pull = (1 if the row goes right,
else 0) - r, or 0 if the row has left the path on this feature:

    P(right) = r + pull · t / u
    reach(child) = reach(split) · P(child)                      on the way down
    gap = value(right) - value(left)                            on the way up
    value(split) = value(left) + P(right) · gap
    shap[feature] += weight · reach · gap · pull · c / u²

That is about seven operations a split and a point, with no tables. shap_block puts rows in the
vector lanes. shap_row puts the points there, which suits a few rows, and can add interactions.
"""

from weald.kernels.jit import inline
from weald.kernels.paths import Paths
from weald.kernels.simd import VECTOR_BYTES, Pointer, Vector, load, pointer, splat
from weald.model.arrays import Floats

POINTS = VECTOR_BYTES // 8


@inline
def rule_for(paths: Paths, rules: Floats, tree: int) -> tuple[int, Pointer, Pointer]:
    """How many points a tree needs, where they are, and their weights.

    `rules[n]` holds the rule of n points as two rows, padded with weight 0 to a multiple of POINTS.
    """
    points, size = int(paths.most_features[tree] + 1) // 2, rules.shape[2]
    return points, pointer(rules, 2 * points * size), pointer(rules, (2 * points + 1) * size)


@inline
def factors(
    at: Pointer, weights: Pointer, point: int, share_before: float
) -> tuple[Vector, Vector]:
    """t / u and weight · c / u², for POINTS points."""
    t, one = load(at, point), splat(1.0)
    inverse = one / (t + (one - t) * share_before)
    return t * inverse, load(weights, point) * inverse * inverse * share_before
