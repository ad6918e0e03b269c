"""The protocol's tensors, as arrays. BYTES are UTF-8 text, held as objects."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from weald.errors import InputError

_DTYPES: dict[str, np.dtype[Any]] = {
    "BOOL": np.dtype("?"),
    "BYTES": np.dtype(object),
    **{f"FP{8 * size}": np.dtype(f"<f{size}") for size in (2, 4, 8)},
    **{f"INT{8 * size}": np.dtype(f"<i{size}") for size in (1, 2, 4, 8)},
    **{f"UINT{8 * size}": np.dtype(f"<u{size}") for size in (1, 2, 4, 8)},
}
_DATATYPES = {dtype: name for name, dtype in _DTYPES.items()}


def datatype_of(array: np.ndarray) -> str:
    return _DATATYPES.get(array.dtype, "BYTES")


def from_raw(name: str, datatype: str, shape: Sequence[int], raw: bytes | memoryview) -> np.ndarray:
    dtype = _dtype(name, datatype)
    if datatype == "BYTES":
        return from_elements(name, datatype, shape, _split(name, bytes(raw)))
    if len(raw) % dtype.itemsize:
        raise InputError(f"input {name!r} has {len(raw)} bytes, which is not whole {datatype}s")
    return _shaped(name, np.frombuffer(raw, dtype), shape)


def from_elements(name: str, datatype: str, shape: Sequence[int], elements: Any) -> np.ndarray:
    """`elements` is a flat or nested list, with None for a missing value."""
    dtype = _dtype(name, datatype)
    try:
        if datatype == "BYTES":
            cells = np.array(elements, object).reshape(-1)
            texts = (cell.decode() if type(cell) is bytes else cell for cell in cells)
            return _shaped(name, np.fromiter(texts, object, len(cells)), shape)
        # Integers as floats, so that they can be missing and no fraction is dropped unnoticed.
        with np.errstate(over="ignore"):
            array = np.array(elements, dtype if dtype.kind == "f" else np.float64)
    except InputError:
        raise
    except (TypeError, ValueError, OverflowError):
        kind = "text in UTF-8" if datatype == "BYTES" else "numbers, in lists of one length"
        raise InputError(f"input {name!r} is {datatype}, so its data must be {kind}") from None
    return _shaped(name, array, shape)


def to_raw(array: np.ndarray) -> bytes:
    if array.dtype in _DATATYPES and array.dtype != object:
        return array.tobytes()
    return b"".join(len(text).to_bytes(4, "little") + text for text in to_texts(array))


def to_texts(array: np.ndarray) -> list[bytes]:
    return [str(text).encode() for text in array.ravel().tolist()]


def _dtype(name: str, datatype: str) -> np.dtype[Any]:
    if datatype not in _DTYPES:
        raise InputError(f"input {name!r} needs a datatype, one of {', '.join(_DTYPES)}")
    return _DTYPES[datatype]


def _shaped(name: str, array: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    if len(shape) not in (1, 2) or min(shape) < 0 or max(shape) >= 2**32:
        raise InputError(f"the shape of input {name!r} must be [rows] or [rows, columns]")
    if math.prod(shape) != array.size or (array.ndim > 1 and list(array.shape) != list(shape)):
        raise InputError(
            f"input {name!r} has the shape {list(shape)}, and data of shape {list(array.shape)}"
        )
    return array.reshape(shape)


def _split(name: str, raw: bytes) -> list[bytes]:
    texts, at = [], 0
    while at < len(raw):
        start = at + 4
        at = start + int.from_bytes(raw[at:start], "little")
        texts.append(raw[start:at])
    if at > len(raw):
        raise InputError(f"input {name!r} is BYTES, so each element needs its length before it")
    return texts
