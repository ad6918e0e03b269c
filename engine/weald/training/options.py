"""What a training job can be told. docs/training.md describes each option."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, Literal

from weald.errors import InputError

MAX_TREES = 100_000


def setting(least: float | None = None, most: float = 2**31 - 1) -> Any:
    """An option that only some trainers take. None leaves it to the trainer."""
    return field(default=None, metadata={"range": None if least is None else (least, most)})


@dataclass(frozen=True, kw_only=True)
class Options:
    target: str | None = None
    unsupervised: bool = False
    task: Literal["classification", "regression"] | None = None
    drop: Sequence[str] = ()
    keep: Sequence[str] = ()
    categories: Sequence[str] = ()  # columns whose numbers are codes
    id_column: str | None = None
    test_column: str | None = None
    probes: bool = False
    seed: int = 0

    method: str = "forest"
    trees: int | None = setting(1, MAX_TREES)
    split_features: int | float | str | None = setting()
    criterion: Literal["gini", "entropy"] | None = setting()
    depth: int | None = setting(1)
    leaves: int | None = setting(2)
    min_leaf: int | None = setting(1)
    min_split: int | None = setting(2)
    min_gain: float | None = setting(0, 1e300)
    learning_rate: float | None = setting(1e-6, 10)
    variance_penalty: float | None = setting(0, 1)
    class_weights: Literal["balanced"] | Mapping[Any, float] | None = setting()
    errors: Mapping[str, str] | None = setting()  # from a feature to its column of errors
    class_probabilities: Mapping[Any, str] | None = setting()  # from a class to its column
    radius: float | Mapping[str, float] | None = setting()

    def __post_init__(self) -> None:
        for name in ("drop", "keep", "categories"):
            if isinstance(value := getattr(self, name), str):
                object.__setattr__(self, name, (value,))
        if self.unsupervised == (self.target is not None):
            raise InputError("name the column to predict with --target, or else say --unsupervised")
        for name, allowed in (
            ("task", ("classification", "regression")),
            ("criterion", ("gini", "entropy")),
        ):
            if getattr(self, name) not in (None, *allowed):
                raise InputError(f"{flag(name)} must be {' or '.join(allowed)}")
        if not 0 <= self.seed < 2**32:
            raise InputError("--seed must be from 0 to 4294967295")
        for each in fields(self):
            value, span = getattr(self, each.name), each.metadata.get("range")
            if value is not None and span and not span[0] <= value <= span[1]:
                raise InputError(f"{flag(each.name)} must be from {span[0]:g} to {span[1]:,.10g}")

    @property
    def settings(self) -> dict[str, Any]:
        """The options that only some trainers take, where they are given."""
        given = {each.name: getattr(self, each.name) for each in fields(self) if each.metadata}
        return {name: value for name, value in given.items() if value is not None}

    @property
    def side_columns(self) -> list[str]:
        """Numeric columns that a trainer reads from `Problem.side`, and that are no features."""
        columns = [*(self.errors or {}).values(), *(self.class_probabilities or {}).values()]
        return list(dict.fromkeys(columns))


def flag(name: str) -> str:
    name = {"errors": "error", "class_probabilities": "class_probability"}.get(name, name)
    return f"--{name.replace('_', '-')}"
