"""Sums up reference rows, at publish."""

from typing import Any

import numpy as np

from weald.analysis import importance, loss
from weald.analysis.drift import MIN_ROWS
from weald.analysis.drift.profiling import make_profile
from weald.analysis.drift.watcher import reliance
from weald.analysis.outliers import in_chunks, make_density
from weald.engine.encoder import Rows
from weald.engine.traversal import Traversal
from weald.errors import InputError, LimitError
from weald.model import Label, Model, Reference, Target
from weald.model.arrays import Floats, Integers
from weald.model.reference import (
    MAX_BACKGROUND,
    MAX_RECORD_BYTES,
    MIN_GROUP,
    BaselineLoss,
    Records,
    record_type,
)

# The profile and the percentiles are made from a sample of at most so many rows and cells.
_SAMPLE_ROWS, _SAMPLE_CELLS = 50_000, 20_000_000


def summarize(
    model: Model,
    traversal: Traversal,
    rows: Rows,
    *,
    labels: Any = None,
    ids: Any = None,
    keep_rows: bool = False,
    held_out: bool = False,
) -> Reference:
    if not len(rows):
        raise InputError("the reference has no rows")
    if ids is not None and not keep_rows:
        raise InputError("ids name the rows that neighbors returns, so they need keep_rows=True")
    id_column = None if ids is None else _one_column("ids", ids, len(rows))
    label_columns = () if labels is None else loss.label_columns("labels", labels, len(rows))
    baseline = None
    # An unsupervised model predicts no label, so its labels only describe the neighbours.
    if label_columns and model.schema.task != "anomaly" and model.real_class is None:
        baseline = _baseline_loss(model, traversal, rows, label_columns, held_out)
        label_columns = tuple(map(_as_classes, model.schema.labelled_targets, label_columns))
    if len(rows) < MIN_GROUP and not keep_rows:
        return Reference(len(rows))  # any aggregate of so few would describe single rows

    leaf_rows, leaves = _visit(model, traversal, rows.values, keep_rows)
    most = min(_SAMPLE_ROWS, max(5000, _SAMPLE_CELLS // len(model.schema.features)))
    sample = _sample(rows.values, most)
    profile, mean_abs_shap = None, importance.reference_shap(model, traversal, sample)
    if len(rows) >= MIN_ROWS:
        shares = reliance(model, mean_abs_shap)
        sampled = leaf_rows if sample is rows.values else _visit(model, traversal, sample, False)[0]
        profile = make_profile(model, sample, traversal.margins(sample), sampled, shares, held_out)
    return Reference(
        rows=len(rows),
        mean_abs_shap=mean_abs_shap,
        background=_background(model, rows.values) if keep_rows else None,
        records=Records(leaves, id_column, label_columns) if keep_rows else None,
        density=make_density(model, traversal, leaf_rows, sample, exact=keep_rows),
        profile=profile,
        loss=baseline,
    )


def _one_column(name: str, given: Any, rows: int) -> tuple[Label, ...]:
    columns = loss.label_columns(name, given, rows)
    if len(columns) > 1:
        raise InputError(f"{name} must be one column")
    return columns[0]


def _as_classes(target: Target, column: tuple[Label, ...]) -> tuple[Label, ...]:
    """Labels in the type that predictions have, though a file gave 1.0 for the class 1 or True."""
    own = {label: label for label in target.classes}
    return tuple(own[label] for label in column) if own else column


def _baseline_loss(
    model: Model,
    traversal: Traversal,
    rows: Rows,
    labels: tuple[tuple[Label, ...], ...],
    held_out: bool,
) -> BaselineLoss | None:
    truth = loss.encode_labels(model.schema, labels)
    parts = zip(in_chunks(model, rows.values), in_chunks(model, truth), strict=True)
    losses = np.concatenate(
        [loss.row_losses(model.schema, traversal.margins(values), part) for values, part in parts]
    )
    if not np.isfinite(losses.std()):
        return None
    return BaselineLoss(
        loss.loss_kind(model.schema),
        float(losses.mean()),
        float(losses.std()),
        "held_out" if held_out else "maybe_training",
    )


def _visit(
    model: Model, traversal: Traversal, values: Floats, keep: bool
) -> tuple[Integers, np.ndarray]:
    """The number of rows in each leaf and, if `keep`, each row's leaves as records hold them."""
    trees, dtype = model.trees, np.dtype(record_type(model.trees))
    most = MAX_RECORD_BYTES // (trees.count * dtype.itemsize)
    if keep and len(values) > most:
        raise LimitError(f"this model can keep at most {most:,} reference rows; give a sample")
    leaf_rows = np.zeros(trees.leaves, np.int64)
    kept, done = np.empty((trees.count, len(values) * keep), dtype), 0
    for chunk in in_chunks(model, values):
        leaves = traversal.leaves(chunk)
        leaf_rows += np.bincount(leaves.ravel(), minlength=trees.leaves)
        if keep:
            kept[:, done : done + len(chunk)] = (leaves - trees.topology.leaf_start[:-1]).T
        done += len(chunk)
    return leaf_rows, kept


def _sample(values: Floats, most: int) -> Floats:
    if len(values) <= most:
        return values
    return values[np.sort(np.random.default_rng(0).choice(len(values), most, replace=False))]


def _background(model: Model, values: Floats) -> Floats:
    background = _sample(values, MAX_BACKGROUND).copy()
    # No answer needs these columns, and they are often the ones that name a person.
    background[:, [feature.kind == "ignored" for feature in model.schema.features]] = np.nan
    return background
