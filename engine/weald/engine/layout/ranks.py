"""What each split asks, in terms of ranks."""

from dataclasses import dataclass

import numpy as np

from weald.engine.layout.offsets import int32, starts
from weald.errors import LimitError
from weald.kernels.rank import Ranking
from weald.kernels.walk import FIELDS
from weald.model import Model, Trees
from weald.model.arrays import Flags, Floats, Integers


@dataclass(frozen=True)
class SplitTests:
    ranking: Ranking
    used: Integers  # (splits,) the feature's place in the ranking
    test: Integers  # (splits,) which of the feature's thresholds, or of its `sets`
    sets: list[Flags]  # for each categorical feature, (sets, ranks): the ranks that go right


def distinct_tests(model: Model) -> SplitTests:
    trees = model.trees
    counts = np.bincount(trees.feature, minlength=len(model.is_category))
    numeric = np.flatnonzero((counts > 0) & ~model.is_category)
    features = np.concatenate([numeric, np.flatnonzero((counts > 0) & model.is_category)])
    # NumPy sorts narrow integers in linear time.
    narrow = trees.feature.astype(np.min_scalar_type(len(counts)))
    by_feature, start = np.argsort(narrow, kind="stable"), starts(counts)

    used, test = np.empty((2, trees.splits), np.int64)
    entries: list[Floats] = []
    first_bit = 0
    sets: list[Flags] = []
    for place, index in enumerate(features):
        splits = by_feature[start[index] : start[index + 1]]
        used[splits] = place
        if place < len(numeric):
            distinct, test[splits] = np.unique(trees.threshold[splits], return_inverse=True)
            entries.append(np.append(distinct, np.inf))
            continue
        feature = model.schema.features[index]
        keys: Integers = 2 * trees.threshold[splits].astype(np.int64) + trees.missing_right[splits]
        asked, test[splits] = np.unique(keys, return_inverse=True)
        packed = trees.category_sets[asked[:, None] // 2 + np.arange(feature.set_bytes)]
        bits = np.unpackbits(packed, axis=1, count=len(feature.categories) + 1, bitorder="little")
        sets.append(np.column_stack([bits.view(np.bool_), asked % 2 == 1]))
        entries.append(first_bit + len(asked) * np.arange(sets[-1].shape[1], dtype=np.float64))
        first_bit += sets[-1].size
    if max(first_bit, 2 * FIELDS * trees.leaves) >= 2**31:
        raise LimitError("a forest may have 350 million leaves and 250 MB of category sets")

    ranking = Ranking(
        feature=int32(features),
        start=starts([len(values) for values in entries]),
        entries=np.concatenate([np.empty(0), *entries]),
        numeric=len(numeric),
        cells=1 + 2 * len(features),
    )
    return SplitTests(ranking, used, test, sets)


def rank_cells(trees: Trees, tests: SplitTests) -> Integers:
    """The rank cell that each split reads."""
    return 1 + 2 * tests.used + (trees.missing_right & (tests.used < tests.ranking.numeric))
