"""The model file. docs/model-format.md is its specification."""

import dataclasses
import hashlib
import math
from pathlib import Path
from typing import Any, Literal, get_origin

import msgpack
import msgspec
import numpy as np

from weald.errors import InvalidModelError
from weald.model.arrays import require
from weald.model.model import Model

MAGIC = "weald"
FORMAT = 1
_PREFIX = b"\x94" + msgpack.packb(MAGIC)


@dataclasses.dataclass(frozen=True)
class _StoredArray:
    dtype: Literal["bool", "uint8", "uint16", "uint32", "int32", "int64", "float32", "float64"]
    shape: tuple[int, ...]
    data: bytes


def to_bytes(model: Model) -> bytes:
    packer = msgpack.Packer(default=_to_plain, autoreset=False)
    packer.pack(model)
    body = packer.getbuffer()
    packed: bytes = msgpack.packb([MAGIC, FORMAT, hashlib.sha256(body).digest(), body])
    return packed


def from_bytes(content: bytes) -> Model:
    require(content.startswith(_PREFIX), "this is not a Weald model file")
    _, format_number, checksum, rest = _decode(content, tuple[str, Any, Any, msgspec.Raw])
    require(
        format_number == FORMAT,
        f"the file has format {format_number!r:.20} and this Weald reads format {FORMAT}; "
        "upgrade Weald",
    )
    body = _decode(rest, memoryview)  # not a copy, since a model may take much of the memory
    require(
        hashlib.sha256(body).digest() == checksum,
        "the checksum does not match, so the file is corrupt; copy or publish it again",
    )
    model: Model = _decode(body, Model)
    return model


def read(path: Path) -> Model:
    # Not mapped: a mapped file that someone overwrites kills the process.
    try:
        return from_bytes(path.read_bytes())
    except InvalidModelError as error:
        raise InvalidModelError(f"{path}: {error}") from None


def _decode(content: Any, kind: Any) -> Any:
    try:
        return msgspec.msgpack.decode(content, type=kind, dec_hook=_to_array)
    except msgspec.ValidationError as error:
        raise InvalidModelError(str(error)) from None
    except (msgspec.DecodeError, UnicodeError, RecursionError, TypeError, OverflowError) as error:
        raise InvalidModelError(f"the file is truncated or corrupt ({error})") from None


def _to_plain(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        little_endian = np.ascontiguousarray(value, value.dtype.newbyteorder("<"))
        data = little_endian.reshape(-1).view(np.uint8).data
        return {"dtype": value.dtype.name, "shape": value.shape, "data": data}
    if isinstance(value, np.generic):
        return value.item()
    return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}


def _to_array(wanted: Any, value: Any) -> np.ndarray:
    assert (get_origin(wanted) or wanted) is np.ndarray
    stored = msgspec.convert(value, _StoredArray)
    dtype = np.dtype(stored.dtype)
    require(
        all(0 <= length < 2**31 for length in stored.shape)
        and math.prod(stored.shape) * dtype.itemsize == len(stored.data),
        "an array's shape does not match its bytes",
    )
    # The copy is aligned and writable, as arrays made in memory are, so kernels compile once.
    return np.frombuffer(stored.data, dtype.newbyteorder("<")).astype(dtype).reshape(stored.shape)
