"""How arrays travel. The client and the server both use this module."""

import math
from typing import Any

import numpy as np
from google.protobuf.struct_pb2 import ListValue, Value

from weald_client.errors import InputError
from weald_client.v1 import data_pb2 as data

_STORED: dict[int, np.dtype[Any]] = {
    data.DATA_TYPE_FLOAT64: np.dtype("<f8"),
    data.DATA_TYPE_FLOAT32: np.dtype("<f4"),
    data.DATA_TYPE_INT64: np.dtype("<i8"),
    data.DATA_TYPE_INT32: np.dtype("<i4"),
    data.DATA_TYPE_BOOL: np.dtype("?"),
    data.DATA_TYPE_TEXT: np.dtype("<i4"),
}
_BY_DTYPE = {
    np.dtype(np.float32): data.DATA_TYPE_FLOAT32,
    np.dtype(np.int32): data.DATA_TYPE_INT32,
}
_BY_KIND = {
    "f": data.DATA_TYPE_FLOAT64,
    "i": data.DATA_TYPE_INT64,
    "u": data.DATA_TYPE_INT64,
    "b": data.DATA_TYPE_BOOL,
    "U": data.DATA_TYPE_TEXT,
    "O": data.DATA_TYPE_TEXT,
}
_MOST_DIMENSIONS = 8
# An empty array's other dimensions cost nothing to send, and would cost a server time to walk.
_MOST_HOLLOW = 1 << 17
_EXACT_INTEGERS = 2**53


def write_array(message: data.Array, array: np.ndarray, readable: bool = False) -> None:
    """Fill `message` with an array of numbers, flags or texts. In place, which saves a copy."""
    message.type = kind = _BY_DTYPE.get(array.dtype) or _BY_KIND[array.dtype.kind]
    message.shape.extend(array.shape)
    if readable:
        _write_list(message.values, array.tolist())
    elif kind == data.DATA_TYPE_TEXT:
        texts = array.ravel().tolist()
        codes = {text: code for code, text in enumerate(dict.fromkeys(texts))}
        message.texts.extend(codes)
        message.data = np.fromiter(map(codes.get, texts), _STORED[kind], len(texts)).tobytes()
    else:
        message.data = array.astype(_STORED[kind], copy=False).tobytes()


def write_numbers(message: data.Array, numbers: Any, name: str) -> None:
    """Fill `message` with a caller's argument `name`, unless that is None."""
    if numbers is None:
        return
    try:
        array = np.asarray(numbers, np.float64)
    except (TypeError, ValueError):
        raise InputError(f"{name} must be an array of numbers") from None
    write_array(message, array)


def write_labels(message: data.Array, labels: Any) -> None:
    """Fill `message` with a caller's true outcomes, unless they are None."""
    if labels is None:
        return
    try:
        if (array := np.asarray(labels)).dtype.kind in "fiub":
            write_array(message, array)
        else:  # written out, since the entries may differ in type, and the server names a wrong one
            message.values.extend(np.asarray(labels, object).tolist())
    except (TypeError, ValueError):
        raise InputError("labels must be a column or table of text or numbers") from None


def read_labels(message: data.Array) -> Any:
    return read_list(message.values) if message.HasField("values") else read_array(message)


def read_array(message: data.Array, most_hollow: float = _MOST_HOLLOW) -> np.ndarray:
    """The array in `message`. Packed numbers are read-only, and texts are objects."""
    if message.HasField("values"):
        return _written_out(message)
    kind, shape, content = message.type, message.shape[:], message.data
    stored = _STORED.get(kind)
    if stored is None:
        raise InputError("an array needs a type, a shape and data, or else values")
    if len(shape) > _MOST_DIMENSIONS or (
        not content and math.prod(filter(None, shape)) > most_hollow
    ):
        raise InputError("an array's shape is too large")
    if math.prod(shape) * stored.itemsize != len(content):
        raise InputError(
            f"an array of shape {tuple(shape)} needs {math.prod(shape) * stored.itemsize} bytes "
            f"of data, and has {len(content)}"
        )
    array = np.ndarray(shape, stored, content)
    if kind != data.DATA_TYPE_TEXT:
        return array
    if ((array < 0) | (array >= len(message.texts))).any():
        raise InputError("an array holds an index that is outside its texts")
    texts: np.ndarray = np.array(message.texts[:], object)[array.ravel()]
    return texts.reshape(shape)


def read_reply(message: data.Array) -> np.ndarray:
    """As `read_array`, but writable, and with texts as NumPy strings, as the library gives them."""
    array = read_array(message, math.inf)
    return array.astype(str) if array.dtype == object else array.copy()


def read_value(value: Value) -> Any:
    """A JSON value as Python has it."""
    kind = value.WhichOneof("kind")
    if kind is None or kind == "null_value":
        return None
    if kind == "list_value":
        return read_list(value.list_value)
    return object() if kind == "struct_value" else getattr(value, kind)


def read_list(values: ListValue) -> list[Any]:
    return [read_value(value) for value in values.values]


def _written_out(message: data.Array) -> np.ndarray:
    if message.data:
        raise InputError("an array has both data and values; send one")
    is_text = message.type == data.DATA_TYPE_TEXT
    try:
        array = np.array(
            read_list(message.values), object if is_text else _STORED.get(message.type, "f8")
        )
        if not array.size and math.prod(filter(None, message.shape)) > _MOST_HOLLOW:
            raise ValueError
        return array.reshape(message.shape[:]) if message.shape else array
    except (TypeError, ValueError, OverflowError):
        raise InputError("an array's values must be numbers, in lists of one length") from None


def _write_list(message: ListValue, values: list[Any]) -> None:
    """Not `ListValue.extend` alone, which takes several times as long over a number."""
    message.SetInParent()
    add = message.values.add
    for value in values:
        if type(value) is float and math.isfinite(value):
            add().number_value = value
        elif type(value) is list:
            _write_list(add().list_value, value)
        else:
            message.append(_for_json(value))


def _for_json(value: Any) -> Any:
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else "Infinity" if value > 0 else "-Infinity"
    return str(value) if isinstance(value, int) and abs(value) > _EXACT_INTEGERS else value
