"""Cuts each numeric feature into cells, within which no split tells values apart."""

import numpy as np

from weald.kernels.cuts import Cuts
from weald.model import Model


def cut_features(model: Model) -> Cuts:
    trees, features = model.trees, model.schema.features
    start = np.zeros(len(features) + 1, np.int32)
    cut = np.zeros(trees.splits, np.int32)
    gap = np.full((len(features), 2), -1, np.int32)
    edges = [np.empty(0)]
    for index, (feature, splits) in enumerate(
        zip(features, model.splits_by_feature(), strict=True)
    ):
        start[index + 1] = first = start[index]
        if feature.kind != "number" or not len(splits):
            continue
        (lowest, highest), thresholds = feature.valid_range, trees.threshold[splits]
        ends = np.array(feature.missing_range or (), np.float64)
        with np.errstate(over="ignore"):
            own = np.unique(np.concatenate([thresholds, np.nextafter(ends[:1], -np.inf), ends[1:]]))
        own = own[(own >= lowest) & (own < highest)]
        edges += [np.array([-np.inf]), own, np.array([np.inf])]
        start[index + 1] += len(own) + 2
        cut[splits] = first + np.where(thresholds < lowest, 0, 1 + np.searchsorted(own, thresholds))
        if len(ends) and feature.allow_missing and ends[0] <= highest and ends[1] >= lowest:
            gap[index] = first + 1 + np.searchsorted(own, ends)
    return Cuts(
        root=trees.topology.root.astype(np.int32),
        tree_output=trees.tree_output,
        feature=trees.feature,
        threshold=trees.threshold,
        missing_right=trees.missing_right,
        children=trees.children,
        is_category=model.is_category,
        category_sets=trees.category_sets,
        leaf_value=trees.leaf_value,
        start=start,
        edge=np.concatenate(edges),
        cut=cut,
        gap=gap,
        depth=trees.topology.max_depth,
    )
