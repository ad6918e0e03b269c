"""Reads rows as callers have them into one numeric matrix, with the schema's columns in order."""

import sys
from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from itertools import repeat
from operator import itemgetter
from typing import Any

import numpy as np

from weald.errors import InputError, RowError
from weald.model import Feature, Schema
from weald.model.arrays import Floats

_NUMERIC_KINDS = "biuf"
_NOT_FOUND = -1.0
_FEW_ROWS = 200


class TableReader:
    """Text categories come out as codes. Numbers are left for the encoder to check."""

    def __init__(self, schema: Schema) -> None:
        self._schema = schema
        self._index = {name: index for index, name in enumerate(schema.names)}
        self._codes = {
            index: {None: np.nan}
            | {text: float(code) for code, text in enumerate(feature.categories)}
            for index, feature in enumerate(schema.features)
            if feature.is_text
        }
        self.all_numbers = not self._codes and all(f.kind != "ignored" for f in schema.features)

    def read(self, X: Any) -> np.ndarray:
        if isinstance(X, np.ndarray):
            return self._from_array(X)
        if isinstance(X, Mapping):
            return self._from_columns(self._match(list(X)), list(X.values()))
        if isinstance(X, list | tuple):
            if X and isinstance(X[0], Mapping):
                return self._from_records(X)
            return self._from_lists(X)
        return self._from_frame(X)

    def _from_array(self, array: np.ndarray) -> np.ndarray:
        features = len(self._index)
        if array.ndim != 2 or array.shape[1] != features:
            if array.dtype.names:
                return self.read({name: array[name] for name in array.dtype.names})
            columns = f"its columns are {_listed(self._schema.names)}"
            raise InputError(
                f"the rows have shape {array.shape}, and this model needs (rows, {features}); "
                + (columns if array.ndim == 2 else "one row is a matrix of one row")
            )
        if type(array) is not np.ndarray:
            array = np.asarray(_unmasked(array))
        return self._from_matrix(range(features), array)

    def _from_matrix(self, order: Sequence[int], matrix: np.ndarray) -> np.ndarray:
        if not self.all_numbers or matrix.dtype.kind not in _NUMERIC_KINDS:
            return self._from_columns(order, list(matrix.T))
        return matrix if isinstance(order, range) else matrix[:, np.argsort(order)]

    def _from_lists(self, rows: Sequence[Any]) -> np.ndarray:
        features = len(self._index)
        for number, row in enumerate(rows):
            if not isinstance(row, list | tuple | np.ndarray) or len(row) != features:
                raise InputError(f"row {number} must be a list of {features} values, one a feature")
        if not rows:
            return np.empty((0, features))
        return self._from_columns(range(features), list(zip(*rows, strict=True)))

    def _from_records(self, records: Sequence[Any]) -> np.ndarray:
        names = records[0].keys()
        for number, record in enumerate(records):
            if not isinstance(record, Mapping) or record.keys() != names:
                odd = set(record) ^ set(names) if isinstance(record, Mapping) else names
                raise InputError(
                    f"rows 0 and {number} differ in naming {_listed(sorted(map(str, odd)))}; "
                    "give every row the same features, with None for a missing value"
                )
        columns = [list(map(itemgetter(name), records)) for name in names]
        return self._from_columns(self._match(list(names)), columns)

    def _from_frame(self, X: Any) -> np.ndarray:
        if hasattr(X, "toarray"):
            raise InputError(
                "libraries disagree on whether a sparse matrix's gaps are zero or missing; "
                "pass X.toarray(), with NaN for what is missing"
            )
        names, cells = _frame_cells(X)
        by_position = (
            self._schema.naming == "generated"
            and len(names) == len(self._index)
            and self._index.keys().isdisjoint(map(str, names))
        )
        order = range(len(names)) if by_position else self._match(names)
        return (
            self._from_columns(order, cells)
            if isinstance(cells, list)
            else self._from_matrix(order, cells)
        )

    def _match(self, names: Sequence[Any]) -> Sequence[int]:
        """The feature that each of the caller's names stands for."""
        index = self._index
        if tuple(names) == self._schema.names:
            return range(len(names))
        names = [str(name) for name in names]
        if self._schema.naming == "underscored":
            names = [name if name in index else name.replace(" ", "_") for name in names]
        given = set(names)
        unknown = [name for name in names if name not in index]
        absent = [
            f.name for f in self._schema.features if f.kind != "ignored" and f.name not in given
        ]
        if unknown:
            close = get_close_matches(unknown[0][:100], absent[:5000], n=1)
            cure = f"did you mean {close[0]!r}?" if close else f"send only {_listed(list(index))}"
            raise InputError(f"the model has no feature {_listed(unknown)}; {cure}")
        if absent:
            raise InputError(
                f"the rows lack the feature {_listed(absent)}; "
                "send every feature, even where its value is missing"
            )
        if len(given) < len(names):
            raise InputError("two columns have the same name")
        return [index[name] for name in names]

    def _from_columns(self, order: Sequence[int], columns: Sequence[Any]) -> Floats:
        features = self._schema.features
        for index, column in zip(order, columns, strict=True):
            if (
                isinstance(column, str | bytes | Mapping)
                or not hasattr(column, "__len__")
                or getattr(column, "ndim", 1) != 1
            ):
                raise InputError(
                    f"feature {features[index].name!r} must be a column of values; "
                    "send one row as a list of one record"
                )
            if len(column) != len(columns[0]):
                raise InputError(
                    f"feature {features[index].name!r} has {len(column)} values, "
                    f"and {features[order[0]].name!r} has {len(columns[0])}"
                )
        matrix = np.full((len(features), len(columns[0]) if columns else 0), np.nan)
        for index, column in zip(order, columns, strict=True):
            if index in self._codes:
                matrix[index] = _text_codes(features[index], self._codes[index], _unmasked(column))
            elif features[index].kind != "ignored":
                matrix[index] = _numbers(features[index], _unmasked(column))
        return matrix.T


def _frame_cells(X: Any) -> tuple[list[Any], np.ndarray | list[np.ndarray]]:
    """A data frame's names, and its cells as a matrix or as columns."""
    import narwhals as nw

    # pandas takes as long to hand over one column as Weald takes to score a hundred rows.
    if nw.dependencies.is_pandas_dataframe(X):
        if len(X) <= _FEW_ROWS or all(
            isinstance(each, np.dtype) and each.kind in "iuf" for each in set(X.dtypes)
        ):
            return X.columns.tolist(), X.to_numpy()
        return X.columns.tolist(), [column.to_numpy() for _, column in X.items()]
    try:
        is_batch = hasattr(X, "column_names") and not nw.dependencies.is_pyarrow_table(X)
        frame = (
            nw.from_arrow(X, backend="pyarrow") if is_batch else nw.from_native(X, eager_only=True)
        )
    except TypeError:
        raise InputError(
            "rows must be an array, a data frame, a dict of columns or a list of records, "
            f"not {type(X).__name__}"
        ) from None
    except nw.exceptions.DuplicateError:
        raise InputError("two columns have the same name") from None
    # Arrow's to_numpy turns the nulls of a dictionary column into some category.
    return frame.columns, [
        np.array(column.to_list(), object) if column.dtype == nw.Categorical else column.to_numpy()
        for column in frame.iter_columns()
    ]


def _unmasked(cells: Any) -> Any:
    return np.ma.filled(cells.astype(object), np.nan) if np.ma.isMaskedArray(cells) else cells


def _numbers(feature: Feature, column: Any) -> np.ndarray:
    if getattr(getattr(column, "dtype", None), "kind", "") in ("m", "M", "c"):
        raise InputError(f"feature {feature.name!r} takes numbers, not {column.dtype}")
    try:
        numbers = np.asarray(column, np.float64)
        if numbers.ndim == 1:
            return numbers
    except (TypeError, ValueError, OverflowError):
        pass
    return np.array([_number(feature, row, value) for row, value in enumerate(column)])


def _number(feature: Feature, row: int, value: Any) -> float:
    try:
        return np.nan if _is_missing(value) else float(value)
    except (TypeError, ValueError, OverflowError):
        # "from None", because Python's own message quotes the value.
        raise RowError(
            row, feature.name, "the value is not a number; send a number or a missing value"
        ) from None


def _text_codes(feature: Feature, codes: Mapping[Any, float], column: Any) -> Floats:
    values = column.tolist() if isinstance(column, np.ndarray) else list(column)
    try:
        found = np.fromiter(map(codes.get, values, repeat(_NOT_FOUND)), np.float64, len(values))
    except TypeError:
        raise InputError(f"feature {feature.name!r} takes one text a row") from None
    for row in np.flatnonzero(found == _NOT_FOUND).tolist():
        if isinstance(values[row], str):
            found[row] = len(feature.categories)
        elif _is_missing(values[row]):
            found[row] = np.nan
        else:
            problem = (
                f"the categories are text, such as {feature.categories[0]!r}; "
                "send text, not a number, a date or a code"
            )
            raise RowError(row, feature.name, problem)
    return found


def _is_missing(value: Any) -> bool:
    pandas = sys.modules.get("pandas")
    return value is None or (pandas is not None and value is pandas.NA) or bool(value != value)


def _listed(names: Sequence[str], most: int = 8) -> str:
    shown = ", ".join(repr(name[:80]) for name in names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most} more"
