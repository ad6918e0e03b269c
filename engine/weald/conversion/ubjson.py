"""Reads the part of Universal Binary JSON that XGBoost writes."""

import io
from typing import Any

import numpy as np

_NUMBERS = {
    marker.encode(): np.dtype(">" + code)
    for marker, code in zip("iUIlLdD", ["i1", "u1", "i2", "i4", "i8", "f4", "f8"], strict=True)
}
_CONSTANTS = {b"Z": None, b"T": True, b"F": False}


def loads(content: bytes) -> Any:
    """Typed arrays come out as NumPy's. Damaged content raises a built-in error."""
    stream = io.BytesIO(content)

    def numbers(marker: bytes, count: int) -> np.ndarray:
        dtype = _NUMBERS[marker]
        return np.frombuffer(stream.read(count * dtype.itemsize), dtype, count)

    def text(marker: bytes) -> str:
        return stream.read(value(marker)).decode()

    def value(marker: bytes) -> Any:
        if marker == b"{":
            return {text(key): value(stream.read(1)) for key in iter(lambda: stream.read(1), b"}")}
        if marker == b"[":
            return array(stream.read(1))
        if marker == b"S":
            return text(stream.read(1))
        return _CONSTANTS[marker] if marker in _CONSTANTS else numbers(marker, 1).item()

    def array(marker: bytes) -> Any:
        if marker == b"$":
            kind, _, count = stream.read(1), stream.read(1), value(stream.read(1))
            return numbers(kind, count)
        if marker == b"#":
            return [value(stream.read(1)) for _ in range(value(stream.read(1)))]
        items = []
        while marker != b"]":
            items.append(value(marker))
            marker = stream.read(1)
        return items

    return value(stream.read(1))
