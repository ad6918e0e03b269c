"""Counts rows, and judges counts."""

from functools import cached_property, partial

import numpy as np

from weald.analysis import importance
from weald.analysis.drift.bins import Binning
from weald.analysis.drift.predictions import Votes, to_columns, watched_scores
from weald.analysis.drift.report import DriftReport, Finding, JointFinding
from weald.analysis.drift.statistics import MIN_ROWS, Comparison, compare, nearest_blend
from weald.engine.encoder import Encoder, Rows
from weald.engine.traversal import Traversal
from weald.errors import InputError
from weald.kernels.histogram import count_cells
from weald.model import Model, Schema, Trees
from weald.model.arrays import Floats, Integers
from weald.model.profile import Profile, prediction_columns

# Once counts hold this many rows, a large batch gives the joint test only a sample of its own.
_ENOUGH_ROWS = 2048
_SAMPLE = 64
# One row from each 64th of the batch, at uneven steps in case the batch repeats a pattern.
_SAMPLE_AT = (np.arange(_SAMPLE) + np.arange(_SAMPLE) ** 2 * 0.618034 % 1) / _SAMPLE
_CHUNK = 8192
# Shares of the false alarms: the features, the predictions, the joint distribution.
_BUDGETS = 0.7, 0.1, 0.2


class Watcher:
    """Compares traffic with a model's profile. It keeps no state, so threads may share it.

    Counts are a plain int64 array. Those of one model version add, whoever made them:

        counts = watcher.new_counts()
        watcher.count(forest.encode(X), counts)
        report = watcher.judge(counts + counts_from_elsewhere)
    """

    def __init__(
        self, model: Model, profile: Profile, traversal: Traversal, encoder: Encoder
    ) -> None:
        self.profile = profile
        self.reliance = reliance(model, model.reference.mean_abs_shap if model.reference else None)
        self._schema, self._traversal, self.encoder = model.schema, traversal, encoder
        self._features = Binning(model.schema.features, profile.features)
        self._predictions = Binning(prediction_columns(model.schema), profile.predictions)
        self._joint = joint_traversal(model.schema, profile.joint)
        self._first_prediction = len(model.schema.features)
        self._first_tree = len(profile.counts) - profile.joint.count

    def new_counts(self) -> Integers:
        return np.zeros_like(self.profile.counts)

    def rows_in(self, counts: Integers) -> int:
        return int(counts[0].sum())

    def count(self, rows: Rows, counts: Integers, *, sample: bool = True) -> None:
        """Add `rows` to `counts`, which no other thread may be adding to.

        Every row counts for the features. With `sample`, the predictions and the joint test take
        only some of a large batch once `counts` holds enough, which bounds their cost.
        """
        self.encoder.table(rows)  # refuses another forest's rows
        if not (self._fits(counts) and counts.flags.c_contiguous and counts.flags.writeable):
            raise InputError("counts must be a writable array like that of new_counts()")
        values = sampled = np.ascontiguousarray(rows.values)
        self._features.count(values, counts)
        if sample and len(values) > 2 * _SAMPLE:
            wanted = _ENOUGH_ROWS - int(counts[self._first_tree].sum())
            if wanted < _SAMPLE:
                sampled = values[(_SAMPLE_AT * len(values)).astype(np.int64)]
            elif wanted < len(values) // 2:
                sampled = values[np.random.default_rng(0).choice(len(values), wanted, False)]
        for start in range(0, len(sampled) or 1, _CHUNK):
            self._count_whole_rows(sampled[start : start + _CHUNK], counts)

    def _count_whole_rows(self, values: Floats, counts: Integers) -> None:
        leaf_start = self.profile.joint.topology.leaf_start
        count_cells(leaf_start, self._joint.leaves(values), counts[self._first_tree :])
        if self.profile.prediction_source == "held_out":
            scores = watched_scores(self._schema, self._traversal.margins(values))
            predicted = to_columns(self._schema, scores)
            self._predictions.count(predicted, counts[self._first_prediction :])

    def judge(self, counts: Integers) -> DriftReport:
        if not self._fits(counts) or (counts < 0).any():
            raise InputError("these counts were not made for this version of the model")
        rows = self.rows_in(counts)
        if rows < MIN_ROWS:
            return DriftReport("too_few_rows", rows)
        current = self._histograms(counts)
        # Traffic may be the reference rows again, rows that are all new, or some of each.
        reference = nearest_blend(*self._references, current)
        both = np.stack([reference, current])
        columns = (*self._features.columns, *self._predictions.columns)
        trees = self.profile.joint.count
        ordered = np.array([column.kind == "number" for column in columns] + [False] * trees)
        sizes = self._first_prediction, len(self._predictions.columns), trees
        budget = np.repeat(np.divide(_BUDGETS, sizes), sizes)
        result = compare(reference, current, ordered, budget)

        features = self._findings(self._features, 0, self.reliance, both, result)
        features.sort(key=lambda each: (-each.severity, -each.distance))
        predictions = self._findings(
            self._predictions, self._first_prediction, np.zeros(sizes[1]), both, result
        )
        joint = self._joint_finding(counts, result)
        moved = [finding.name for finding in features if finding.drifted]
        alarm = moved or joint.drifted or any(finding.drifted for finding in predictions)
        return DriftReport(
            "drifted" if alarm else "stable",
            rows,
            tuple(features),
            tuple(predictions),
            joint,
            moved or list(joint.features if joint.drifted else ()),
        )

    def _fits(self, counts: Integers) -> bool:
        return counts.shape == self.profile.counts.shape and counts.dtype == np.int64

    @cached_property
    def _votes(self) -> Votes:
        return Votes(self.profile.joint, self.profile.cut_trees, self._predictions)

    @cached_property
    def _references(self) -> tuple[Floats, Floats]:
        profile = self.profile
        as_new = profile.counts if profile.counts_as_new is None else profile.counts_as_new
        return self._histograms(profile.counts), self._histograms(as_new)

    def _histograms(self, counts: Integers) -> Floats:
        histograms = counts.astype(np.float64)
        if self.profile.prediction_source == "cut_trees":
            cells = counts[self._first_tree :]
            histograms[self._first_prediction : self._first_tree] = self._votes(cells)
        return histograms

    def _findings(
        self, binning: Binning, first: int, reliance: Floats, both: Floats, result: Comparison
    ) -> list[Finding]:
        return [
            Finding(
                *_evidence(result, first + index),
                column.name,
                float(reliance[index]),
                both[:, first + index],
                int(result.slot[first + index]),
                partial(binning.labels, index),
            )
            for index, column in enumerate(binning.columns)
            if column.kind != "ignored"
        ]

    def _joint_finding(self, counts: Integers, result: Comparison) -> JointFinding:
        joint, first = self.profile.joint, self._first_tree
        tree = int(np.lexsort((result.distance[first:], result.severity[first:]))[-1])
        topology = joint.topology
        leaf = topology.leaf_start[tree] + result.slot[first + tree]
        path = (topology.first_leaf <= leaf) & (leaf < topology.end_leaf)
        asked = np.unique(joint.feature[path])
        asked = asked[np.argsort(-self.reliance[asked], kind="stable")]
        return JointFinding(
            *_evidence(result, first + tree),
            tuple(self._schema.names[feature] for feature in asked),
            int(counts[first].sum()),
        )


def _evidence(result: Comparison, index: int) -> tuple[float, float, float]:
    return result.distance.item(index), result.p_value.item(index), result.severity.item(index)


def joint_traversal(schema: Schema, joint: Trees) -> Traversal:
    return Traversal(Model(Schema("regression", schema.features), joint))


def reliance(model: Model, mean_abs_shap: Floats | None) -> Floats:
    """Each feature's share of the best measure of importance that the model has."""
    weight = mean_abs_shap
    if weight is None:
        kind = "split_count" if model.trees.gain is None else "gain"
        weight = np.maximum(importance.structural(model, kind), 0)
    shares: Floats = weight / (weight.sum() or 1.0)
    return shares
