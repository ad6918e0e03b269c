"""Reads a live model, unwrapping the scikit-learn estimators that hold others."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from weald.conversion import catboost, lightgbm, scikit, xgboost
from weald.conversion.columns import Column
from weald.conversion.folding import Part, fold
from weald.conversion.kinds import kind_of, require_fitted
from weald.conversion.reading import Reading, feature_names, plain_labels
from weald.conversion.scaler_type import float32_sources
from weald.conversion.steps import Table, is_passthrough, transform
from weald.errors import ConversionError
from weald.model import Curve, Cutoff, Head, Target
from weald.model.schema import Link

_BOOSTERS = {"xgboost": xgboost, "lightgbm": lightgbm, "catboost": catboost}
_LOGIT_FLOOR = 1e-12  # what scikit-learn adds to a probability before taking its logarithm


@dataclass(frozen=True)
class Options:
    link: Link | None = None
    # Whether the column at a position, with a name if it has one, comes as float32. Scalers then
    # work in float32, and can send a row to the other side of a threshold. None leaves it to the
    # type that the column had in training.
    is_float32: Callable[[int, str | None], bool | None] = lambda position, name: None


def read_estimator(model: Any, options: Options) -> Reading:
    model = unwrapped(model)
    library, kind = kind_of(model)
    if library in _BOOSTERS and hasattr(model, "predict"):
        if library != "catboost" and hasattr(model, "fit"):
            require_fitted(model)
        reading: Reading = _BOOSTERS[library].from_object(model, options.link)
        return reading
    if library == "sklearn" and kind in _WRAPPERS:
        return _WRAPPERS[kind](model, options)
    if library == "sklearn" and kind in scikit.READERS:
        if options.link:
            raise ConversionError(
                f"a {kind} has its own link; state one for custom objectives only"
            )
        require_fitted(model)
        return scikit.READERS[kind](model)
    raise ConversionError(
        f"Weald cannot serve a {kind}; it takes the tree models of scikit-learn, XGBoost, "
        "LightGBM, CatBoost and ONNX, and subclasses of them that do not change how they predict"
    )


def unwrapped(model: Any) -> Any:
    """What a search or a FrozenEstimator stands for."""
    if kind_of(model) == ("sklearn", "FrozenEstimator"):
        return unwrapped(model.estimator)
    if any(kind.__name__ == "BaseSearchCV" for kind in type(model).__mro__):
        if not hasattr(model, "best_estimator_"):
            raise ConversionError("the search has no best estimator; fit it with refit=True")
        return unwrapped(model.best_estimator_)
    return model


def _pipeline(model: Any, options: Options) -> Reading:
    steps = [(name, step) for name, step in model.steps if not is_passthrough(step)]
    if not steps:
        raise ConversionError("the pipeline has no model; make a tree model its last step")
    *steps, (_, last) = steps
    if not steps:
        return read_estimator(last, options)
    if kind_of(unwrapped(last)) == ("sklearn", "Pipeline"):
        return _pipeline(type(model)([*steps, *unwrapped(last).steps]), options)

    entry = steps[0][1]
    if not hasattr(entry, "n_features_in_"):
        transform(*steps[0], [], False)  # it refuses, and says why
        raise ConversionError("the pipeline is not fitted; call fit")
    given = getattr(entry, "feature_names_in_", None)
    names, naming = feature_names(given, entry.n_features_in_)
    told = [options.is_float32(at, None if given is None else n) for at, n in enumerate(names)]
    columns, sparse = _transformed(steps, told)
    if found := {c.source for c in columns if c.fitted_as_float32 and told[c.source] is None}:
        told = [at in found or is_float32 for at, is_float32 in enumerate(told)]
        columns, sparse = _transformed(steps, told)
    narrow = all(column.float32 for column in columns)
    inner = read_estimator(last, replace(options, is_float32=lambda position, name: narrow))
    if any(column.hides_its_type and told[column.source] is None for column in columns):
        supposed, _ = _transformed(steps, [is_float32 is not False for is_float32 in told])
        if found := float32_sources(inner.model, supposed):
            told = [at in found or is_float32 for at, is_float32 in enumerate(told)]
            columns, sparse = _transformed(steps, told)
    float32s = frozenset(at for at, is_float32 in enumerate(told) if is_float32)
    if sparse and inner.model.origin.library == "LightGBM":
        inner = lightgbm.for_sparse_rows(inner)
    folded = fold(names, naming, [Part(inner, columns, sparse)], inner.model.schema.targets)
    return _named(model, replace(folded, needs_names=given is not None, float32s=float32s))


def _transformed(steps: Sequence[tuple[str, Any]], float32s: Sequence[bool | None]) -> Table:
    columns, sparse = [Column(at, float32=each) for at, each in enumerate(float32s)], False
    for name, step in steps:
        columns, sparse = transform(name, step, columns, sparse)
    return columns, sparse


def _calibrated(model: Any, options: Options) -> Reading:
    from sklearn import calibration

    require_fitted(model)
    # From 1.10, scikit-learn has a list of methods to try, and calibrates probabilities' logits.
    methods = getattr(calibration, "_CLASSIFIER_RESPONSE_METHODS", None)
    preferred = methods or ("decision_function", "predict_proba")
    classes = plain_labels(model.classes_)
    readings, heads, first = [], [], 0
    for part in model.calibrated_classifiers_:
        reading = read_estimator(part.estimator, options)
        on_margin = next(m for m in preferred if hasattr(part.estimator, m)) != "predict_proba"
        step = np.finfo(np.float32 if reading.float32_sums else np.float64).eps
        clip = float(step) if methods and not on_margin else 0.0
        target = _sole_target(model, reading)
        if len(target.heads) > 1 or target.heads[0].curves:
            raise ConversionError("the model is calibrated twice; calibrate the plain model once")
        if len(target.classes) != len(classes):
            raise ConversionError("a calibration fold lacks a class; use stratified folds")
        if reading.stated_link and not on_margin and reading.model.origin.library != "XGBoost":
            raise ConversionError("calibration of a custom objective's scores is not supported")
        head = replace(target.heads[0], first=first)
        heads.append(_calibrated_head(head, part, on_margin, clip, len(classes)))
        readings.append(reading)
        first += reading.model.trees.outputs
    reading = _side_by_side(readings, [Target(tuple(heads), classes)])
    return _named(model, replace(reading, stated_link=False))


def _calibrated_head(head: Head, part: Any, on_margin: bool, clip: float, classes: int) -> Head:
    if part.method == "temperature":
        beta = float(part.calibrators[0].beta_)
        if not on_margin:
            curve = Curve("temperature", beta, 0.0 if clip else _LOGIT_FLOOR, clip=clip)
            return replace(head, curves=(curve,) * (1 if classes == 2 else classes))
        if head.width == 1:  # the softmax of (-margin, margin)
            return replace(head, link="sigmoid", scale=2 * beta)
        return replace(head, link="softmax", scale=beta)
    curves = tuple(
        Curve("logit_sigmoid" if clip else "sigmoid", float(each.a_), float(each.b_), clip=clip)
        if part.method == "sigmoid"
        else Curve(
            "isotonic", x=tuple(each.X_thresholds_.tolist()), y=tuple(each.y_thresholds_.tolist())
        )
        for each in part.calibrators
    )
    return replace(replace(head, link="identity", scale=1.0) if on_margin else head, curves=curves)


def _thresholded(model: Any, options: Options) -> Reading:
    if hasattr(model, "threshold"):
        # A fixed one may wrap a fitted model, and never be fitted itself.
        inner = getattr(model, "estimator_", model.estimator)
        value, label = model.threshold, model.pos_label
    else:
        require_fitted(model)
        inner, value = model.estimator_, model.best_threshold_
        label = model._curve_scorer._get_pos_label()
    reading = read_estimator(inner, options)
    target = _sole_target(model, reading)
    if len(target.classes) != 2 or (label is not None and label not in target.classes):
        raise ConversionError("a threshold needs two classes, with pos_label one of them")
    on_margin = model.response_method == "decision_function" or not hasattr(inner, "predict_proba")
    if value == "auto":
        value = 0.0 if on_margin else 0.5
    positive = 1 if label is None else target.classes.index(label)
    cutoff = Cutoff("margin" if on_margin else "probability", float(value), positive)
    return _named(model, reading.with_targets(replace(target, cutoff=cutoff)))


def _multi_output(model: Any, options: Options) -> Reading:
    require_fitted(model)
    readings = [read_estimator(each, options) for each in model.estimators_]
    width = max(reading.model.trees.width for reading in readings)
    readings = [_widened(reading, width) for reading in readings]
    targets, first = [], 0
    for reading in readings:
        for target in reading.model.schema.targets:
            heads = tuple(replace(head, first=first + head.first) for head in target.heads)
            targets.append(replace(target, heads=heads))
        first += reading.model.trees.outputs
    return _named(model, _side_by_side(readings, targets))


def _widened(reading: Reading, width: int) -> Reading:
    """All of a model's leaves are of one width, so fewer classes are followed by margins of 0."""
    trees = reading.model.trees
    if not (more := width - trees.width) or trees.outputs > trees.width:
        return reading
    trees = replace(
        trees,
        leaf_value=np.pad(trees.leaf_value, ((0, 0), (0, more))),
        base=np.pad(trees.base, (0, more)),
        divisor=np.pad(trees.divisor, (0, more), "edge"),
    )
    return replace(reading, model=replace(reading.model, trees=trees))


def _sole_target(model: Any, reading: Reading) -> Target:
    schema = reading.model.schema
    if schema.task != "classification" or len(schema.targets) > 1:
        raise ConversionError(f"a {type(model).__name__} must hold a classifier with one target")
    return schema.targets[0]


def _side_by_side(readings: Sequence[Reading], targets: Sequence[Target]) -> Reading:
    if len(readings) == 1:
        return readings[0].with_targets(*targets)
    schema = readings[0].model.schema
    columns = [Column(at) for at in range(len(schema.features))]
    return fold(schema.names, schema.naming, [Part(each, columns) for each in readings], targets)


def _named(wrapper: Any, reading: Reading) -> Reading:
    origin = reading.model.origin
    origin = replace(origin, estimator=f"{type(wrapper).__name__}({origin.estimator})")
    return replace(reading, model=replace(reading.model, origin=origin))


_WRAPPERS: dict[str, Callable[[Any, Options], Reading]] = {
    "Pipeline": _pipeline,
    "CalibratedClassifierCV": _calibrated,
    "FixedThresholdClassifier": _thresholded,
    "TunedThresholdClassifierCV": _thresholded,
    "MultiOutputClassifier": _multi_output,
    "MultiOutputRegressor": _multi_output,
}
