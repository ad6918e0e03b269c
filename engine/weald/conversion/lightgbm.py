"""Reads LightGBM's models from their text form, the only one that keeps every threshold."""

import json
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from weald.conversion.floats import just_below
from weald.conversion.nodes import NodeTree, flatten
from weald.conversion.reading import (
    Reading,
    choose_link,
    feature_names,
    linked_targets,
    plain_labels,
)
from weald.errors import ConversionError
from weald.model import Feature, Label, Model, Origin, Schema
from weald.model.schema import Link

_OBJECTIVES: dict[Link, str] = {
    "identity": "regression regression_l1 huber fair quantile mape lambdarank rank_xendcg",
    "sigmoid": "binary multiclassova cross_entropy xentropy",
    "softmax": "multiclass",
    "exp": "poisson gamma tweedie",
    "softplus": "cross_entropy_lambda xentlambda",
}
_LINKS = {name: link for link, names in _OBJECTIVES.items() for name in names.split()}
_TINY = float(np.float32(1e-35))  # LightGBM reads magnitudes up to this as zero
_NOTHING_IS_MISSING, _ZERO_IS_MISSING, _NAN_IS_MISSING = range(3)


def from_object(model: Any, link: Link | None) -> Reading:
    booster = getattr(model, "booster_", model)
    classes = None if booster is model else plain_labels(getattr(model, "classes_", ()))
    return from_text(booster.model_to_string(), link, classes, type(model).__name__)


def from_text(
    text: str,
    stated: Link | None,
    classes: Sequence[Label] | None = None,
    estimator: str = "Booster",
) -> Reading:
    """Only the scikit-learn wrapper knows `classes`, which are empty for a regressor."""
    body, ended, tail = text.replace("\r\n", "\n").partition("\nend of trees")
    header, *blocks = map(_fields, body.split("\nTree="))
    tail = tail if ended else body
    # The lists of pandas categories come last, so a file that is cut anywhere may have lost them.
    if ended:
        whole = "\nfeature" in tail and ("\nparameters:" in tail) == ("\nend of parameters" in tail)
    else:  # as LightGBM 2 wrote it
        whole = "\nfeature importances:" in tail
    if not whole:
        raise ConversionError("the LightGBM file is cut short; save or copy it again")
    outputs = int(header["num_tree_per_iteration"])

    objective, *options = header.get("objective", "custom").split()
    link = choose_link(objective, _LINKS, stated)
    scale = float(dict(_pair(option, ":") for option in options).get("sigmoid", 1))
    if "average_output" in header:  # LightGBM's raw score stays a sum
        scale /= len(blocks) // outputs
    if link == "softmax" or objective == "multiclassova":
        classes = classes or range(outputs)
    elif classes is None and (objective == "binary" or stated == "sigmoid"):
        classes = range(max(outputs, 2))
    if classes and len(classes) == 1:
        raise ConversionError("the classifier knows one class only; fit it on two or more")
    link = "signed_square" if "sqrt" in options else link
    task, targets = linked_targets(link, outputs, classes, scale)

    ensemble = "bagged" if "average_output" in header else "boosted"
    columns = _Columns(header, tail)
    trees = [replace(columns.tree(block), output=at % outputs) for at, block in enumerate(blocks)]
    model = Model(
        Schema(task, columns.features(), targets, columns.naming),
        flatten(trees, base=np.zeros(outputs), divisor=np.ones(outputs), ensemble=ensemble),
        Origin("LightGBM", header.get("version", ""), estimator, details={"objective": objective}),
    )
    return Reading(
        model, stated_link=objective not in _LINKS, categoricals=frozenset(columns.recoded)
    )


def for_sparse_rows(reading: Reading) -> Reading:
    """LightGBM leaves a sparse matrix's tiny values as they are, so its threshold stays too."""
    trees = reading.model.trees
    threshold = np.where(trees.threshold == just_below(-_TINY), -_TINY, trees.threshold)
    return replace(reading, model=replace(reading.model, trees=replace(trees, threshold=threshold)))


class _Columns:
    """What the model knows of each column. Part of that shows only in the splits."""

    def __init__(self, header: dict[str, str], tail: str) -> None:
        given, infos = header["feature_names"].split(" "), header["feature_infos"].split(" ")
        unnamed = given == [f"Column_{at}" for at in range(len(given))]
        self.names, naming = feature_names(None if unnamed else given, len(given))
        self.naming: Any = naming if unnamed else "underscored"
        self.codes = {
            at: np.array(sorted({int(code) for code in info.split(":")} - {-1}), np.int64)
            for at, info in enumerate(infos)
            if info != "none" and not info.startswith("[")
        }
        declared = re.search(r"^\[categorical_feature: ([\d,]+)\]$", tail, re.MULTILINE)
        for at in map(int, declared[1].split(",") if declared else ()):
            if infos[at] == "none":
                self.codes[at] = np.empty(0, np.int64)
        stored = re.search(r"^pandas_categorical:(.*)$", tail, re.MULTILINE)
        self.recoded = self._place(json.loads(stored[1]) or [] if stored else [], infos)
        self.codes |= {at: np.arange(len(values)) for at, values in self.recoded.items()}
        self._is_category = np.isin(np.arange(len(given)), list(self.codes))
        self._missing_kinds = np.zeros((len(given), 4), np.bool_)

    def _place(self, lists: list[list[Any]], infos: list[str]) -> dict[int, list[Any]]:
        """Find the columns of pandas' category lists, which the model keeps only in order."""
        # Declared columns are all pandas' own, unless there are too few lists for that.
        all_declared = len(lists) >= len(self.codes)

        def fits(at: int, values: list[Any]) -> bool:
            if at in self.codes:
                return bool(self.codes[at].max(initial=-1) < len(values))
            if not all_declared or infos[at] == "none":
                return all_declared
            # LightGBM treats an ordered categorical's codes as numbers.
            ends = [float(end) for end in infos[at].strip("[]").split(":")]
            return all(end.is_integer() and 0 <= end < len(values) for end in ends)

        ways: dict[int, list[tuple[int, ...]]] = {0: [()]}  # by the number of lists placed
        owed = len(self.codes) * all_declared  # the lists that later columns must have
        for at in range(len(infos) if lists else 0):
            must_have = all_declared and at in self.codes
            further, owed = {} if must_have else dict(ways), owed - must_have
            for placed, starts in ways.items():
                if placed + owed < len(lists) and fits(at, lists[placed]):
                    longer = [(*start, at) for start in starts]
                    further[placed + 1] = (further.get(placed + 1, []) + longer)[:2]
            ways = further
        if len(ways.get(len(lists), [])) != 1:
            raise ConversionError(
                "LightGBM did not record which columns its pandas categories belong to, and here "
                "that cannot be worked out; retrain with every categorical feature an unordered "
                "pandas categorical, and every other one a number"
            )
        return dict(zip(ways[len(lists)][0], lists, strict=True))

    def features(self) -> tuple[Feature, ...]:
        features = []
        for at, name in enumerate(self.names):
            kinds = self._missing_kinds[at]
            if at in self.recoded:
                values = plain_labels(self.recoded[at], f"the categories of {name!r}")
                features.append(Feature(name, "category", values))
            elif at in self.codes:
                codes = tuple(self.codes[at].tolist())
                features.append(Feature(name, "category", codes, "truncate"))
            elif kinds[_ZERO_IS_MISSING] and kinds[_NAN_IS_MISSING]:
                raise ConversionError(
                    f"zero is a missing value of {name!r} in only some trees; "
                    "keep zero_as_missing the same throughout training"
                )
            else:
                zero = (-_TINY, _TINY) if kinds[_ZERO_IS_MISSING] else None
                features.append(Feature(name, missing_range=zero))
        return tuple(features)

    def tree(self, block: dict[str, str]) -> NodeTree:
        if block.get("is_linear", "0") != "0":
            raise ConversionError("the model has linear trees; retrain with linear_tree=False")

        def numbers(key: str, dtype: type = np.float64) -> np.ndarray:
            return np.array(block.get(key, "").split(), dtype)

        value = numbers("leaf_value")
        leaves, splits = len(value), len(value) - 1

        def per_node(on_splits: np.ndarray, fill: float = 0) -> np.ndarray:
            return np.concatenate([on_splits, np.full(leaves, fill, on_splits.dtype)])

        left, right, feature, decision = (
            numbers(key, np.int64)
            for key in ("left_child", "right_child", "split_feature", "decision_type")
        )
        threshold, count = numbers("threshold"), numbers("leaf_count")
        if {len(each) for each in (left, right, feature, decision, threshold)} != {splits}:
            raise ConversionError("the model is damaged: a tree's arrays differ in length")
        on_set, kind = (decision & 1) == 1, (decision >> 2) & 3
        missing_right = np.where(kind == _NOTHING_IS_MISSING, threshold < 0, (decision & 2) == 0)
        self._missing_kinds[feature[~on_set], kind[~on_set]] = True
        if (on_set & ~self._is_category[feature]).any():
            raise ConversionError("the model splits a numeric feature by category; retrain it")
        clear_of_zero = np.where(threshold < 0, just_below(-_TINY), _TINY)
        tree = NodeTree(
            per_node(np.where(left < 0, splits + ~left, left), -1),
            per_node(np.where(right < 0, splits + ~right, right), -1),
            per_node(feature),
            per_node(np.where(np.abs(threshold) <= _TINY, clear_of_zero, threshold)),
            per_node(missing_right | on_set),
            np.concatenate([np.zeros(splits), value])[:, None],
            np.concatenate([np.zeros(splits), count if splits else [max(count.sum(), 1)]]),
            per_node(numbers("split_gain")),
            np.arange(-splits, leaves),
        )

        bounds, words = numbers("cat_boundaries", np.int64), numbers("cat_threshold", np.int64)
        for node in np.flatnonzero(self._is_category[feature]).tolist():
            codes = self.codes[feature[node]]
            if on_set[node]:
                start, end = bounds[int(threshold[node]) :][:2]
                word = np.append(words[start:end], 0)[np.minimum(codes // 32, end - start)]
                goes_right = (word >> (codes % 32)) & 1 == 0
            else:
                as_missing = (codes == 0) & (kind[node] == _ZERO_IS_MISSING)
                goes_right = np.where(as_missing, missing_right[node], codes > threshold[node])
            tree.right_categories[node] = np.append(goes_right, tree.missing_right[node])
        return tree


def _fields(block: str) -> dict[str, str]:
    return dict(_pair(line, "=") for line in block.split("\n"))


def _pair(text: str, separator: str) -> tuple[str, str]:
    key, _, value = text.partition(separator)
    return key, value
