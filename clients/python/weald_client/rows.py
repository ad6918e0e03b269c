"""How rows travel. The client and the server both use this module."""

import sys
from collections.abc import Sequence
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np

from weald_client.arrays import read_array, read_list, read_value, write_array
from weald_client.errors import InputError
from weald_client.tables import NUMERIC_KINDS, PLAIN_NUMBERS, differing_records, to_table
from weald_client.v1 import data_pb2 as data

_OTHER_TYPE = -1


def write_rows(message: data.Rows, X: Any) -> None:
    """Pack an array, a data frame, a dict of columns or a list of records into `message`."""
    cells, names, ordered = to_table(X)
    if isinstance(cells, list):
        columns = [_packed(message, index, column) for index, column in enumerate(cells)]
        cells = np.array(columns).T if columns else np.empty((0, 0))
    if names:
        message.names.extend(map(str, names))
        message.ordered = ordered
    narrow = cells.dtype == np.float32
    write_array(message.matrix, cells if narrow else cells.astype(np.float64, copy=False))


def count_rows(message: data.Rows) -> int:
    """How many rows `message` claims to hold, found without reading them."""
    if not message.HasField("matrix"):
        return len(message.records)
    matrix = message.matrix
    shape = matrix.shape
    written_out = len(matrix.values.values) if matrix.HasField("values") else 0
    return max(shape[0] if shape else 0, written_out)


def is_readable(message: data.Rows) -> bool:
    """Whether the rows are written out, as a person would type them."""
    return not message.HasField("matrix") or message.matrix.HasField("values")


def read_rows(message: data.Rows, features: Sequence[str], named: bool = True) -> Any:
    """The rows as an array or a dict of columns, for a model to check.

    `features` are the model's names, and `named` is false if it was trained without any.
    """
    if not message.HasField("matrix"):
        if not message.records:
            raise InputError("the request has no rows; send records or a matrix")
        return _from_records([record.fields for record in message.records], features)
    if message.records:
        raise InputError("the rows have both records and a matrix; send one")

    names = message.names[:]
    in_order = (
        not names
        or tuple(names) == features
        or (
            message.ordered
            and not named
            and len(names) == len(features)
            and set(names).isdisjoint(features)
        )
    )
    matrix = _matrix(message.matrix, len(features))
    if names and len(names) != matrix.shape[1]:
        raise InputError(f"there are {len(names)} names for {matrix.shape[1]} columns")
    if in_order and (not message.dictionaries or matrix.shape[1] != len(features)):
        return matrix

    columns = dict(zip(features if in_order else names, _columns(message, matrix), strict=True))
    if len(columns) < matrix.shape[1]:
        raise InputError("two columns have the same name")
    return columns


def _from_records(records: list[Any], features: Sequence[str]) -> Any:
    """A matrix if they hold just the features, as numbers, and otherwise a dict of columns."""
    given = set(records[0])
    complete = given == set(features)
    names = features if complete else sorted(given)
    _check_sizes(records, given)
    # Going through a map's own keys is slow, and most values are numbers.
    cells = [
        (value := record[name]).number_value or read_value(value)
        for record in records
        for name in names
    ]
    _check_sizes(records, given)  # looking up a name that a record lacks has added it
    if complete and PLAIN_NUMBERS.issuperset(map(type, cells)):
        return np.array(cells, np.float64).reshape(len(records), len(names))
    return {name: cells[column :: len(names)] for column, name in enumerate(names)}


def _check_sizes(records: list[Any], names: set[str]) -> None:
    for number, record in enumerate(records):
        if len(record) != len(names):
            raise differing_records(number, set(record) ^ names)


def _packed(message: data.Rows, index: int, column: Any) -> np.ndarray:
    """A column as numbers: its own, or indices into a dictionary that is added to `message`."""
    if hasattr(column, "dtype"):
        column = np.ma.filled(column.astype(object), np.nan) if np.ma.is_masked(column) else column
        array = np.asarray(column)
        if array.dtype.kind in NUMERIC_KINDS:
            return array if array.dtype == np.float32 else array.astype(np.float64, copy=False)
        # tolist would turn some dates into integers.
        column = list(array) if array.dtype.kind in "mM" else array.tolist()
    if PLAIN_NUMBERS.issuperset(map(type, column)):
        return np.array(column, np.float64)

    try:
        codes: dict[Any, float] = dict.fromkeys(column, _OTHER_TYPE)
    except TypeError:
        column = [value if value.__hash__ else object() for value in column]
        codes = dict.fromkeys(column, _OTHER_TYPE)
    missing = getattr(sys.modules.get("pandas"), "NA", None)
    texts, numbers = [], []
    for value in codes:
        if isinstance(value, str):
            texts.append(value)
        elif value is None or value is missing or value != value:
            codes[value] = np.nan
        elif isinstance(value, Real | Decimal | np.bool_) and not isinstance(value, np.timedelta64):
            numbers.append(value)
    codes.update((value, code) for code, value in enumerate([*texts, *numbers]))
    message.dictionaries.add(column=index, texts=texts, numbers=map(float, numbers))
    return np.fromiter(map(codes.__getitem__, column), np.float64, len(column))


def _matrix(message: data.Array, features: int) -> np.ndarray:
    if message.HasField("values"):
        # Not read_array: a row may mix text and numbers, and the model names a wrong cell.
        rows = read_list(message.values)
        if not all(isinstance(row, list) and len(row) == len(rows[0]) for row in rows):
            raise InputError("a matrix's values must be lists of one length, one a row")
        cells = [cell for row in rows for cell in row]
        matrix = np.fromiter(cells, object).reshape(len(rows), len(rows[0]) if rows else 0)
    else:
        matrix = read_array(message)
    if matrix.ndim != 2:
        raise InputError(f"the matrix has shape {matrix.shape}, and must be (rows, {features})")
    return np.empty((0, features)) if matrix.shape == (0, 0) else matrix


def _columns(message: data.Rows, matrix: np.ndarray) -> list[np.ndarray]:
    columns = list(matrix.T)
    for dictionary in message.dictionaries:
        index = dictionary.column
        if index >= len(columns) or columns[index].dtype.kind not in NUMERIC_KINDS:
            raise InputError(
                f"the dictionary for column {index} must be its only one, in a packed matrix "
                "that has such a column"
            )
        # The last two are where a missing value and the code -1 point.
        values = np.array([*dictionary.texts, *dictionary.numbers, None, object()], object)
        known, codes = len(values) - 2, columns[index]
        given = codes[~np.isnan(codes)]
        if ((given < _OTHER_TYPE) | (given >= known) | (given > np.floor(given))).any():
            raise InputError(f"column {index} holds an index that is outside its dictionary")
        columns[index] = values[np.where(np.isnan(codes), known, codes).astype(np.intp)]
    return columns
