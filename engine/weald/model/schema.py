"""What goes into a forest and what comes out."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np

from weald.model.arrays import Flags, Floats, require

Label = str | int | float | bool
Task = Literal["regression", "classification", "anomaly"]
Link = Literal["identity", "sigmoid", "softmax", "exp", "softplus", "signed_square", "step"]


@dataclass(frozen=True)
class Feature:
    """One column of input.

    A category is known to the trees by its code: its position in `categories`, or
    `len(categories)` if it is not there. An "ignored" column may hold anything or be left out.
    """

    name: str
    kind: Literal["number", "category", "ignored"] = "number"
    categories: tuple[Label, ...] = ()
    # How a number finds its category. "truncate" reads 2.7 as 2 and -0.5 as 0, like LightGBM;
    # "floor_float32" rounds to float32 and then down, like XGBoost.
    match: Literal["exact", "truncate", "floor_float32"] = "exact"
    allow_unseen: bool = True
    allow_missing: bool = True
    # Both ranges include their ends. Numbers in the first count as missing; any other number
    # outside the second is refused.
    missing_range: tuple[float, float] | None = None
    valid_range: tuple[float, float] = (-math.inf, math.inf)
    excluded: tuple[float, ...] = ()  # single numbers that are refused

    def __post_init__(self) -> None:
        about = f"feature {self.name!r}"
        require(self.kind == "category" or not self.categories, f"{about} cannot have categories")
        texts = sum(isinstance(category, str) for category in self.categories)
        require(texts in (0, len(self.categories)), f"{about} mixes text and numeric categories")
        keys = self.categories if texts else [float(category) for category in self.categories]
        require(len(set(keys)) == len(keys), f"{about} lists a category twice")
        require(all(key == key for key in keys), f"{about} lists NaN as a category")
        require(self.kind == "number" or not self.excluded, f"{about} cannot exclude numbers")
        require(all(map(math.isfinite, self.excluded)), f"{about} excludes a non-finite number")
        for low, high in filter(None, (self.missing_range, self.valid_range)):
            require(low <= high, f"{about} has an empty range")

    @property
    def is_text(self) -> bool:
        return bool(self.categories) and isinstance(self.categories[0], str)

    @property
    def set_bytes(self) -> int:
        """The size of a split's category set: a bit for each code, the unseen one included."""
        return len(self.categories) // 8 + 1

    def decoded(self, codes: Floats, missing: object = math.nan) -> np.ndarray:
        """The category of each code, as an object. The unseen code gets a stand-in."""
        pool = np.array([*self.categories, unseen_among(self.categories), missing], object)
        return pool.take(np.nan_to_num(codes, nan=-1).astype(np.int64))


def unseen_among(categories: Sequence[Any]) -> Label:
    """A value of the categories' own kind that is none of them."""
    if categories and isinstance(categories[0], str):
        return f"{max(categories, key=len)}?"
    return 2 * int(max(map(abs, categories), default=0)) + 7


@dataclass(frozen=True)
class Curve:
    """Maps one score to a probability: 1 / (1 + exp(a·score + b)), or along points (x, y).

    "temperature" maps a probability p to (p + b) ** a, and scales the classes to add up to 1.
    "logit_sigmoid" is "sigmoid" of p's logit. Both first keep p at least `clip` from 0 and 1.
    """

    kind: Literal["sigmoid", "isotonic", "temperature", "logit_sigmoid"]
    a: float = 0.0
    b: float = 0.0
    x: tuple[float, ...] = ()
    y: tuple[float, ...] = ()
    clip: float = 0.0

    def __post_init__(self) -> None:
        require(np.isfinite([self.a, self.b, *self.x, *self.y]), "a calibration is not finite")
        if self.kind == "isotonic":
            require(len(self.x) == len(self.y) > 0, "an isotonic curve needs as many x as y")
            require(np.diff(self.x) >= 0, "an isotonic curve's x must not decrease")
        require(0 <= self.clip < 0.5, "a curve's clip must be from 0 to under 0.5")
        if self.kind == "temperature":
            require(self.b + self.clip > 0, "a temperature curve needs b or clip above 0")
        if self.kind == "logit_sigmoid":
            require(1 - self.clip < 1, "a logit_sigmoid curve needs a clip above 0")


@dataclass(frozen=True)
class Head:
    """Turns the margins `first` to `first + width` into scores: link(scale · margin).

    A classifier's single score p stands for the two probabilities (1 - p, p). `curves` then
    calibrate the scores: one for the second of two classes, or else one a class.
    """

    first: int = 0
    width: int = 1
    link: Link = "identity"
    scale: float = 1.0
    curves: tuple[Curve, ...] = ()


@dataclass(frozen=True)
class Cutoff:
    """Chooses class `positive` of two when a score is at least `value`, and else the other.

    The score is that class's probability, or the margin, whose sign is flipped for class 0.
    """

    on: Literal["probability", "margin"]
    value: float
    positive: int = 1


@dataclass(frozen=True)
class Target:
    """One thing that is predicted, as the mean of its heads' scores.

    Without a cutoff, the most probable class is chosen, and the first one on a tie. An `auxiliary`
    target says more about the one before it, such as its variance, and has no labels and no loss.
    """

    heads: tuple[Head, ...] = (Head(),)
    classes: tuple[Label, ...] = ()
    cutoff: Cutoff | None = None
    auxiliary: bool = False

    def __post_init__(self) -> None:
        classes = len(self.classes)
        require(self.heads, "a target has no head")
        require(not (self.auxiliary and classes), "an auxiliary target cannot have classes")
        require(len({type(label) for label in self.classes}) <= 1, "class labels differ in type")
        require(len(set(self.classes)) == classes, "a class label is listed twice")
        for head in self.heads:
            require(
                head.width == max(classes, 1) or (head.width, classes) == (1, 2),
                f"a head of {head.width} margins cannot score {classes} classes",
            )
            require(
                len(head.curves) in (0, 1 if classes == 2 else classes),
                f"{len(head.curves)} curves cannot calibrate {classes} classes",
            )
            require(
                all(curve.kind != "temperature" or curve == head.curves[0] for curve in head.curves)
                and len({curve.kind == "temperature" for curve in head.curves}) < 2,
                "a temperature curve must be the same for every class",
            )
            require(math.isfinite(head.scale), "a link's scale is not finite")
        if self.cutoff:
            require(classes == 2 and self.cutoff.positive in (0, 1), "a cutoff needs two classes")
            require(not math.isnan(self.cutoff.value), "a cutoff is NaN")
            require(
                self.cutoff.on == "probability" or [head.width for head in self.heads] == [1],
                "a cutoff on the margin needs a target with one margin",
            )


@dataclass(frozen=True)
class Schema:
    """A forest's features and targets.

    `naming` says where the feature names come from. "generated" names (x0, x1, ...) let a data
    frame's columns match by position; "underscored" names also match with spaces for underscores.
    """

    task: Task
    features: tuple[Feature, ...]
    targets: tuple[Target, ...] = (Target(),)
    naming: Literal["given", "generated", "underscored"] = "given"

    def __post_init__(self) -> None:
        require(self.features, "there are no features")
        require(len(set(self.names)) == len(self.names), "two features have the same name")
        require(self.targets, "there are no targets")
        require(not self.targets[0].auxiliary, "the first target cannot be auxiliary")
        require(
            all(bool(target.classes) == (self.task != "regression") for target in self.targets),
            "every target must have classes, unless the task is regression, when none may",
        )

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(feature.name for feature in self.features)

    @cached_property
    def labelled_targets(self) -> tuple[Target, ...]:
        return tuple(target for target in self.targets if not target.auxiliary)

    @cached_property
    def positions(self) -> dict[str, int]:
        return {name: at for at, name in enumerate(self.names)}

    @cached_property
    def is_number(self) -> Flags:
        """One flag a feature."""
        return np.array([feature.kind == "number" for feature in self.features])
