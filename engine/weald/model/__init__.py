"""A forest as plain data: its schema, its arrays, their validation and the file format."""

from weald.model.model import Model, Origin
from weald.model.reference import Reference
from weald.model.schema import Curve, Cutoff, Feature, Head, Label, Schema, Target
from weald.model.trees import Trees

__all__ = [
    "Curve",
    "Cutoff",
    "Feature",
    "Head",
    "Label",
    "Model",
    "Origin",
    "Reference",
    "Schema",
    "Target",
    "Trees",
]
