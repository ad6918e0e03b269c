"""Makes rows that sit where a wrong conversion would show: on and beside the thresholds."""

from collections.abc import Collection

import numpy as np

from weald.conversion.floats import as_float32
from weald.model import Feature, Model
from weald.model.arrays import Floats

# Kept apart, so that a library's refusal of one kind does not cost the rows of the others.
KINDS = ("plain", "missing", "extreme")
_MOST_CELLS = 2_000_000
_ODD_SHARE = 0.15


def probe_rows(model: Model, kind: str, count: int, float32s: Collection[int] = ()) -> Floats:
    """Numbers and category codes, all of which the schema allows."""
    rng = np.random.default_rng(KINDS.index(kind))
    trees, features = model.trees, model.schema.features
    count = max(8, min(count, _MOST_CELLS // len(features)))
    sample = rng.permutation(trees.splits)[: 20 * count * len(features)]
    sample = sample[np.argsort(trees.feature[sample], kind="stable")]
    ends = np.searchsorted(trees.feature[sample], np.arange(len(features) + 1))
    columns = []
    for at, feature in enumerate(features):
        if feature.kind == "category":
            column = rng.integers(max(len(feature.categories), 1), size=count).astype(np.float64)
        else:
            thresholds = trees.threshold[sample[ends[at] : ends[at + 1]]]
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
