"""A row's way through one tree, in words."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from itertools import chain
from numbers import Integral

import numpy as np

from weald.engine.threads import map_slices
from weald.engine.traversal import Traversal
from weald.errors import InputError
from weald.model import Feature, Model
from weald.model.arrays import Floats

_MOST_LISTED = 12


@dataclass(frozen=True)
class Step:
    feature: str
    question: str
    answer: str  # "yes" or "no", or for a missing value "missing, taken as yes" or "... no"

    def __str__(self) -> str:
        return f"{self.question} {self.answer}"


@dataclass(frozen=True)
class DecisionPath:
    steps: tuple[Step, ...]
    leaf: int  # as `Forest.leaves` numbers it
    values: tuple[float, ...]  # the leaf's

    def __str__(self) -> str:
        values = ", ".join(f"{value:.4g}" for value in self.values)
        return "\n".join([*map(str, self.steps), f"Leaf {self.leaf}: {values}"])


@dataclass(frozen=True)
class Question:
    text: str
    right_is_yes: bool
    about_missing: bool = False


def decision_paths(
    model: Model, tree: int, rows: Floats, traversal: Traversal
) -> list[DecisionPath]:
    if not isinstance(tree, Integral) or not 0 <= tree < model.trees.count:
        raise InputError(f"the tree must be a whole number from 0 to {model.trees.count - 1}")
    depth = model.trees.topology.max_depth
    ask = cache(partial(question, model))

    def trace(part: slice) -> list[DecisionPath]:
        leaves = traversal.leaves(rows[part])[:, tree].tolist()
        return [_path(model, ask, tree, *each) for each in zip(leaves, rows[part], strict=True)]

    return list(chain(*map_slices(trace, len(rows), traversal.row_cost + 20_000 * depth)))


def _path(
    model: Model, ask: Callable[[int], Question], tree: int, leaf: int, row: Floats
) -> DecisionPath:
    trees, steps = model.trees, []
    node = trees.topology.root[tree]
    while node >= 0:
        right = bool(leaf >= trees.topology.middle_leaf[node])
        asked, index = ask(node), trees.feature[node]
        answer = "yes" if right == asked.right_is_yes else "no"
        if np.isnan(row[index]) and not asked.about_missing:
            answer = f"missing, taken as {answer}"
        steps.append(Step(model.schema.names[index], asked.text, answer))
        node = trees.children[node, int(right)]
    return DecisionPath(
        tuple(steps), int(trees.leaf_id[leaf]), tuple(trees.leaf_value[leaf].tolist())
    )


def question(model: Model, split: int) -> Question:
    trees = model.trees
    feature, threshold = model.schema.features[trees.feature[split]], float(trees.threshold[split])
    if feature.kind == "category":
        packed = trees.category_sets[int(threshold) :][: feature.set_bytes]
        goes_right = np.unpackbits(packed, count=len(feature.categories) + 1, bitorder="little")
        # Naming the side that unseen categories do not take makes "no" true of them too.
        if (named := np.flatnonzero(goes_right != goes_right[-1])).size:
            return Question(_membership(feature, named), not goes_right[-1])
        present_right = bool(goes_right[-1])
    elif feature.valid_range[0] <= threshold < min(feature.valid_range[1], 1e300):
        return Question(f"Is {feature.name} {_above(threshold)}?", True)
    else:
        present_right = threshold < 0
    if present_right == trees.missing_right[split]:
        return Question(f"Is {feature.name} anything at all?", present_right, True)
    return Question(f"Is {feature.name} missing?", not present_right, True)


def _membership(feature: Feature, codes: np.ndarray) -> str:
    listed = ", ".join(repr(feature.categories[code]) for code in codes[:_MOST_LISTED])
    more = f" and {len(codes) - _MOST_LISTED} more" if len(codes) > _MOST_LISTED else ""
    return f"Is {feature.name} {'one of ' if len(codes) > 1 else ''}{listed}{more}?"


def _above(threshold: float) -> str:
    """Short, since the last digits of a threshold come from its library's float32 rounding.

    A library that asks "x < 5" has its threshold just under 5, and "above 5" would misstate it.
    """
    short = float(f"{threshold:.7g}") if abs(threshold) > 1e-30 else 0.0
    return f"{'above' if short <= threshold else 'at least'} {short:.12g}"
