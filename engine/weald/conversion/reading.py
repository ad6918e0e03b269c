"""What every reader returns, and the parts of a schema that they all build alike."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from weald.errors import ConversionError
from weald.model import Head, Label, Model, Target
from weald.model.schema import Link, Task


@dataclass(frozen=True, eq=False)
class Reading:
    """A converted model, with the habits of its library that pipelines and the check allow for."""

    model: Model
    float32_sums: bool = False
    sparse_gaps_are_missing: bool = False
    stated_link: bool = False  # the library does not know the link, so only its margins count
    needs_names: bool = False
    # Positions of the columns that the library takes as pandas categoricals, with None for a
    # missing value, and as float32.
    categoricals: frozenset[int] = frozenset()
    nones: frozenset[int] = frozenset()
    float32s: frozenset[int] = frozenset()

    def with_targets(self, *targets: Target) -> "Reading":
        schema = replace(self.model.schema, targets=targets)
        return replace(self, model=replace(self.model, schema=schema))


def feature_names(given: Iterable[Any] | None, count: int) -> tuple[list[str], Any]:
    """The names, and the schema's `naming`."""
    if given is None:
        return [f"x{index}" for index in range(count)], "generated"
    return [str(name) for name in given], "given"


def plain_labels(values: Iterable[Any], what: str = "class labels") -> tuple[Label, ...]:
    labels = tuple(value.item() if isinstance(value, np.generic) else value for value in values)
    if getattr(values, "dtype", np.dtype(int)).kind in ("m", "M") or not all(
        isinstance(label, Label) for label in labels
    ):
        raise ConversionError(f"{what} must be text, numbers or booleans; recode them and refit")
    return labels


def choose_link(objective: str, known: Mapping[str, Link], stated: Link | None) -> Link:
    own = known.get(objective)
    if own and stated and own != stated:
        raise ConversionError(
            f"the objective {objective!r} has the link {own!r}, not {stated!r}; "
            "state a link only for a custom objective"
        )
    if not (link := own or stated):
        raise ConversionError(
            f"the objective {objective!r} is custom or unknown, so its link is too; state what "
            "turns its margin into an answer, such as link='identity', 'sigmoid' or 'softmax'"
        )
    return link


def linked_targets(
    link: Link, outputs: int, classes: Sequence[Label] | None, scale: float = 1.0
) -> tuple[Task, tuple[Target, ...]]:
    """A regression for each margin if there are no `classes`, and else one classification."""
    if link == "softmax" and (not classes or outputs == 1):
        raise ConversionError("the link 'softmax' needs a classifier with a margin for each class")
    if not classes:
        return "regression", tuple(Target((Head(at, 1, link, scale),)) for at in range(outputs))
    return "classification", (Target((Head(0, outputs, link, scale),), tuple(classes)),)


def of_one_label(targets: Sequence[Target]) -> tuple[Target, ...]:
    """For outputs that all describe one quantity, as its quantiles do."""
    return (targets[0], *(replace(target, auxiliary=True) for target in targets[1:]))


def multilabel_targets(link: Link, outputs: int) -> tuple[Task, tuple[Target, ...]]:
    return "classification", tuple(Target((Head(at, 1, link),), (0, 1)) for at in range(outputs))
