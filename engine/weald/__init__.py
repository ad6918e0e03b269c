"""Weald: convert, publish and score decision forests."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from weald.errors import WealdError
from weald.forest import Forest
from weald.publishing import convert, load, publish

if TYPE_CHECKING:
    from weald.scoring import score
    from weald.training import train

__all__ = ["Forest", "WealdError", "convert", "load", "publish", "score", "train"]

# These bring scikit-learn and Arrow, which a server does not need.
_ON_FIRST_USE = {"score": "weald.scoring", "train": "weald.training"}


def __getattr__(name: str) -> Any:
    if name not in _ON_FIRST_USE:
        raise AttributeError(f"module 'weald' has no attribute {name!r}")
    return getattr(import_module(_ON_FIRST_USE[name]), name)
