"""The ways in: convert a model, publish it, load it."""

import os
from dataclasses import replace
from datetime import UTC, datetime

from weald.conversion import to_model
from weald.forest import Forest
from weald.registry import Registry
from weald.rollout import add_version, read_version


def convert(model: object) -> Forest:
    """Convert a fitted model, or the path of a saved one."""
    return model if isinstance(model, Forest) else Forest(to_model(model))


def publish(registry: str | os.PathLike[str], name: str, model: object) -> int:
    """Store `model` as the next version of `name`, and return the version's number."""
    converted = convert(model).model
    origin = replace(converted.origin, published=datetime.now(UTC).isoformat(timespec="seconds"))
    return add_version(Registry(registry), name, replace(converted, origin=origin))


def load(registry: str | os.PathLike[str], name: str, version: int | str | None = None) -> Forest:
    """Load a published forest: the live version, unless a number or an alias names another."""
    return Forest(read_version(Registry(registry), name, version))
