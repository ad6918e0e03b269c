"""Reads the `categorical_features` of scikit-learn's trees, forests and histogram boosting."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from weald.conversion.columns import is_label
from weald.conversion.floats import FINITE
from weald.conversion.nodes import NodeTree
from weald.conversion.reading import plain_labels
from weald.model import Feature
from weald.model.arrays import Flags

_BY_SET, _BY_HASH = 1, 2  # a tree's kinds of split; extra trees hash a category's code


class Categories:
    """The model's own encoder numbers them, and makes an unseen one a missing value."""

    def __init__(self, model: Any) -> None:
        self._known: dict[int, list[Any]] = {}
        nones = set()
        if getattr(model, "is_categorical_", None) is not None:
            encoder = next(
                step
                for step in model._preprocessor.named_transformers_.values()
                if hasattr(step, "categories_")
            )
            columns = np.flatnonzero(model.is_categorical_).tolist()
            for column, values in zip(columns, encoder.categories_, strict=True):
                self._known[column] = list(filter(is_label, values))
                if any(value is None for value in values):
                    nones.add(column)
        self.nones = frozenset(nones)

    def among(self, numbers: Sequence[Feature]) -> list[Feature]:
        """The model's features, given what they would be as numbers."""
        features = list(numbers)
        for column, values in self._known.items():
            name = features[column].name
            labels = plain_labels(values, f"the categories of {name!r}")
            features[column] = Feature(name, "category", labels, valid_range=FINITE)
        return features

    def set_split(self, tree: NodeTree, node: int, right: Flags) -> None:
        """`right` has a flag for each of the encoder's codes, or more."""
        count = len(self._known[tree.feature[node]])
        tree.right_categories[node] = np.append(right[:count], tree.missing_right[node])
        if tree.feature[node] in self.nones:  # the encoder made None the last category
            tree.missing_right[node] = right[count]

    def read_splits(self, member: Any, tree: NodeTree) -> None:
        """Give `tree` the category sets of the decision tree that it was read from."""
        if not self._known:
            return
        kinds, words = member.tree_.split_kind, member.tree_._left_cat_bitset
        for node in np.flatnonzero((tree.left >= 0) & np.isin(tree.feature, list(self._known))):
            codes = np.arange(len(self._known[tree.feature[node]]) + 1, dtype=np.uint32)
            if kinds[node] == _BY_SET:
                right = outside(words[node])
            elif kinds[node] == _BY_HASH:
                right = _mixed(codes ^ words[node, 0]) & 1 == 0
            else:
                right = codes > member.tree_.threshold[node]
            self.set_split(tree, int(node), right)


def outside(words: np.ndarray) -> Flags:
    """For each code, whether it is absent from a bit set of 32-bit words."""
    return np.asarray(np.unpackbits(words.astype("<u4").view(np.uint8), bitorder="little") == 0)


def _mixed(numbers: np.ndarray) -> np.ndarray:
    """The 32-bit hash known as lowbias32."""
    for shift, factor in ((16, 0x7FEB352D), (15, 0x846CA68B), (16, 1)):
        numbers = (numbers ^ numbers >> shift) * np.uint32(factor)
    return numbers
