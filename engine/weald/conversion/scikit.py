"""Reads scikit-learn's trees and ensembles of trees."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from weald.conversion.floats import FINITE_FLOAT32, just_below, through, through_float32
from weald.conversion.nodes import NodeTree, flatten
from weald.conversion.reading import Reading, feature_names, linked_targets, plain_labels
from weald.conversion.scikit_categories import Categories, outside
from weald.errors import ConversionError
from weald.model import Cutoff, Feature, Head, Model, Origin, Schema, Target, Trees
from weald.model.schema import Link, Task

_LINKS: dict[str, tuple[Link, float]] = {
    "IdentityLink": ("identity", 1.0),
    "LogLink": ("exp", 1.0),
    "LogitLink": ("sigmoid", 1.0),
    "HalfLogitLink": ("sigmoid", 2.0),
    "MultinomialLogit": ("softmax", 1.0),
}
_CONSTANT_STRATEGIES = ("prior", "most_frequent", "constant", "mean", "median", "quantile")


def _forest(model: Any) -> Reading:
    task, targets = linked_targets("identity", model.n_outputs_, ())
    if hasattr(model, "classes_"):
        task, targets, first = "classification", (), 0
        for classes in model.classes_ if model.n_outputs_ > 1 else [model.classes_]:
            targets += (Target((Head(first, len(classes)),), plain_labels(classes)),)
            first += len(classes)
    categories, trees = Categories(model), []
    for member in getattr(model, "estimators_", [model]):
        value = member.tree_.value
        parts = [value[:, at, : target.heads[0].width] for at, target in enumerate(targets)]
        trees.append(tree := _tree(member, np.hstack(parts)))
        categories.read_splits(member, tree)
    reading = _reading(model, _averaged(trees), task, targets, categories.among(_numbers(model)))
    return replace(reading, nones=categories.nones)


def _bagging(model: Any) -> Reading:
    classes = _classes(model)
    trees = []
    for member, columns in zip(_members(model), model.estimators_features_, strict=True):
        value = member.tree_.value[:, :, 0]
        if classes:  # a member knows only the classes in its sample
            value = np.zeros((len(value), len(classes)))
            value[:, member.classes_.astype(int)] = member.tree_.value[:, 0]
        trees.append(_tree(member, value, columns))
    outputs = trees[0].value.shape[1]
    return _reading(model, _averaged(trees), *linked_targets("identity", outputs, classes))


def _adaboost_classifier(model: Any) -> Reading:
    classes = _classes(model)
    if len(classes) < 2:
        raise ConversionError("the AdaBoostClassifier knows one class only; fit it on two or more")
    trees = []
    for member, weight in zip(_members(model), model.estimator_weights_, strict=False):
        vote = member.classes_[member.tree_.value[:, 0].argmax(axis=1), None] == model.classes_
        value = np.where(vote, weight, -1 / (len(classes) - 1) * weight)
        trees.append(_tree(member, 2 * value[:, 1:] if len(classes) == 2 else value, share=weight))
    outputs = trees[0].value.shape[1]
    divisor = np.full(outputs, model.estimator_weights_.sum())
    link: Link = "sigmoid" if outputs == 1 else "softmax"
    return _reading(
        model,
        flatten(trees, base=np.zeros(outputs), divisor=divisor, ensemble="boosted"),
        *linked_targets(link, outputs, classes, 1 / (len(classes) - 1)),
    )


def _adaboost_regressor(model: Any) -> Reading:
    weights = np.array(model.estimator_weights_[: len(model.estimators_)], np.float64)
    trees = [
        _tree(member, member.tree_.value[:, 0], share=weight)
        for member, weight in zip(_members(model), weights, strict=True)
    ]
    flat = flatten(
        trees, base=np.zeros(1), divisor=np.ones(1), ensemble="boosted", tree_weight=weights
    )
    return _reading(model, flat, "regression", [Target()])


def _gradient_boosting(model: Any) -> Reading:
    start = model.init_
    is_dummy = type(start).__name__ in ("DummyClassifier", "DummyRegressor")
    if start != "zero" and not (is_dummy and start.strategy in _CONSTANT_STRATEGIES):
        raise ConversionError(
            f"the boosting starts from init={type(start).__name__}, which is not a constant; "
            "refit with the default init, or with init='zero'"
        )
    if np.any(getattr(model, "is_categorical_", None)):
        raise ConversionError("the boosting has categorical_features; use HistGradientBoosting")
    trees = [
        replace(_tree(member, model.learning_rate * member.tree_.value[:, 0], share=None), output=k)
        for stage in model.estimators_
        for k, member in enumerate(stage)
    ]
    base = model._raw_predict_init(np.zeros((1, model.n_features_in_), np.float32))[0]
    task, targets = _loss_targets(model, len(base))
    if task == "classification" and len(base) == 1:  # here alone, a tie goes to the second class
        targets = (replace(targets[0], cutoff=Cutoff("margin", 0.0)),)
    return _reading(model, _summed(trees, base), task, targets)


def _histogram_boosting(model: Any) -> Reading:
    names, _ = feature_names(getattr(model, "feature_names_in_", None), model.n_features_in_)
    categories = Categories(model)
    source = np.arange(len(names))
    if model.is_categorical_ is not None:
        source = np.argsort(~model.is_categorical_, kind="stable")  # categories are moved first

    trees = []
    for stage in model._predictors:
        for output, predictor in enumerate(stage):
            nodes = predictor.nodes
            is_split = nodes["is_leaf"] == 0
            tree = NodeTree(
                np.where(is_split, nodes["left"].astype(int), -1),
                nodes["right"],
                source[nodes["feature_idx"]],
                nodes["num_threshold"],
                nodes["missing_go_to_left"] == 0,
                nodes["value"][:, None],
                nodes["count"],
                nodes["gain"],
                output=output,
            )
            for node in np.flatnonzero(is_split & (nodes["is_categorical"] != 0)).tolist():
                words = predictor.raw_left_cat_bitsets[nodes["bitset_idx"][node]]
                categories.set_split(tree, node, outside(words))
            trees.append(tree)
    base = model._baseline_prediction.ravel()
    features = categories.among([Feature(name) for name in names])
    reading = _reading(model, _summed(trees, base), *_loss_targets(model, len(base)), features)
    return replace(reading, nones=categories.nones)


def _isolation_forest(model: Any) -> Reading:
    """The margin is the mean path length, and the score 2 ** (-margin / the typical length)."""
    from sklearn.ensemble._iforest import _average_path_length

    typical = float(_average_path_length([model._max_samples])[0])
    if typical == 0:
        raise ConversionError("the IsolationForest has one row a tree; raise max_samples")
    subsets = model._max_features != model.n_features_in_
    trees = []
    for at, member in enumerate(model.estimators_):
        length = model._decision_path_lengths[at] + model._average_path_length_per_tree[at] - 1.0
        columns = model.estimators_features_[at] if subsets else None
        trees.append(replace(_tree(member, length[:, None], columns), gain=None))

    # The offset is often a training row's own score, so its side must not be left to rounding.
    last_outlier = through(
        lambda total: -(2 ** (-total / (len(trees) * typical))) - model.offset_,
        just_below(np.zeros(1)),
    )
    cutoff = Cutoff("margin", float(np.nextafter(last_outlier[0], np.inf)) / len(trees))
    target = Target((Head(0, 1, "exp", -math.log(2) / typical),), (-1, 1), cutoff)
    names, _ = feature_names(getattr(model, "feature_names_in_", None), model.n_features_in_)
    return _reading(model, _averaged(trees), "anomaly", [target], [Feature(name) for name in names])


def _tree(
    member: Any, value: np.ndarray, columns: np.ndarray | None = None, share: float | None = 1.0
) -> NodeTree:
    """The tree's gains add up to `share`, as in feature_importances_, unless that is None."""
    tree = member.tree_
    left, right, cover = (
        np.ascontiguousarray(field)
        for field in (tree.children_left, tree.children_right, tree.weighted_n_node_samples)
    )
    splits = np.flatnonzero(left >= 0)
    impurity = cover * tree.impurity
    gain, threshold = np.zeros((2, len(left)))
    gain[splits] = (impurity[splits] - impurity[left[splits]] - impurity[right[splits]]) / cover[0]
    if share is not None and gain.sum() > 0:
        gain *= share / gain.sum()
    threshold[splits] = through_float32(tree.threshold[splits])
    feature = tree.feature if columns is None else columns[np.maximum(tree.feature, 0)]
    return NodeTree(
        left, right, feature, threshold, tree.missing_go_to_left == 0, value, cover, gain
    )


def _members(model: Any) -> list[Any]:
    if not hasattr(model.estimators_[0], "tree_"):
        raise ConversionError(
            f"the {type(model).__name__} is made of {type(model.estimators_[0]).__name__}; "
            "Weald serves it only with a decision tree as its estimator"
        )
    if np.any(getattr(model.estimators_[0], "is_categorical_", None)):
        raise ConversionError(
            f"each tree of the {type(model).__name__} has categorical_features of its own; "
            "use a random forest, or encode the categories in a Pipeline"
        )
    return list(model.estimators_)


def _averaged(trees: Sequence[NodeTree]) -> Trees:
    width = trees[0].value.shape[1]
    divisor = np.full(width, float(len(trees)))
    return flatten(trees, base=np.zeros(width), divisor=divisor, ensemble="bagged")


def _summed(trees: Sequence[NodeTree], base: np.ndarray) -> Trees:
    base = np.array(base, np.float64)
    return flatten(trees, base=base, divisor=np.ones(len(base)), ensemble="boosted")


def _classes(model: Any) -> tuple[Any, ...]:
    return plain_labels(getattr(model, "classes_", ()))


def _loss_targets(model: Any, outputs: int) -> tuple[Task, tuple[Target, ...]]:
    name = type(model._loss.link).__name__
    if name not in _LINKS:
        raise ConversionError(f"the loss has the link {name}; refit with a built-in loss")
    link, scale = _LINKS[name]
    return linked_targets(link, outputs, _classes(model), scale)


def _numbers(model: Any) -> list[Feature]:
    from sklearn.utils import get_tags

    names, _ = feature_names(getattr(model, "feature_names_in_", None), model.n_features_in_)
    gaps = get_tags(model).input_tags.allow_nan
    return [Feature(name, allow_missing=gaps, valid_range=FINITE_FLOAT32) for name in names]


def _reading(
    model: Any,
    trees: Trees,
    task: Task,
    targets: Sequence[Target],
    features: Sequence[Feature] = (),
) -> Reading:
    import sklearn

    _, naming = feature_names(getattr(model, "feature_names_in_", None), model.n_features_in_)
    schema = Schema(task, tuple(features or _numbers(model)), tuple(targets), naming)
    origin = Origin("scikit-learn", sklearn.__version__, type(model).__name__)
    return Reading(Model(schema, trees, origin), needs_names=naming == "given")


READERS: dict[str, Callable[[Any], Reading]] = {
    "DecisionTreeClassifier": _forest,
    "DecisionTreeRegressor": _forest,
    "ExtraTreeClassifier": _forest,
    "ExtraTreeRegressor": _forest,
    "RandomForestClassifier": _forest,
    "RandomForestRegressor": _forest,
    "ExtraTreesClassifier": _forest,
    "ExtraTreesRegressor": _forest,
    "BaggingClassifier": _bagging,
    "BaggingRegressor": _bagging,
    "AdaBoostClassifier": _adaboost_classifier,
    "AdaBoostRegressor": _adaboost_regressor,
    "GradientBoostingClassifier": _gradient_boosting,
    "GradientBoostingRegressor": _gradient_boosting,
    "HistGradientBoostingClassifier": _histogram_boosting,
    "HistGradientBoostingRegressor": _histogram_boosting,
    "IsolationForest": _isolation_forest,
}
