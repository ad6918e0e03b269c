"""What a trainer is given and what it returns."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from weald.forest import Forest
from weald.model import Feature, Label, Model
from weald.model.arrays import Flags, Floats
from weald.training.dataset import Dataset
from weald.training.design import Slot


@dataclass(frozen=True, eq=False)
class Problem:
    X: Floats  # (rows, slots); NaN only for a trainer that takes gaps
    y: Floats  # (rows,) values, or indices of classes
    classes: int  # 0 for a regression; every class has a row
    weights: Floats | None  # (rows,) from the class weights
    slots: list[Slot]  # what each column of X is
    features: tuple[Feature, ...]  # what `Slot.feature` counts
    side: dict[str, Floats]  # the rows' values in `Options.side_columns`
    settings: Mapping[str, Any]  # the trainer's own, with the user's over them
    seed: int
    progress: Callable[[float], None]  # takes the share that is done
    labels: tuple[Label, ...] = ()  # the classes' own names


@dataclass(frozen=True, eq=False)
class Fitted:
    """`model` reads the columns of `Problem.X`, and its classes are their indices."""

    model: Model
    out_of_bag: Flags | None = None  # (rows, trees)


@dataclass(frozen=True)
class Trainer:
    title: str
    fit: Callable[[Problem], Fitted]
    # Every setting that it takes, with its default. None is for `fit` to choose.
    settings: Mapping[str, Any] = field(default_factory=dict)
    takes_gaps: bool = True  # or else they are filled with the median, beside a flag
    two_classes_only: bool = False
    classes_only: bool = False
    bootstraps: bool = False  # `Fitted.out_of_bag` is given
    # `Report.extras`, from a forest, rows that it has not seen, and the settings.
    assess: Callable[[Forest, Dataset, Mapping[str, Any]], list[tuple[str, str]]] | None = None
