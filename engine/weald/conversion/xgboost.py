"""Reads XGBoost's models, from the document that its JSON and UBJSON files hold."""

import json
import math
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from weald.conversion import ubjson
from weald.conversion.floats import as_float32, just_below, preimage, through_float32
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
from weald.model import Feature, Label, Model, Origin, Schema
from weald.model.model import MAX_FEATURES
from weald.model.schema import Link

_OBJECTIVES: dict[Link, str] = {
    "identity": "reg:squarederror reg:linear reg:squaredlogerror reg:pseudohubererror "
    "reg:absoluteerror reg:quantileerror binary:logitraw rank:pairwise rank:ndcg rank:map",
    "sigmoid": "binary:logistic reg:logistic",
    "softmax": "multi:softmax multi:softprob",
    "exp": "count:poisson reg:gamma reg:tweedie survival:cox survival:aft",
    "step": "binary:hinge",
}
_LINKS = {name: link for link, names in _OBJECTIVES.items() for name in names.split()}
_CATEGORY_LIMIT = 2**24  # XGBoost's own, as float32 counts no further


def from_object(model: Any, link: Link | None) -> Reading:
    if not hasattr(model, "get_booster"):
        return from_document(ubjson.loads(model.save_raw("ubj")), link)
    return from_document(
        ubjson.loads(model.get_booster().save_raw("ubj")),
        link,
        role="classifier" if hasattr(model, "predict_proba") else "regressor",
        estimator=type(model).__name__,
        missing=math.nan if model.missing is None else float(model.missing),
        custom=callable(model.objective),
    )


def from_document(
    document: Any,
    link: Link | None,
    *,
    role: str | None = None,
    estimator: str = "Booster",
    missing: float = math.nan,
    custom: bool = False,
) -> Reading:
    """`role` is that of the scikit-learn wrapper, which also leaves it in the files it saves."""
    learner, version = document["learner"], tuple(map(int, document["version"]))
    parameters, attributes = learner["learner_model_param"], learner.get("attributes", {})
    role = role or json.loads(attributes.get("scikit_learn", "{}")).get("_estimator_type")
    booster = learner["gradient_booster"]
    if booster["name"] == "gblinear":
        raise ConversionError("a gblinear model has no trees; train with booster='gbtree'")
    forest = booster.get("gbtree", booster)["model"]
    outputs = max(int(parameters["num_class"]), int(parameters.get("num_target", 1)), 1)

    objective = learner["objective"]["name"]
    # A Booster keeps no trace of a custom objective: it shows the default.
    custom = custom or (link is not None and objective == "reg:squarederror")
    link = choose_link("custom" if custom else objective, _LINKS, link)
    if link == "softmax":
        task, targets = linked_targets(link, outputs, range(outputs))
    elif role == "classifier" or (
        role is None and link in ("sigmoid", "step") and objective != "reg:logistic"
    ):
        task, targets = multilabel_targets(link, outputs)
    else:
        task, targets = linked_targets(link, outputs, None)
        targets = of_one_label(targets) if objective == "reg:quantileerror" else targets

    count = len(forest["trees"])
    parallel = int(forest["gbtree_model_param"].get("num_parallel_tree", 1))
    details: dict[str, Label] = {"objective": "custom" if custom else objective}
    if role and "best_iteration" in attributes:
        details["best_iteration"] = best = int(attributes["best_iteration"])
        if "iteration_indptr" in forest:
            count = int(forest["iteration_indptr"][best + 1])
        else:
            count = (best + 1) * outputs * parallel

    features, naming = _features(learner, forest, version, missing)
    weights = booster.get("weight_drop", forest.get("weight_drop", []))
    trees = [
        replace(
            _tree(tree, features, np.float32(weights[at]) if len(weights) else 1.0, missing),
            output=int(forest["tree_info"][at]),
        )
        for at, tree in enumerate(forest["trees"][:count])
    ]
    base = _base(parameters["base_score"], _LINKS.get(objective), outputs)
    in_one_round = sum(tree.output == 0 for tree in trees) == parallel > 1
    ensemble = "bagged" if in_one_round and trees[0].value.shape[1] == 1 else "boosted"
    model = Model(
        Schema(task, tuple(features), targets, naming),
        flatten(trees, base=base, divisor=np.ones(outputs), ensemble=ensemble),
        Origin("XGBoost", ".".join(map(str, version)), estimator, details=details),
    )
    return Reading(
        model,
        float32_sums=True,
        sparse_gaps_are_missing=True,
        stated_link=custom or objective not in _LINKS,
        categoricals=frozenset(at for at, each in enumerate(features) if not each.allow_unseen),
    )


def _base(text: str, link: Link | None, outputs: int) -> np.ndarray:
    # In float32, as XGBoost does it: near a probability of 1 the rounding shows.
    score = np.array(text.strip("[]").split(","), np.float32)
    with np.errstate(divide="ignore"):
        margin = -np.log(1 / score - 1) if link == "sigmoid" else score
        margin = np.log(score) if link == "exp" else margin
    return np.broadcast_to(margin, outputs).astype(np.float64)


def _features(
    learner: Any, forest: Any, version: tuple[int, ...], missing: float
) -> tuple[list[Feature], Any]:
    count = int(learner["learner_model_param"]["num_feature"])
    if count > MAX_FEATURES:
        raise ConversionError(f"the model has over {MAX_FEATURES:,} features")
    names, naming = feature_names(learner.get("feature_names") or None, count)
    sentinel = float(np.float32(missing))
    missing_range = None if math.isnan(missing) else preimage(as_float32, (sentinel, sentinel))
    features = [Feature(name, missing_range=missing_range) for name in names]

    highest = {at: 0 for at, kind in enumerate(learner.get("feature_types", [])) if kind == "c"}
    for tree in forest["trees"]:
        for node, members in _category_sets(tree).items():
            at = int(tree["split_indices"][node])
            highest[at] = max(highest.get(at, 0), int(members.max(initial=0)))
    stored = forest.get("cats", {}).get("enc", [])
    for at, code in highest.items():
        if code >= _CATEGORY_LIMIT:
            raise ConversionError("the model is damaged: a category's code is out of range")
        if stored and (values := _stored_categories(stored[at], names[at], version)):
            features[at] = Feature(names[at], "category", values, allow_unseen=False)
        else:
            codes = tuple(range(code + 1))
            features[at] = replace(
                features[at], kind="category", categories=codes, match="floor_float32"
            )
    return features, naming


def _stored_categories(stored: Any, name: str, version: tuple[int, ...]) -> tuple[Label, ...]:
    if "offsets" not in stored:
        return tuple(np.asarray(stored["values"]).tolist())
    text = np.asarray(stored["values"]).astype(np.uint8).tobytes()
    if version < (3, 3) and not text.isascii():
        raise ConversionError(
            f"feature {name!r} has non-ASCII category names, which XGBoost before 3.3 cuts short "
            "when it stores them; retrain with ASCII names, or with a newer XGBoost, "
            "which needs Python 3.12"
        )
    return tuple(text[start:end].decode() for start, end in pairwise(stored["offsets"]))


def _category_sets(tree: Any) -> dict[int, np.ndarray]:
    members = np.asarray(tree.get("categories", []), np.int64)
    places = (tree.get(f"categories_{part}", []) for part in ("nodes", "segments", "sizes"))
    return {
        int(node): members[start : start + size]
        for node, start, size in zip(*places, strict=True)
        if tree["left_children"][node] >= 0
    }


def _tree(tree: Any, features: list[Feature], weight: Any, missing: float) -> NodeTree:
    left, right = (np.asarray(tree[f"{side}_children"], np.int64) for side in ("left", "right"))
    condition, cover, gain = (
        np.asarray(tree.get(key, []), np.float32).astype(np.float64)
        for key in ("split_conditions", "sum_hessian", "loss_changes")
    )
    width = int(tree["tree_param"].get("size_leaf_vector", 1))
    value: np.ndarray
    if width <= 1:
        value = condition[:, None]
    elif "leaf_weights" in tree:  # a leaf's right child is its place among them
        value = np.asarray(tree["leaf_weights"], np.float32).reshape(-1, width)
        value = value[np.where(left < 0, right, 0).clip(0)]
    else:
        value = np.asarray(tree["base_weights"], np.float32).reshape(-1, width)
    nodes = NodeTree(
        left,
        right,
        np.asarray(tree["split_indices"], np.int64),
        through_float32(just_below(condition)),
        np.asarray(tree["default_left"]) == 0,
        value.astype(np.float64) * float(weight),
        cover if len(cover) == len(left) else None,
        gain if len(gain) == len(left) else None,
    )
    for node, members in _category_sets(tree).items():
        feature = features[nodes.feature[node]]
        goes_right = np.zeros(len(feature.categories) + 1, np.bool_)
        goes_right[members[members < len(feature.categories)]] = True
        if not feature.allow_unseen:  # XGBoost looks for its missing value among the codes
            goes_right[np.arange(len(goes_right)) == missing] = nodes.missing_right[node]
        nodes.right_categories[node] = goes_right
    return nodes
