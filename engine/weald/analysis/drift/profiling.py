"""Makes the profile of a model's reference rows."""

from dataclasses import replace

import numpy as np

from weald.analysis.drift import joint as cells
from weald.analysis.drift.bins import Binning, as_if_new, choose_bins
from weald.analysis.drift.predictions import VOTERS, to_columns, watched_scores
from weald.analysis.drift.watcher import joint_traversal
from weald.kernels.histogram import count_cells
from weald.model import Model, Trees
from weald.model.arrays import Floats, Indices, Integers
from weald.model.profile import SLOTS, Profile, prediction_columns


def make_profile(
    model: Model,
    values: Floats,
    margins: Floats,
    leaf_rows: Integers,
    reliance: Floats,
    held_out: bool,
) -> Profile:
    """From encoded rows, their margins, and how many of them each of the model's leaves holds."""
    schema, predicted = model.schema, prediction_columns(model.schema)
    scores = watched_scores(schema, margins)
    features = Binning(schema.features, choose_bins(schema.features, values))

    def flattened(roots: list[cells.Node]) -> tuple[Trees, Indices, list[Floats]]:
        trees = cells.to_trees(roots, len(predicted))
        reached = joint_traversal(schema, trees).leaves(values)
        return trees, reached, [_cell_means(trees, reached[:, : len(cut)], each) for each in scores]

    # The cut trees that follow the model's predictions best come first, and stand in for it.
    cut = cells.cut_trees(model, features, leaf_rows)
    _, reached, means = flattened(cut)
    explained = sum((each**2).sum(axis=1)[reached].sum(axis=0) for each in means)
    cut = [cut[tree] for tree in np.argsort(-np.asarray(explained), kind="stable")]
    joint, reached, means = flattened(cut + cells.grids(model, features, values, reliance))
    joint = replace(joint, leaf_value=_rounded(np.nan_to_num(to_columns(schema, means)), reached))

    predictions = to_columns(schema, scores) if held_out else np.empty((0, len(predicted)))
    votes = joint.leaf_value[reached[:, : min(VOTERS, len(cut))].ravel()]
    bins = choose_bins(predicted, predictions if held_out else votes, spikes=held_out)

    def counted(values: Floats, predictions: Floats) -> Integers:
        counts = np.zeros((len(schema.features) + len(predicted) + joint.count, SLOTS), np.int64)
        features.count(values, counts)
        Binning(predicted, bins).count(predictions, counts[len(schema.features) :])
        leaves = joint_traversal(schema, joint).leaves(values)
        count_cells(joint.topology.leaf_start, leaves, counts[-joint.count :])
        return counts

    counts = counted(values, predictions)
    as_new = counted(as_if_new(schema.features, values), as_if_new(predicted, predictions))
    return Profile(
        features=features.bins,
        predictions=bins,
        joint=joint,
        cut_trees=len(cut),
        prediction_source="held_out" if held_out else "cut_trees",
        counts=counts,
        counts_as_new=None if np.array_equal(counts, as_new) else as_new,
    )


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
