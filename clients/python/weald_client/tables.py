"""Takes rows as callers have them apart, without importing any data frame library."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from weald_client.errors import InputError

NUMERIC_KINDS = "biuf"
PLAIN_NUMBERS = frozenset({float, int, bool, type(None), np.float64, np.float32, np.int64})


class Table(NamedTuple):
    """`cells` is a (rows, columns) array of numbers, or else a list of columns."""

    cells: np.ndarray | list[Any]
    names: Sequence[Any] = ()
    ordered: bool = False


def to_table(X: Any) -> Table:
    if isinstance(X, np.ndarray):
        return _from_array(X)
    if isinstance(X, Mapping):
        return Table(_checked_columns(X), list(X))
    if isinstance(X, list | tuple):
        return _from_records(X) if X and isinstance(X[0], Mapping) else Table(_from_lists(X))
    if hasattr(X, "iloc") and hasattr(X, "columns"):
        return Table(_from_pandas(X), list(X.columns), ordered=True)
    if hasattr(X, "get_columns"):  # Polars
        return Table([column.to_numpy() for column in X.get_columns()], X.columns, ordered=True)
    if hasattr(X, "column_names"):
        return Table([_from_arrow(column) for column in X.columns], X.column_names, ordered=True)
    if hasattr(X, "toarray"):
        raise InputError(
            "a sparse matrix's gaps could be zero or missing; "
            "send X.toarray(), with NaN for what is missing"
        )
    raise InputError(
        "rows must be an array, a data frame, a dict of columns or a list of records, "
        f"not {type(X).__name__}; send one row as a list of one record"
    )


def differing_records(number: int, odd: Iterable[Any]) -> InputError:
    return InputError(
        f"rows 0 and {number} differ in naming {sorted(map(str, odd))[:8]}; "
        "give every row the same features, with None for a missing value"
    )


def _from_array(array: np.ndarray) -> Table:
    if array.dtype.names:
        return to_table({name: array[name] for name in array.dtype.names})
    if array.ndim != 2:
        raise InputError(
            f"the rows have shape {array.shape}, and must be (rows, features); "
            "one row is a matrix of one row"
        )
    if type(array) is not np.ndarray:
        masked = np.ma.is_masked(array)
        array = np.ma.filled(array.astype(object), np.nan) if masked else np.asarray(array)
    return Table(array if array.dtype.kind in NUMERIC_KINDS else list(array.T))


def _checked_columns(columns: Mapping[Any, Any]) -> list[Any]:
    first = next(iter(columns), None)
    for name, column in columns.items():
        is_list = hasattr(column, "__len__") and not isinstance(column, str | bytes | Mapping)
        if not is_list or getattr(column, "ndim", 1) != 1:
            raise InputError(
                f"feature {name!r} must be a column of values; send one row as a list of one record"
            )
        if len(column) != len(columns[first]):
            raise InputError(
                f"feature {name!r} has {len(column)} values, "
                f"and {first!r} has {len(columns[first])}"
            )
    return [
        _from_arrow(column) if hasattr(column, "to_pylist") else column
        for column in columns.values()
    ]


def _from_records(records: Sequence[Any]) -> Table:
    names = records[0].keys()
    for number, record in enumerate(records):
        if not isinstance(record, Mapping) or record.keys() != names:
            odd = set(record) ^ set(names) if isinstance(record, Mapping) else names
            raise differing_records(number, odd)
    return Table(_from_lists([[record[name] for name in names] for record in records]), list(names))


def _from_lists(rows: Sequence[Any]) -> np.ndarray | list[Any]:
    for number, row in enumerate(rows):
        if not isinstance(row, list | tuple | np.ndarray) or len(row) != len(rows[0]):
            raise InputError(f"row {number} must be a list of values; one row alone is [[1, 2, 3]]")
    if rows and PLAIN_NUMBERS.issuperset(map(type, chain.from_iterable(rows))):
        return np.array(rows, np.float64)
    return list(zip(*rows, strict=True))


def _from_pandas(frame: Any) -> np.ndarray | list[Any]:
    if all(isinstance(kind, np.dtype) and kind.kind in "iuf" for kind in frame.dtypes):
        matrix: np.ndarray = frame.to_numpy()
        return matrix
    return [column.to_numpy() for _, column in frame.items()]


def _from_arrow(column: Any) -> Any:
    # Arrow's to_numpy fills a dictionary column's gaps with one of its values.
    is_dictionary = hasattr(column.type, "index_type")
    return column.to_pylist() if is_dictionary else column.to_numpy(zero_copy_only=False)
