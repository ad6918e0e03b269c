"""One reader for each training library."""

import numpy as np

from weald.conversion.nodes import FINITE_FLOAT32, NodeTree, flatten, through_float32
from weald.model import Feature, Head, Model, Origin, Schema, Target


def to_model(model) -> Model:
    classes = tuple(getattr(model, "classes_", np.empty(0)).tolist())
    width = len(classes) or 1
    trees = [
        NodeTree(
            t.children_left,
            t.children_right,
            t.feature,
            through_float32(t.threshold),
            t.missing_go_to_left == 0,
            t.value[:, 0],
            t.weighted_n_node_samples,
            t.impurity,
        )
        for t in (e.tree_ for e in model.estimators_)
    ]
    names = getattr(model, "feature_names_in_", [f"x{i}" for i in range(model.n_features_in_)])
    schema = Schema(
        "classification" if classes else "regression",
        tuple(Feature(str(n), valid_range=FINITE_FLOAT32) for n in names),
        (Target((Head(0, width),), classes),),
    )
    return Model(
        schema,
        flatten(
            trees,
            base=np.zeros(width),
            divisor=np.full(width, float(len(trees))),
            ensemble="bagged",
        ),
        Origin("scikit-learn"),
    )
