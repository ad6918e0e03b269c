"""Makes the profile of a model's reference rows."""

from dataclasses import replace

import numpy as np

from weald.analysis.drift import joint as cells
from weald.analysis.drift.bins import choose_bins
from weald.analysis.drift.predictions import VOTERS, to_columns, watched_scores
from weald.analysis.drift.watcher import Watcher, joint_traversal
from weald.engine.encoder import Rows
from weald.engine.traversal import Traversal
from weald.model import Model, Trees
from weald.model.arrays import Floats, Indices, Integers
from weald.model.profile import SLOTS, Profile, prediction_columns


def make_profile(
    model: Model,
    traversal: Traversal,
    rows: Rows,
    sample: Floats,
    leaf_rows: Integers,
    reliance: Floats,
    held_out: bool,
) -> Profile:
    """Bins and cells are chosen on `sample`, some of the `rows`, and then all are counted."""
    schema, predicted = model.schema, prediction_columns(model.schema)
    scores = watched_scores(schema, traversal.margins(sample))
    feature_bins = choose_bins(schema.features, sample)

    def flattened(roots: list[cells.Node]) -> tuple[Trees, Indices, list[Floats]]:
        trees = cells.to_trees(roots, len(predicted))
        reached = joint_traversal(schema, trees).leaves(sample)[:, : len(cut)]
        return trees, reached, [_cell_means(trees, reached, each) for each in scores]

    # The cut trees that follow the model's predictions best come first, and stand in for it.
    cut = cells.cut_trees(model, leaf_rows)
    _, reached, means = flattened(cut)
    explained = sum((each**2).sum(axis=1)[reached].sum(axis=0) for each in means)
    cut = [cut[tree] for tree in np.argsort(-np.asarray(explained), kind="stable")]
    joint, reached, means = flattened(cut + cells.grids(model, feature_bins, sample, reliance))
    joint = replace(joint, leaf_value=_rounded(np.nan_to_num(to_columns(schema, means)), reached))

    if held_out:
        prediction_bins = choose_bins(predicted, to_columns(schema, scores))
    else:
        votes = joint.leaf_value[reached[:, :VOTERS].ravel()]
        prediction_bins = choose_bins(predicted, votes, spikes=False)
    counts = np.zeros((len(schema.features) + len(predicted) + joint.count, SLOTS), np.int64)
    profile = Profile(
        feature_bins,
        prediction_bins,
        joint,
        len(cut),
        "held_out" if held_out else "cut_trees",
        counts,
    )
    Watcher(model, profile, traversal, rows.encoder).count(rows, counts, sample=False)
    return profile


def _cell_means(trees: Trees, reached: Indices, scores: Floats) -> Floats:
    """(cells, columns): the mean of `scores` over the rows in each cell, or else 0."""
    sums = np.zeros((trees.leaves, scores.shape[1]))
    for leaves in reached.T:
        for total, column in zip(sums.T, scores.T, strict=True):
            total += np.bincount(leaves, column, trees.leaves)
    rows = np.bincount(reached.ravel(), minlength=trees.leaves)
    return sums / np.maximum(rows, 1)[:, None]


def _rounded(values: Floats, reached: Indices) -> Floats:
    """Each column to about a hundredth of its spread, or finer, so that its bins read well."""
    spread = values[reached[:, 0]].std(axis=0)
    digits = 1 - np.floor(np.log10(np.clip(spread, 1e-12, 10))).astype(int)
    return np.column_stack(
        [column.round(each) for column, each in zip(values.T, digits, strict=True)]
    )
