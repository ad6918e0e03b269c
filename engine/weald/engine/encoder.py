"""The one check of rows against a schema, and their encoding for the kernels."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from weald.engine.tables import TableReader
from weald.errors import InputError, RowError
from weald.kernels import cells
from weald.kernels.frozen import with_frozen
from weald.kernels.matrix import Screen
from weald.model import Feature, Schema
from weald.model.arrays import Floats

_MATCHES = {"exact": cells.EXACT, "truncate": cells.TRUNCATE, "floor_float32": cells.FLOOR_FLOAT32}


@dataclass(slots=True, eq=False)
class Rows:
    """Rows that `Forest.encode` has checked. That forest's methods take them without more work.

    `values` is (rows, features): numbers, category codes, and NaN where a value is missing.
    """

    values: Floats
    encoder: "Encoder"

    def __post_init__(self) -> None:
        self.values = np.ascontiguousarray(self.values, np.float64)
        if self.values.shape[1:] != self.encoder.row_shape:
            raise InputError("encoded rows are taken whole, by a slice or an array of rows")

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, which: slice | np.ndarray) -> "Rows":
        return Rows(self.values[which], self.encoder)


class Encoder:
    def __init__(self, schema: Schema) -> None:
        self._features = schema.features
        self._reader = TableReader(schema)
        self.row_shape = (len(schema.features),)
        self._plain_row = self.row_shape if self._reader.all_numbers else None
        rules = []
        vocabulary: list[tuple[float, int]] = []
        for feature in schema.features:
            rules.append(_rule(feature, len(vocabulary)))
            if not feature.is_text:
                listed = feature.categories or feature.excluded
                vocabulary += sorted((float(value), code) for code, value in enumerate(listed))
        recoded = [
            feature.kind == "category" or bool(feature.missing_range or feature.excluded)
            for feature in schema.features
        ]
        self._rules = cells.Rules(
            table=np.array(rules, np.float64).T.copy(),
            recoded=np.flatnonzero(recoded).astype(np.int32),
            vocabulary=np.array(vocabulary, np.float64).reshape(-1, 2).T.copy(),
        )
        # Rows that pass the screen need no encoding.
        self.screen = None if any(recoded) else _screen(self._rules.table)

    @cached_property
    def _encode_cells(self) -> Callable[[Floats], int]:
        return with_frozen(cells.encode_cells, self._rules, np.empty((0, 0)))

    def table(self, X: object) -> np.ndarray | Rows:
        """`X` as something that `encode` takes, a slice at a time."""
        if type(X) is np.ndarray and X.shape[1:] == self._plain_row and X.dtype.kind == "f":
            return X
        if not isinstance(X, Rows):
            return self._reader.read(X)
        if X.encoder is not self:
            raise InputError("these rows were encoded by another forest")
        return X

    def encode(self, table: np.ndarray | Rows, part: slice = slice(0, None)) -> Floats:
        if isinstance(table, Rows):
            return table.values[part]
        values = np.array(table[part], np.float64, order="C")
        if (fault := self._encode_cells(values)) >= 0:
            raise self._error(fault, part.start)
        return values

    def _error(self, fault: int, first_row: int) -> RowError:
        """What `encode_cells` means by `fault`."""
        cell, problem = divmod(fault, cells.PROBLEM_KINDS)
        row, column = divmod(cell, len(self._features))
        feature = self._features[column]
        return RowError(first_row + row, feature.name, _describe(problem, feature))


def _rule(feature: Feature, start: int) -> tuple[float, ...]:
    if feature.kind == "ignored":
        feature = Feature(feature.name)
    elif feature.is_text:  # its cells already hold codes, to which ranges do not apply
        feature = replace(feature, missing_range=None, valid_range=(-np.inf, np.inf))
    is_category = feature.kind == "category"
    match = _MATCHES[feature.match] if is_category and not feature.is_text else cells.AS_IT_IS
    return (
        *feature.valid_range,
        feature.allow_missing,
        *(feature.missing_range or (np.inf, -np.inf)),
        feature.allow_unseen or not is_category,
        cells.NONE_OF if feature.excluded else match,
        start,
        len(feature.categories or feature.excluded),
    )


def _screen(rules: Floats) -> Screen:
    lowest, highest = rules[cells.LOWEST].max(), rules[cells.HIGHEST].min()
    return Screen(float(lowest), float(highest), int(rules[cells.ALLOW_MISSING].all()))


def _describe(problem: int, feature: Feature) -> str:
    if problem == cells.MISSING:
        return "the value is missing, and this model takes no missing values here; fill it in"
    if problem == cells.UNSEEN:
        return "this model takes only the categories that it was trained on; send one of those"
    if problem == cells.EXCLUDED:
        return (
            "the value is the training mean to its last digit, which this model cannot score; "
            "if it fills a gap, send a missing value"
        )
    low, high = feature.valid_range
    return f"the value is infinite or too large; send a number from {low:.7g} to {high:.7g}"
