"""Makes rows that sit where a wrong conversion would show: on and beside the thresholds."""

from collections.abc import Collection, Iterator

import numpy as np

from weald.conversion.floats import as_float32
from weald.model import Feature, Model
from weald.model.arrays import Floats, Integers

# Kept apart, so that a library's refusal of one kind does not cost the rows of the others.
_KINDS = ("plain", "missing", "extreme")
_MOST_CELLS = 2_000_000
_ODD_SHARE = 0.15


def probe_batches(model: Model, count: int, float32s: Collection[int]) -> Iterator[Floats]:
    """Up to `count` rows of each kind."""
    by_feature = model.splits_by_feature()
    return (_rows(model, by_feature, kind, count, float32s) for kind in _KINDS)


def _rows(
    model: Model, by_feature: list[Integers], kind: str, count: int, float32s: Collection[int]
) -> Floats:
    """Numbers and category codes, all of which the schema allows."""
    rng = np.random.default_rng(_KINDS.index(kind))
    trees, features = model.trees, model.schema.features
    count = max(8, min(count, _MOST_CELLS // len(features)))
    columns = []
    for at, (feature, splits) in enumerate(zip(features, by_feature, strict=True)):
        if feature.kind == "category":
            column = rng.integers(max(len(feature.categories), 1), size=count).astype(np.float64)
        else:
            thresholds = trees.threshold[rng.choice(splits, count) if len(splits) else splits]
            column = _around(rng, thresholds[np.abs(thresholds) < 1e38], count)
        if odd := _odd_values(feature, kind):
            column = np.where(rng.random(count) < _ODD_SHARE, rng.choice(odd, count), column)
        if feature.kind != "category":
            if at in float32s:
                column = as_float32(np.clip(column, -1e30, 1e30)).astype(np.float64)
            column = np.clip(column, *feature.valid_range)
            column = np.where(np.isin(column, feature.excluded), 0.0, column)
        columns.append(column)
    return np.column_stack(columns)


def _around(rng: np.random.Generator, thresholds: Floats, count: int) -> Floats:
    at = rng.choice(thresholds, count) if len(thresholds) else np.zeros(count)
    narrow = as_float32(at)
    near = [at, narrow]
    near += [np.nextafter(each, end) for each in (at, narrow) for end in (-np.inf, np.inf)]
    return np.array(near, np.float64)[rng.integers(len(near), size=count), np.arange(count)]


def _odd_values(feature: Feature, kind: str) -> list[float]:
    if kind == "missing":
        return [np.nan] if feature.allow_missing else []
    if kind == "plain":
        return []
    if feature.kind == "category":
        return [len(feature.categories)] if feature.allow_unseen else []
    # scikit-learn looks for infinities by summing, so the largest finite numbers are left out.
    ends = [end if np.isinf(end) else np.clip(end, -1e30, 1e30) for end in feature.valid_range]
    return [0.0, *ends, *(feature.missing_range or ())]
