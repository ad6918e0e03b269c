"""Reads CatBoost's models with numeric features, from their JSON form."""

import json
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from weald.conversion.floats import through_float32
from weald.conversion.nodes import NodeTree, flatten
from weald.conversion.reading import (
    Reading,
    choose_link,
    feature_names,
    linked_targets,
    multilabel_targets,
    of_one_label,
)
from weald.errors import ConversionError
from weald.model import Cutoff, Feature, Head, Label, Model, Origin, Schema, Target
from weald.model.schema import Link

_MULTILABEL = ("MultiLogloss", "MultiCrossEntropy")
_CLASSIFIERS = ("Logloss", "CrossEntropy", "Focal", "MultiClass", "MultiClassOneVsAll")
_OBJECTIVES: dict[Link, str] = {
    "identity": "RMSE MAE MAPE Quantile MultiQuantile Expectile Huber Lq LogCosh LogLinQuantile "
    "RMSPE MultiRMSE MultiRMSEWithMissingValues RMSEWithUncertainty Cox SurvivalAft YetiRank "
    "YetiRankPairwise PairLogit PairLogitPairwise QueryRMSE QuerySoftMax QueryCrossEntropy "
    "GroupQuantile LambdaMart StochasticFilter StochasticRank",
    "sigmoid": "Logloss CrossEntropy Focal MultiClassOneVsAll MultiLogloss MultiCrossEntropy",
    "softmax": "MultiClass",
    "exp": "Poisson Tweedie",
}
_LINKS = {name: link for link, names in _OBJECTIVES.items() for name in names.split()}
_LABEL_TYPES: dict[str, Any] = {"Integer": int, "Float": float, "String": str}
_OTHER_FEATURES = (
    "the CatBoost model has categorical, text or embedding features, which it hashes in its own "
    "way; encode them in a Pipeline, with OrdinalEncoder or OneHotEncoder, and retrain"
)


def from_object(model: Any, link: Link | None) -> Reading:
    if not model.is_fitted():
        raise ConversionError(f"the {type(model).__name__} is not fitted; call fit")
    if (
        model.get_cat_feature_indices()
        or model.get_text_feature_indices()
        or model.get_embedding_feature_indices()
    ):
        raise ConversionError(_OTHER_FEATURES)
    with tempfile.TemporaryDirectory() as directory:  # CatBoost writes JSON only to a file
        path = Path(directory) / "model.json"
        model.save_model(str(path), format="json")
        return from_document(json.loads(path.read_bytes()), link, type(model).__name__)


def from_document(document: Any, stated: Link | None, estimator: str = "CatBoost") -> Reading:
    kinds, info = document["features_info"], document["model_info"]
    if any(kinds.get(f"{kind}_features") for kind in ("categorical", "text", "embedding")):
        raise ConversionError(_OTHER_FEATURES)
    columns = kinds["float_features"]
    given = [column.get("feature_id", "") for column in columns]
    unnamed = not all(given) or given == [str(at) for at in range(len(given))]
    names, naming = feature_names(None if unnamed else given, len(given))
    nan_right = np.array([c["has_nans"] and c["nan_value_treatment"] == "AsTrue" for c in columns])

    scale, bias = document.get("scale_and_bias", (1, 0))
    if "oblivious_trees" in document:
        trees = [_oblivious(tree) for tree in document["oblivious_trees"]]
    else:
        trees = [_nested(tree) for tree in document["trees"]]
    for tree in trees:
        tree.threshold = through_float32(tree.threshold.astype(np.float32))
        tree.missing_right, tree.value = nan_right[tree.feature], scale * tree.value
    outputs = trees[0].value.shape[1]
    base = np.broadcast_to(bias if np.size(bias) else 0, outputs).astype(np.float64)

    loss = info.get("params", {}).get("loss_function") or info.get("loss_function", {})
    objective = loss.get("type", "unknown")
    link = choose_link(objective, _LINKS, stated)
    custom = objective not in _LINKS
    if objective in _MULTILABEL:
        task, targets = multilabel_targets(link, outputs)
    elif objective in _CLASSIFIERS or (custom and link in ("sigmoid", "softmax")):
        task, targets = linked_targets(link, outputs, _classes(info, outputs))
    else:
        task, targets = linked_targets(link, outputs, None)
    if objective == "RMSEWithUncertainty":  # the second margin is the log of a standard deviation
        targets = (targets[0], Target((Head(1, 1, "exp", 2.0),)))
    if objective in ("RMSEWithUncertainty", "MultiQuantile"):
        targets = of_one_label(targets)
    threshold = float(info.get("binclass_probability_threshold", 0.5))
    if threshold != 0.5 and task == "classification" and outputs == 1:
        cutoff = Cutoff("probability", float(np.nextafter(threshold, np.inf)))
        targets = (replace(targets[0], cutoff=cutoff),)

    model = Model(
        Schema(task, tuple(map(Feature, names)), targets, naming),
        flatten(trees, base=base, divisor=np.ones(outputs), ensemble="boosted"),
        Origin("CatBoost", _version(info), estimator, details={"objective": objective}),
    )
    return Reading(model, stated_link=custom)


def _version(info: Any) -> str:
    return str(info.get("catboost_version_info", "").partition("tags/v")[2].partition("\n")[0])


def _classes(info: Any, outputs: int) -> list[Label]:
    stored = info.get("class_params") or info.get("multiclass_params") or {}
    labels = stored.get("class_names") or [int(at) for at in stored.get("class_to_label", [])]
    if stored.get("classes_count", 0) > max(outputs, 2) or len(labels) > max(outputs, 2):
        raise ConversionError(
            "the CatBoost model names classes that it was not trained on; "
            "retrain it without classes_count or class_names"
        )
    if stored.get("class_label_type") == "Boolean":
        return [str(label).lower() in ("true", "1") for label in labels]
    kind = _LABEL_TYPES.get(stored.get("class_label_type", ""), lambda label: label)
    return [kind(label) for label in labels] or list(range(max(outputs, 2)))


def _oblivious(tree: Any) -> NodeTree:
    """Split i sets bit i of the leaf's index, so with the last at the root leaves are in order."""
    splits = tree.get("splits") or []
    leaves = 2 ** len(splits)
    value = np.array(tree["leaf_values"], np.float64).reshape(leaves, -1)
    weight = np.array(tree.get("leaf_weights") or np.zeros(leaves), np.float64)
    level_sizes = 2 ** np.arange(len(splits) + 1)

    def per_node(per_split: list[Any]) -> np.ndarray:
        return np.repeat([*reversed(per_split), 0], level_sizes)

    gains = []
    for bit in range(len(splits)):
        clear = np.flatnonzero(np.arange(leaves) >> bit & 1 == 0)
        pair = clear + (1 << bit)
        gain = _gain(value[clear], weight[clear], value[pair], weight[pair])
        gains.append(gain.sum() / (leaves >> (bit + 1)))
    node = np.arange(2 * leaves - 1)
    return NodeTree(
        np.where(node < leaves - 1, 2 * node + 1, -1),
        2 * node + 2,
        per_node([split["float_feature_index"] for split in splits]),
        per_node([split["border"] for split in splits]),
        np.empty(0),
        np.concatenate([value[1:], value]),
        np.concatenate([weight[1:], weight]) if weight.any() else None,
        per_node(gains) if weight.any() else None,
        node - (leaves - 1),
    )


def _nested(root: Any) -> NodeTree:
    nodes, left = [root], []
    for node in nodes:  # the list grows as it is read, a level at a time
        left.append(len(nodes) if "split" in node else -1)
        nodes += [node["left"], node["right"]] if "split" in node else []
    value = np.zeros((len(nodes), np.size(nodes[-1]["value"])))
    weight, gain = np.zeros((2, len(nodes)))
    for at in reversed(range(len(nodes))):
        if (first := left[at]) < 0:
            value[at], weight[at] = nodes[at]["value"], nodes[at].get("weight", 0)
        else:
            both = slice(first, first + 2)
            weight[at] = weight[both].sum()
            value[at] = weight[both] @ value[both] / (weight[at] or 1)
            gain[at] = _gain(value[first], weight[first], value[first + 1], weight[first + 1])
    splits = [node.get("split", {"float_feature_index": 0, "border": 0}) for node in nodes]
    return NodeTree(
        np.array(left),
        np.array(left) + 1,
        np.array([split["float_feature_index"] for split in splits]),
        np.array([split["border"] for split in splits]),
        np.empty(0),
        value,
        weight if weight.any() else None,
        gain if weight.any() else None,
        _leaf_numbers(left),
    )


def _leaf_numbers(left: list[int]) -> np.ndarray:
    """CatBoost's JSON keeps no leaf indices, so leaves are numbered from left to right."""
    number, waiting, count = np.zeros(len(left), int), [0], 0
    while waiting:
        if (first := left[at := waiting.pop()]) < 0:
            number[at], count = count, count + 1
        else:
            waiting += [first + 1, first]
    return number


def _gain(left: Any, left_weight: Any, right: Any, right_weight: Any) -> Any:
    """The spread between two values, which CatBoost's PredictionValuesChange adds up."""
    total = np.maximum(left_weight + right_weight, np.finfo(float).tiny)
    return left_weight * right_weight / total * np.square(left - right).sum(axis=-1)
