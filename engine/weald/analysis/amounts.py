"""Reads an amount for each value, such as its error, in any of the forms that callers have."""

from collections.abc import Mapping
from difflib import get_close_matches
from typing import Any

import numpy as np

from weald.errors import InputError, RowError
from weald.model import Schema
from weald.model.arrays import Floats


def read_amounts(what: str, given: Any, schema: Schema, rows: Floats, X: Any = None) -> Floats:
    """(rows, features), with 0 wherever a value is missing, infinite or not a number.

    `given` is one number, one for each feature, one for each value, or either of the last two by
    feature name. `rows` are encoded, and `X` is what they were read from.
    """
    is_number = schema.is_number
    if (named := _by_name(what, given)) is not None:
        amounts = _from_names(what, named, schema, len(rows))
    elif (amounts := _numbers(what, given)).ndim == 0:
        if not 0 <= amounts < np.inf:
            raise InputError(f"{what} must be a finite number, 0 or more")
        amounts = np.where(is_number, amounts, 0.0)
    elif amounts.shape not in (rows.shape, rows.shape[1:], (1, rows.shape[1])):
        raise InputError(
            f"{what} has shape {amounts.shape}; give one number, one for each feature "
            f"{rows.shape[1:]}, one for each value {rows.shape}, or amounts by feature name"
        )
    else:
        _check_order(what, schema, X)

    measured = np.isfinite(rows) & is_number
    if not ((amounts >= 0) & (amounts < np.inf) & (is_number | (amounts == 0))).all():
        _check(what, amounts, schema, measured)
    return np.where(measured, amounts, 0.0)


def _check(what: str, amounts: Floats, schema: Schema, measured: np.ndarray) -> None:
    kinds = np.array([feature.kind for feature in schema.features])
    per_value = amounts.ndim == 2
    # A table leaves the error blank where it leaves the value blank.
    blank = np.isnan(amounts) & (~measured if per_value else kinds != "number")
    if per_value and len(amounts) != len(measured):
        amounts = np.broadcast_to(amounts, measured.shape)
    for faulty, problem in (
        (
            (kinds == "category") & (amounts != 0),
            f"a category cannot have a {what}; give 0, or leave the feature out",
        ),
        (
            (kinds == "number") & ~((amounts >= 0) & (amounts < np.inf)),
            f"{what} must be a finite number, 0 or more",
        ),
    ):
        if len(at := np.argwhere(faulty & ~blank)):
            name = schema.names[at[0, -1]]
            if per_value:
                raise RowError(int(at[0, 0]), name, problem)
            raise InputError(f"feature {name!r}: {problem}")


def _by_name(what: str, given: Any) -> Mapping[Any, Any] | None:
    if isinstance(given, Mapping):
        return given
    if isinstance(given, list | tuple) and given and isinstance(given[0], Mapping):
        if any(not isinstance(each, Mapping) or each.keys() != given[0].keys() for each in given):
            raise InputError(f"every record of {what} must name the same features")
        return {name: [record[name] for record in given] for name in given[0]}
    if hasattr(given, "columns"):
        import narwhals as nw

        try:
            frame = nw.from_native(given, eager_only=True)
        except nw.exceptions.DuplicateError:
            raise InputError(f"two columns of {what} have the same name") from None
        return {column.name: column.to_numpy() for column in frame.iter_columns()}
    if hasattr(given, "keys") and all(isinstance(name, str) for name in given.index):
        return dict(given)  # a pandas series, such as frame.std()
    return None


def _from_names(what: str, named: Mapping[Any, Any], schema: Schema, rows: int) -> Floats:
    index = schema.positions
    columns: dict[int, Floats] = {}
    for key, given in named.items():
        name = _spelled(schema, key)
        if name not in index:
            close = get_close_matches(name[:100], schema.names[:5000], n=1)
            cure = f"; did you mean {close[0]!r}?" if close else ""
            raise InputError(f"{what} names {name[:80]!r}, which is not a feature{cure}")
        if index[name] in columns:
            raise InputError(f"{what} names {name!r} twice")
        column = columns[index[name]] = _numbers(f"the {what} of {name!r}", given)
        if column.shape not in ((), (rows,)):
            raise InputError(
                f"the {what} of {name!r} has shape {column.shape}; "
                f"give one number, or one for each of the {rows:,} rows"
            )
    per_value = any(column.ndim for column in columns.values())
    amounts = np.zeros((rows, len(index)) if per_value else len(index))
    for at, column in columns.items():
        amounts[..., at] = column
    return amounts


def _numbers(what: str, given: Any) -> Floats:
    try:
        if isinstance(given, np.ma.MaskedArray):
            given = np.ma.filled(given.astype(np.float64), np.nan)
        return np.asarray(given, np.float64)
    except (TypeError, ValueError, OverflowError):
        raise InputError(f"{what} must be numbers, in rows of equal length") from None


def _check_order(what: str, schema: Schema, X: Any) -> None:
    """Columns find their features by name, so an array beside them could follow either order."""
    if isinstance(X, list | tuple) and X:
        X = X[0]
    if isinstance(X, np.ndarray):
        keys = X.dtype.names or ()
    else:
        keys = X if isinstance(X, Mapping) else getattr(X, "column_names", None)
        keys = getattr(X, "columns", ()) if keys is None else keys
    names = tuple(_spelled(schema, key) for key in keys)
    if names != schema.names and not schema.positions.keys().isdisjoint(names):
        raise InputError(
            f"the rows' columns are not in the model's order, so an array of {what} is ambiguous; "
            f"give {what} by feature name"
        )


def _spelled(schema: Schema, key: Any) -> str:
    name = str(key)
    if schema.naming == "underscored" and " " in name and name not in schema.positions:
        return name.replace(" ", "_")
    return name
