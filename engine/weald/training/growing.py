"""What Weald's own trainers share: candidate thresholds, a tree under way, and its model."""

from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from typing import Any

import numpy as np

from weald.conversion.nodes import NodeTree, flatten
from weald.errors import InputError
from weald.model import Feature, Head, Model, Origin, Schema, Target
from weald.model.arrays import Floats
from weald.training.problem import Problem

MOST_CUTS = 255


def candidate_cuts(values: Floats) -> Floats:
    """Halfway between neighbouring values: all of them, or those at evenly spaced ranks."""
    ordered = np.sort(values[~np.isnan(values)])
    distinct = np.unique(ordered)
    below = np.arange(len(distinct))
    if len(distinct) > MOST_CUTS + 1:
        ranks = np.arange(1, MOST_CUTS + 1) * len(ordered) // (MOST_CUTS + 1)
        below = np.unique(np.searchsorted(distinct, ordered[ranks]))
    below = below[below < len(distinct) - 1]
    return np.asarray((distinct[below] + distinct[below + 1]) / 2)


def numeric_features(features: Sequence[Feature], names: Iterable[str], option: str) -> list[int]:
    """The position of each name, which must be a number's."""
    known, positions = {feature.name: at for at, feature in enumerate(features)}, []
    for name in names:
        if name not in known:
            cure = "".join(
                f"; did you mean {each!r}?" for each in get_close_matches(name, known, 1)
            )
            raise InputError(f"{option} names {name!r}, which is not among the features{cure}")
        if features[known[name]].kind != "number":
            raise InputError(f"{option} names {name!r}, which is a category; leave it out")
        positions.append(known[name])
    return positions


class Sapling:
    """Nodes are numbered as they are added, and each is a leaf until it is split."""

    def __init__(self) -> None:
        self.nodes: list[dict[str, Any]] = []

    def add(self) -> int:
        split = {"feature": 0, "threshold": 0.0, "missing_right": False, "gain": 0.0}
        self.nodes.append({"left": -1, "right": -1, **split})
        return len(self.nodes) - 1

    def split(self, node: int, **split: Any) -> tuple[int, int]:
        left, right = self.add(), self.add()
        self.nodes[node] |= {"left": left, "right": right, **split}
        return left, right

    def tree(self, output: int = 0) -> NodeTree:
        arrays = {name: np.array([node[name] for node in self.nodes]) for name in self.nodes[0]}
        return NodeTree(**arrays, output=output)  # type: ignore[arg-type]


def as_model(
    problem: Problem, name: str, trees: Sequence[NodeTree], head: Head, **totals: Any
) -> Model:
    features = tuple(Feature(f"x{at}") for at in range(problem.X.shape[1]))
    target = Target((head,), tuple(range(problem.classes)))
    schema = Schema("classification" if problem.classes else "regression", features, (target,))
    return Model(schema, flatten(trees, **totals), Origin("weald", estimator=name))
