"""Reads the preprocessing steps of a scikit-learn Pipeline."""

import copy
import math
import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from weald.conversion.columns import Column, Encode, Impute, Indicate, Look, Scale, is_label
from weald.conversion.kinds import kind_of, require_fitted
from weald.conversion.reading import plain_labels
from weald.errors import ConversionError
from weald.model.schema import unseen_among

Table = tuple[list[Column], bool]  # the columns, and whether they are in a sparse matrix


def is_passthrough(step: Any) -> bool:
    return step is None or (isinstance(step, str) and step == "passthrough")


def transform(name: str, step: Any, columns: list[Column], sparse: bool) -> Table:
    if is_passthrough(step):
        return columns, sparse
    _, kind = kind_of(step)
    if kind == "FunctionTransformer" and step.func is None:
        return columns, sparse
    if kind == "FrozenEstimator":
        return transform(name, step.estimator, columns, sparse)
    if kind == "Pipeline":
        for inner_name, inner in step.steps:
            columns, sparse = transform(inner_name, inner, columns, sparse)
        return columns, sparse
    if kind not in _STEPS:
        raise ConversionError(
            f"the pipeline's step {name!r} is a {kind}, which cannot be folded into splits; "
            "apply it before the pipeline, or use only " + ", ".join(_STEPS)
        )
    require_fitted(step)
    if step.n_features_in_ != len(columns):
        raise ConversionError(f"the step {name!r} was fitted on other columns; refit the pipeline")
    # Small integers become float32 beside float32.
    promoted = _STEPS[kind] in (_scaler, _imputer) and {c.float32 for c in columns} == {True, None}
    if promoted or _was_fitted_on_float32(step):
        columns = [c if c.operations else replace(c, fitted_as_float32=True) for c in columns]
    return _STEPS[kind](step, columns, sparse)


def _was_fitted_on_float32(step: Any) -> bool:
    """Every imputer and scaler keeps a trace of this, except StandardScaler."""
    traces = (getattr(step, name, None) for name in ("data_min_", "max_abs_", "center_"))
    types = [getattr(step, "_fit_dtype", None), *(getattr(each, "dtype", None) for each in traces)]
    return any(each == np.float32 for each in types)


def _column_transformer(step: Any, columns: list[Column], sparse: bool) -> Table:
    result: list[Column] = []
    for name, part, _ in step.transformers_:
        chosen = [columns[at] for at in step._transformer_to_input_indices[name]]
        if not chosen or (isinstance(part, str) and part == "drop"):
            continue
        chosen, _ = transform(name, part, chosen, sparse)
        if (weight := (step.transformer_weights or {}).get(name)) is not None:
            if not weight > 0:
                raise ConversionError(f"the weight of {name!r} must be positive; drop it instead")
            scale = Scale(partial(_in_place, [(np.multiply, weight)]), _dtype(chosen), False)
            chosen = [column.then(scale, float32=column.float32) for column in chosen]
        result += chosen
    return result, bool(step.sparse_output_)


def _scaler(step: Any, columns: list[Column], sparse: bool) -> Table:
    """Each scaler's own operations in its own order, because another would round otherwise."""
    dtype, (_, kind) = _dtype(columns), kind_of(step)
    clip = None
    plan: list[tuple[Any, Any]]
    if kind == "MinMaxScaler":
        plan = [(np.multiply, step.scale_), (np.add, step.min_)]
        clip = step.feature_range if step.clip else None
    else:
        center, scale = getattr(step, "center_", None), step.scale_
        if kind == "StandardScaler":
            center = step.mean_.astype(dtype) if step.with_mean else None
            scale = scale if scale is None or sparse else scale.astype(dtype)
        by = (np.multiply, 1 / scale) if sparse and scale is not None else (np.divide, scale)
        plan = [(np.subtract, center), by]
        clip = (-1, 1) if getattr(step, "clip", False) else None

    result = []
    for at, column in enumerate(columns):
        own = [(function, operand[at]) for function, operand in plan if operand is not None]
        own += [(np.maximum, dtype(clip[0])), (np.minimum, dtype(clip[1]))] if clip else []
        mean = float(step.mean_[at]) if getattr(step, "with_mean", False) else None
        scaled = Scale(
            partial(_in_place, own), dtype, mean=mean, is_standard=kind == "StandardScaler"
        )
        result.append(column.then(scaled, float32=dtype is np.float32))
    return result, sparse


def _in_place(plan: Sequence[tuple[Any, Any]], numbers: np.ndarray) -> None:
    for function, operand in plan:
        function(numbers, operand, out=numbers)


def _imputer(step: Any, columns: list[Column], sparse: bool) -> Table:
    marker = step.missing_values
    markers = (math.nan, None) if type(marker).__name__ == "NAType" else (marker,)
    finite, float32 = step._fit_dtype.kind != "O", _dtype(columns) is np.float32
    result = []
    for column, fill in zip(columns, step.statistics_, strict=True):
        if fill == fill or step.keep_empty_features:
            fill = np.array([fill]).astype(getattr(step, "_fill_dtype", step._fit_dtype))
            fill = (fill.astype(np.float32) if float32 and finite else fill).tolist()[0]
            result.append(column.then(Impute(markers, fill, finite), float32=float32))
    if step.add_indicator:
        indicate = Indicate(markers, None, finite)
        result += [columns[at].then(indicate, float32=float32) for at in step.indicator_.features_]
    return result, sparse


def _encoder(step: Any, columns: list[Column], sparse: bool) -> Table:
    """Asks the encoder itself, so that dropped, rare and unknown categories come out right."""
    one_hot, float32 = kind_of(step)[1] == "OneHotEncoder", step.dtype == np.float32
    asked = copy.copy(step)
    asked._sklearn_output_config, asked.sparse_output = {"transform": "default"}, True
    encodes = [Encode(each.tolist(), step.handle_unknown != "error") for each in step.categories_]
    # All the columns are asked at once: each its own categories, and then one that it has not seen.
    rows = np.empty((1 + max(map(len, step.categories_)), len(columns)), object)
    for questions, encode, values in zip(rows.T, encodes, step.categories_, strict=True):
        labels = plain_labels(values[[is_label(value) for value in values]], "categories")
        questions[:] = unseen_among(labels) if encode.allow_unseen else encode.known[0]
        questions[: len(values)] = encode.known
    with warnings.catch_warnings(action="ignore"):
        answers = asked.transform(rows).tocsc() if one_hot else asked.transform(rows)
    result, start = [], 0
    for at, (column, encode) in enumerate(zip(columns, encodes, strict=True)):
        if one_hot:
            width, hot = step._n_features_outs[at], np.full(len(rows), -1)
            row, place = answers[:, start : start + width].nonzero()
            hot[row], start = place, start + width
            looks = [Look(hot, index) for index in range(width)]
        else:
            looks = [Look(answers[:, at])]
        result += [column.then(encode, look, float32=float32) for look in looks]
    return result, one_hot and step.sparse_output


def _dtype(columns: Sequence[Column]) -> Any:
    return np.float32 if all(column.float32 for column in columns) else np.float64


_STEPS: dict[str, Callable[[Any, list[Column], bool], Table]] = {
    "ColumnTransformer": _column_transformer,
    "SimpleImputer": _imputer,
    "StandardScaler": _scaler,
    "MinMaxScaler": _scaler,
    "MaxAbsScaler": _scaler,
    "RobustScaler": _scaler,
    "OrdinalEncoder": _encoder,
    "OneHotEncoder": _encoder,
}
