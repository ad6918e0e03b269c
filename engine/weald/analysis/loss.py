"""True outcomes, and how far a model's answers are from them."""

from typing import Any, Literal

import numpy as np

from weald.engine import outcomes
from weald.errors import InputError, NotApplicableError
from weald.model import Label, Schema
from weald.model.arrays import Floats

LEAST_PROBABILITY = 1e-15  # a forest may give a class 0, whose log loss would be infinite
Columns = tuple[tuple[Label, ...], ...]


def label_columns(name: str, given: Any, rows: int) -> Columns:
    """A list, array, series or frame of `rows` entries, as columns of plain values of one type."""
    if hasattr(given, "to_numpy"):
        given = given.to_pylist() if hasattr(given, "to_pylist") else given.to_numpy()
    table = np.asarray(given, None if isinstance(given, np.ndarray) else object)
    if table.ndim not in (1, 2) or len(table) != rows or (rows and not table.size):
        raise InputError(f"{name} must have an entry for each of the {rows} rows")
    if table.dtype.kind in "mM":
        table = table.astype(str)
    return tuple(_plain(name, column) for column in (table.T if table.ndim == 2 else [table]))


def _plain(name: str, column: np.ndarray) -> tuple[Label, ...]:
    values = column.tolist()
    if column.dtype == object:
        values = [value.item() if isinstance(value, np.generic) else value for value in values]
    for row, value in enumerate(values):
        if not isinstance(value, str | int | float) or value != value:
            raise InputError(f"{name}, row {row}: the entry is missing, or not text or a number")
        if isinstance(value, int) and not -(2**63) <= value < 2**63:
            raise InputError(f"{name}, row {row}: the number is too large; give it as text")
    types = set(map(type, values))
    if len(types) > 1 and str in types:
        raise InputError(f"{name} mix text and numbers; give one or the other")
    return tuple(map(float, values) if len(types) > 1 else values)


def encode_labels(schema: Schema, columns: Columns) -> Floats:
    """(rows, targets): each true value, or the index of each true class."""
    loss_kind(schema)
    if len(columns) != len(targets := schema.labelled_targets):
        raise InputError(
            f"labels have {len(columns)} columns, and the model {len(targets)} targets"
        )
    truth = np.empty((len(columns[0]), len(columns)))
    for index, (target, column) in enumerate(zip(targets, columns, strict=True)):
        if target.classes:
            codes = {label: code for code, label in enumerate(target.classes)}
            truth[:, index] = [codes.get(label, np.nan) for label in column]
            wanted = f"one of the model's classes, {', '.join(map(repr, target.classes[:10]))}"
        else:
            truth[:, index] = np.nan if column and isinstance(column[0], str) else column
            wanted = "a finite number"
        if not (good := np.isfinite(truth[:, index])).all():
            raise InputError(f"labels, row {good.argmin()}: the label must be {wanted}")
    return truth


def loss_kind(schema: Schema) -> Literal["log_loss", "squared_error"]:
    if schema.task == "anomaly":
        raise NotApplicableError("a model that finds anomalies predicts no label, so has no loss")
    return "log_loss" if schema.task == "classification" else "squared_error"


def row_losses(schema: Schema, margins: Floats, truth: Floats) -> Floats:
    """(rows,): the log loss or squared error, as a mean over the targets."""
    total = np.zeros(len(margins))
    for target, true in zip(schema.labelled_targets, truth.T, strict=True):
        scores = outcomes.scores(target, margins)
        if target.classes:
            given = scores[np.arange(len(scores)), true.astype(np.int64)]
            total -= np.log(given.clip(LEAST_PROBABILITY, 1))
        else:
            total += (scores[:, 0] - true) ** 2
    return total / len(schema.labelled_targets)
