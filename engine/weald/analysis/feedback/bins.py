"""The bins in which residuals are summed. Versions share them, so they hold values, not codes."""

import zlib
from dataclasses import dataclass
from typing import Self

import numpy as np

from weald.model import Feature, Label, Model
from weald.model.arrays import Floats, Integers
from weald.model.profile import EDGES, MISSING, UNSEEN, VALUE_BINS

_DECILES = np.arange(1, 10) / 10


@dataclass(frozen=True)
class FeatureBins:
    edges: tuple[float, ...] = ()
    categories: tuple[str, ...] = ()  # those with a bin each; the others share them, by hash

    @classmethod
    def choose(cls, feature: Feature, thresholds: Floats) -> Self:
        if feature.kind == "category":
            return cls(categories=tuple(map(_name, feature.categories[:VALUE_BINS])))
        distinct = np.unique(thresholds)
        edges = distinct if len(distinct) <= EDGES else np.quantile(thresholds, _DECILES)
        return cls(tuple(edges.tolist()))

    def of(self, feature: Feature, column: Floats) -> Integers:
        """The bin of each encoded value."""
        if feature.kind == "category":
            own = {name: number for number, name in enumerate(self.categories)}
            codes, where = np.unique(np.nan_to_num(column).astype(np.int64), return_inverse=True)
            names = [_name(feature.categories[c]) for c in codes if c < len(feature.categories)]
            known = [own.get(name, zlib.crc32(name.encode()) % VALUE_BINS) for name in names]
            bins = np.array([*known, UNSEEN])[where]
        else:
            bins = np.searchsorted(self.edges, column)
        return np.where(np.isnan(column), MISSING, bins)


def thresholds_by_feature(model: Model) -> list[Floats]:
    """They lie where the training values did, so they stand in for a reference."""
    each = (model.trees.threshold[splits] for splits in model.splits_by_feature())
    return [own[np.abs(own) < np.finfo(np.float32).max] for own in each]


def _name(category: Label) -> str:
    return category if isinstance(category, str) else str(float(category))
