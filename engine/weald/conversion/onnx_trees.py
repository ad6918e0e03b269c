"""Reads the attributes of an ONNX tree ensemble, as ONNX Runtime understands them."""

from dataclasses import replace
from typing import Any

import numpy as np

from weald.conversion.floats import just_below, through_float32
from weald.conversion.nodes import NodeTree, flatten
from weald.conversion.reading import linked_targets
from weald.errors import ConversionError
from weald.model import Cutoff, Feature, Head, Schema, Target, Trees
from weald.model.schema import Link, Task

_MODES = [b"LEAF"] + [b"BRANCH_" + mode for mode in b"LEQ LT GTE GT EQ NEQ".split()]
_LEAF, _LEQ, _LT, _GTE, _GT, _EQ, _NEQ = range(len(_MODES))
_LINKS: dict[bytes, Link] = {b"NONE": "identity", b"LOGISTIC": "sigmoid", b"SOFTMAX": "softmax"}
_CURE = "publish the model that the graph was made from"


def read_ensemble(given: dict[str, Any], names: list[str], dtype: Any) -> tuple[Schema, Trees]:
    classes = [label.decode() for label in given.get("classlabels_strings", [])] or list(
        given.get("classlabels_int64s", [])
    )
    prefix = "class" if classes else "target"
    tree_ids, node_ids, feature = (
        np.array(given[f"nodes_{key}"], np.int64) for key in ("treeids", "nodeids", "featureids")
    )
    keys = tree_ids << 32 | node_ids
    order = np.argsort(keys)

    def find(trees: Any, nodes: Any) -> np.ndarray:
        wanted = np.asarray(trees, np.int64) << 32 | np.asarray(nodes, np.int64)
        found = order[np.searchsorted(keys, wanted, sorter=order)]
        if (keys[found] != wanted).any():
            raise ConversionError("the model is damaged: it refers to a node that it lacks")
        return np.asarray(found)

    mode = np.array([_MODES.index(mode) for mode in given["nodes_modes"]])
    splits = np.flatnonzero(mode != _LEAF)
    yes, no = np.full((2, len(mode)), -1)
    for side, key in ((yes, "nodes_truenodeids"), (no, "nodes_falsenodeids")):
        side[splits] = find(tree_ids[splits], np.array(given[key])[splits])
    level = np.array(given["nodes_values"], np.float64)
    tracks = np.array(given.get("nodes_missing_value_tracks_true") or np.zeros(len(mode))) != 0
    yes_is_right = np.isin(mode, (_GTE, _GT, _EQ))
    missing_right = (tracks | (mode == _NEQ)) == yes_is_right
    missing_right[mode == _NEQ] = False
    left, right = np.asarray(np.where(yes_is_right, [no, yes], [yes, no]))
    threshold = np.where(np.isin(mode, (_LT, _GTE)), just_below(level), level)
    threshold = through_float32(threshold) if dtype is np.float32 else threshold

    features = _features(names, feature, mode, level)
    members: dict[Any, np.ndarray] = {}
    for node in np.flatnonzero(mode >= _EQ).tolist():
        members[node] = np.append(
            np.array(features[feature[node]].categories) == level[node], False
        )
    # Exporters write a set as a chain of equalities that share one branch.
    for node in members:
        while (
            (after := left[node]) in members
            and after != node
            and (feature[after], right[after]) == (feature[node], right[node])
        ):
            members[node] |= members[after]
            missing_right[node] |= missing_right[after]
            left[node], left[after] = left[after], after

    weights, column = np.array(given[f"{prefix}_weights"]), np.array(given[f"{prefix}_ids"])
    leaf = find(given[f"{prefix}_treeids"], given[f"{prefix}_nodeids"])
    base = np.array(given.get("base_values", []), np.float64)
    task, targets, outputs = _targets(given, classes, weights, column, base)
    column = column if outputs > 1 else np.zeros_like(column)
    if not 0 <= column.min() <= column.max() < outputs <= max(len(column), len(classes)):
        raise ConversionError("the model is damaged: a leaf's output is out of range")

    starts = np.flatnonzero(np.diff(tree_ids, prepend=-1))
    tree_of = np.searchsorted(starts, leaf, side="right") - 1
    output = np.zeros(len(starts), int)
    output[tree_of] = column
    one_output_each = (output[tree_of] == column).all()
    value = np.zeros((len(mode), 1 if one_output_each else outputs))
    np.add.at(value, (leaf, np.zeros_like(column) if one_output_each else column), weights)
    trees = [
        NodeTree(
            left[start:end] - start,
            right[start:end] - start,
            feature[start:end],
            threshold[start:end],
            missing_right[start:end],
            value[start:end],
            leaf_id=node_ids[start:end],
            output=int(output[at]) if one_output_each else 0,
        )
        for at, (start, end) in enumerate(zip(starts, [*starts[1:], len(mode)], strict=True))
    ]
    for node, goes_right in members.items():
        at = int(np.searchsorted(starts, node, side="right")) - 1
        trees[at].right_categories[node - starts[at]] = goes_right

    aggregate = given.get("aggregate_function", b"SUM").decode()
    if aggregate not in ("SUM", "AVERAGE"):
        raise ConversionError(f"the ONNX trees are combined by {aggregate}, not summed; {_CURE}")
    flat = flatten(
        trees,
        base=np.broadcast_to(base if len(base) else 0, outputs).astype(np.float64),
        divisor=np.full(outputs, len(trees) if aggregate == "AVERAGE" else 1, np.float64),
        ensemble="bagged" if aggregate == "AVERAGE" else "boosted",
    )
    return Schema(task, tuple(features), targets, "generated"), flat


def _features(
    names: list[str], feature: np.ndarray, mode: np.ndarray, level: np.ndarray
) -> list[Feature]:
    features = [Feature(name) for name in names]
    for at in np.unique(feature[mode >= _EQ]).tolist():
        own = (feature == at) & (mode != _LEAF)
        values = np.unique(level[own])
        if (mode[own] < _EQ).any() or (values != np.round(values)).any():
            raise ConversionError(
                f"the ONNX trees test {names[at]} for equality, but not as a category with "
                f"whole numbers for codes; {_CURE}"
            )
        features[at] = replace(features[at], kind="category", categories=tuple(map(int, values)))
    return features


def _targets(
    given: dict[str, Any],
    classes: list[Any],
    weights: np.ndarray,
    column: np.ndarray,
    base: np.ndarray,
) -> tuple[Task, tuple[Target, ...], int]:
    transform = given.get("post_transform", b"NONE")
    if transform not in _LINKS:
        raise ConversionError(f"the post_transform {transform.decode()} is not supported; {_CURE}")
    link, outputs = _LINKS[transform], len(classes) or given["n_targets"]
    if not classes and link != "identity" and (outputs == 1 or link == "softmax"):
        raise ConversionError(
            f"runtimes disagree on a regressor with the post_transform {transform.decode()}, "
            f"which ONNX Runtime ignores for one target; {_CURE}"
        )
    if len(classes) == 2:
        # With one score, ONNX Runtime takes it for a probability if no weight is negative, and
        # else for a margin. With two, it picks the label by the sign of the second alone.
        outputs, signed = 1, (weights < 0).any()
        usable = link == "sigmoid" or (link == "identity" and not signed)
        if len(set(column)) > 1 or len(base) > 1 or not usable:
            raise ConversionError(
                "ONNX Runtime's answer for this binary classifier depends on the signs of its leaf "
                f"weights, and is not the probability that the graph describes; {_CURE}"
            )
        if link == "sigmoid" and not signed:  # the label then turns at a margin of 0.5
            cutoff = Cutoff("margin", float(np.nextafter(0.5, 1)))
            return "classification", (Target((Head(link=link),), tuple(classes), cutoff),), 1
    if outputs > len(column) + len(classes):
        raise ConversionError("the model is damaged: it has more targets than leaves")
    return *linked_targets(link, outputs, classes), outputs
