"""What preprocessing does to one column on its way from the caller to the trees."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from weald.model import Label
from weald.model.arrays import Floats


class Operation:
    """Takes floats, or objects if the column may hold categories."""

    finite = False  # whether it refuses infinities

    def apply(self, values: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def refuses(self, values: np.ndarray) -> np.ndarray:
        return np.zeros(len(values), np.bool_)

    def rising(self, numbers: Floats) -> Floats:
        """`apply` as it treats ordinary numbers: a function that never decreases."""
        return numbers


@dataclass(eq=False)
class Scale(Operation):
    """`change` works in place and in `dtype`, as the scaler itself does."""

    change: Callable[[np.ndarray], object]
    dtype: type = np.float64
    finite: bool = True
    mean: float | None = None  # that a StandardScaler subtracts
    is_standard: bool = False

    def apply(self, values: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):
            numbers: np.ndarray = values.astype(self.dtype)
            infinite = np.isinf(numbers)
            ends = numbers[infinite]
            self.change(numbers)
        numbers[infinite] = ends  # past any clipping, so that they can still be refused
        return numbers.astype(np.float64, copy=False)

    def rising(self, numbers: Floats) -> Floats:
        return self.apply(numbers)


@dataclass(eq=False)
class Impute(Operation):
    markers: tuple[Any, ...]  # the values that count as missing
    fill: Any
    finite: bool = True

    def apply(self, values: np.ndarray) -> np.ndarray:
        filled = values.astype(object if isinstance(self.fill, str) else values.dtype)
        filled[self._marked(values)] = self.fill
        return filled

    def refuses(self, values: np.ndarray) -> np.ndarray:
        takes_nan = any(marker != marker for marker in self.markers)
        return np.asarray((values != values) & (not takes_nan))

    def _marked(self, values: np.ndarray) -> np.ndarray:
        each = [values != values if mark != mark else values == mark for mark in self.markers]
        return np.asarray(np.any(each, axis=0))


class Indicate(Impute):
    """1 for a missing value, and 0 for any other."""

    def apply(self, values: np.ndarray) -> np.ndarray:
        return self._marked(values).astype(np.float64)


@dataclass(eq=False)
class Encode(Operation):
    """Gives a value's position in `known`, or `len(known)`. A `Look` always follows."""

    known: list[Any]  # NaN and None may be among them
    allow_unseen: bool
    finite: bool = True
    _position: dict[Any, int] = field(init=False)

    def __post_init__(self) -> None:
        self._position = {_key(value): at for at, value in enumerate(self.known)}

    def apply(self, values: np.ndarray) -> np.ndarray:
        unseen = len(self.known)
        return np.array([self._position.get(_key(value), unseen) for value in values.tolist()])

    def refuses(self, values: np.ndarray) -> np.ndarray:
        return np.asarray((self.apply(values) == len(self.known)) & (not self.allow_unseen))


@dataclass(eq=False)
class Look(Operation):
    """An encoder's output for each position: `table`, or if `hot` is given, where it is that."""

    table: np.ndarray
    hot: int | None = None

    def apply(self, values: np.ndarray) -> np.ndarray:
        found = self.table[values]
        return np.asarray(found if self.hot is None else found == self.hot, np.float64)


@dataclass(frozen=True)
class Column:
    source: int  # the raw column
    operations: tuple[Operation, ...] = ()
    float32: bool | None = False  # None if the steps must tell
    fitted_as_float32: bool = False  # the step that reads the raw column shows that it was

    @property
    def hides_its_type(self) -> bool:
        """Whether it starts with a StandardScaler, which keeps no trace of a type in training."""
        return any(isinstance(first, Scale) and first.is_standard for first in self.operations[:1])

    def then(self, *operations: Operation, float32: bool | None = False) -> "Column":
        return replace(self, operations=(*self.operations, *operations), float32=float32)

    def first(self, kind: type[Operation]) -> Any:
        return next((each for each in self.operations if isinstance(each, kind)), None)

    def rising(self, numbers: Floats) -> Floats:
        for operation in self.operations:
            numbers = operation.rising(numbers)
        return numbers


class Probe:
    """Some values of a raw column, to be sent down each column that is made from it."""

    def __init__(self, values: np.ndarray) -> None:
        self.values = values
        self.refused = np.zeros(len(values), np.bool_)
        self._encoded: dict[Operation, np.ndarray] = {}  # one-hot columns share their encoder

    def through(self, column: Column) -> np.ndarray:
        values = self.values
        for operation in column.operations:
            if operation in self._encoded:
                values = self._encoded[operation]
                continue
            self.refused |= operation.refuses(values)
            values = operation.apply(values)
            if isinstance(operation, Encode):
                self._encoded[operation] = values
        return values


def is_label(value: Label | None) -> bool:
    return value is not None and value == value


def _key(value: Any) -> Any:
    return math.nan if value != value else value  # a dict finds NaN only as the same object
