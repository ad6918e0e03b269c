"""Weald: convert, publish and score decision forests."""

from weald.errors import WealdError
from weald.forest import Forest
from weald.publishing import convert, load, publish

__all__ = ["Forest", "WealdError", "convert", "load", "publish"]
