"""An amount for each value, such as its error, to and from the wire."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from weald_client.arrays import read_array, write_numbers
from weald_client.errors import InputError
from weald_client.tables import to_table
from weald_client.v1 import prediction_pb2 as messages


def write_amounts(message: messages.Amounts, given: Any, what: str) -> None:
    """`given` is None, one number, an array, or numbers or columns by feature name."""
    if given is None:
        return
    is_records = isinstance(given, list | tuple) and given and isinstance(given[0], Mapping)
    if is_records or hasattr(given, "columns"):
        cells, names, _ = to_table(given)
        given = dict(zip(names, cells if isinstance(cells, list) else cells.T, strict=True))
    elif hasattr(given, "keys") and all(isinstance(name, str) for name in given.keys()):  # noqa: SIM118
        given = dict(given)  # a pandas series iterates over its values
    try:
        if isinstance(given, Mapping):
            message.names.extend(map(str, given))
            columns = [np.asarray(column, np.float64) for column in given.values()]
            given = np.stack(np.broadcast_arrays(*columns), axis=-1) if columns else 0.0
        if np.ndim(given) == 0:
            message.every = float(given)
            return
    except (TypeError, ValueError):
        raise InputError(f"{what} must be numbers, in columns of equal length") from None
    write_numbers(message.values, given, what)


def read_amounts(message: messages.Amounts, what: str) -> Any:
    """As `Forest` takes them, which checks the numbers."""
    if message.HasField("every") == message.HasField("values"):
        raise InputError(f"{what} must set either every or values")
    if message.HasField("every"):
        if message.names:
            raise InputError(f"the names of {what} go with its values, and not with every")
        return message.every
    values = read_array(message.values)
    if not message.names:
        return values
    names = message.names[:]
    if len(set(names)) < len(names) or values.shape[-1:] != (len(names),):
        raise InputError(f"{what} must have one distinct name for each column of its values")
    return dict(zip(names, values.T, strict=True))
