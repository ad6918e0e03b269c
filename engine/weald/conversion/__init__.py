"""Turns other libraries' models into Weald's. docs/models.md says which, and by what rules."""

import os
from pathlib import Path
from typing import Any, get_args

from weald.conversion.estimators import Options, read_estimator
from weald.conversion.files import read_file, read_onnx
from weald.conversion.oracle import Oracle, float32_columns
from weald.conversion.reading import Reading
from weald.errors import ConversionError, InvalidModelError
from weald.model import Model
from weald.model.schema import Link


def to_model(
    source: Any, *, trust_pickle: bool = False, link: Link | None = None, sample: Any = None
) -> tuple[Model, Oracle | None]:
    """Convert a fitted model or a saved one. There is an oracle if the library's model is at hand.

    `sample` is rows as callers will have them. Only their types matter.
    """
    if link is not None and link not in get_args(Link):
        raise ConversionError(f"there is no link {link!r}; use one of {', '.join(get_args(Link))}")
    path = Path(source) if isinstance(source, str | os.PathLike) else None
    try:
        if path:
            source = read_file(path, link, trust_pickle)
        elif type(source).__name__ == "ModelProto":
            source = read_onnx(source, link)
        if isinstance(source, Reading):
            return source.model, None
        reading = read_estimator(source, Options(link, float32_columns(sample)))
    except (ConversionError, InvalidModelError) as error:
        raise ConversionError(f"{path}: {error}" if path else str(error)) from None
    return reading.model, Oracle(source, reading)
