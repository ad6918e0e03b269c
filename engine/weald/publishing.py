"""The ways in: convert a model, publish it, load it."""

import os
from dataclasses import replace
from datetime import UTC, datetime

from weald.conversion import to_model
from weald.forest import Forest
from weald.registry import Registry


def convert(model: object) -> Forest:
    """Convert a fitted model, or the path of a saved one."""
    return model if isinstance(model, Forest) else Forest(to_model(model))


def publish(registry: str | os.PathLike[str], name: str, model: object) -> int:
    """Store `model` as the next version of `name`, and return the version's number."""
    converted = convert(model).model
    origin = replace(converted.origin, published=datetime.now(UTC).isoformat(timespec="seconds"))
    return Registry(registry).add(name, replace(converted, origin=origin))


def load(registry: str | os.PathLike[str], name: str, version: int | str | None = None) -> Forest:
    """Load a published forest: the newest version, unless one is named."""
    return Forest(Registry(registry).read(name, version))
