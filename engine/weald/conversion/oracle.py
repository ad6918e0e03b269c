"""Asks a live model for its own answers."""

import importlib.util
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from weald.conversion.estimators import unwrapped
from weald.conversion.kinds import kind_of
from weald.conversion.reading import Reading
from weald.model.arrays import Floats

_RAW_SCORES: dict[str, dict[str, Any]] = {
    "xgboost": {"output_margin": True},
    "lightgbm": {"raw_score": True},
    "catboost": {"prediction_type": "RawFormulaVal"},
}
_CATBOOST_TYPES = {
    "Poisson": "Exponent",
    "Tweedie": "Exponent",
    "RMSEWithUncertainty": "RMSEWithUncertainty",
}


@dataclass(frozen=True, eq=False)
class Answers:
    """Each is (rows, columns), if the library gives it."""

    scores: Floats | None = None
    labels: np.ndarray | None = None
    margins: Floats | None = None


class Oracle:
    def __init__(self, live: Any, reading: Reading) -> None:
        self._live, self.reading = unwrapped(live), reading
        self._schema = reading.model.schema

    def table(self, values: Floats) -> Any:
        """Rows of numbers and category codes, in the form that the library takes."""
        reading, features = self.reading, self._schema.features
        columns = [self._column(at, values[:, at]) for at in range(len(features))]
        if not reading.needs_names and not reading.categoricals:
            return np.column_stack(columns)
        if not importlib.util.find_spec("pandas"):
            polars = importlib.import_module("polars")
            lists = [
                [None if value != value else value for value in column]
                if column.dtype == object
                else column
                for column in columns
            ]
            return polars.DataFrame(dict(zip(self._schema.names, lists, strict=True)))
        import pandas as pd

        names = range(len(columns)) if self._schema.naming == "generated" else self._schema.names
        series = [
            pd.Categorical(column, features[at].categories)
            if at in reading.categoricals
            else pd.Series(column, dtype=column.dtype)
            for at, column in enumerate(columns)
        ]
        return pd.DataFrame(dict(zip(names, series, strict=True)))

    def _column(self, at: int, values: Floats) -> np.ndarray:
        feature = self._schema.features[at]
        narrow = np.float32 if at in self.reading.float32s else np.float64
        if feature.kind != "category":
            return values.astype(narrow)
        column = feature.decoded(values, None if at in self.reading.nones else np.nan)
        if at in self.reading.categoricals:  # which cannot hold a category that they lack
            column[values == len(feature.categories)] = np.nan
            return column
        return column if feature.is_text or at in self.reading.nones else column.astype(narrow)

    def ask(self, table: Any) -> Answers:
        """Raises whatever the library does if it refuses a row."""
        with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
            # Scalers and imputers may be set to work in place.
            return self._answers(lambda: table.clone() if hasattr(table, "clone") else table.copy())

    def _answers(self, table: Callable[[], Any]) -> Answers:
        live, task = self._live, self._schema.task
        library, kind = kind_of(live)
        if (library, kind) == ("xgboost", "Booster"):
            margins = live.inplace_predict(table(), predict_type="margin")
            objective = self.reading.model.origin.details["objective"]
            if self.reading.stated_link or objective == "multi:softmax":
                return Answers(margins=_matrix(margins))
            return Answers(_matrix(live.inplace_predict(table())), margins=_matrix(margins))
        if self.reading.stated_link:
            return Answers(margins=_raw_scores(live, table()))
        if task == "anomaly":
            return Answers(_matrix(-live.score_samples(table())), _matrix(live.predict(table())))
        if library == "catboost" and task == "regression":
            objective = self.reading.model.origin.details["objective"]
            wanted = _CATBOOST_TYPES.get(str(objective), "RawFormulaVal")
            return Answers(_matrix(live.predict(table(), **_catboost_type(live, wanted))))
        if (library, kind) == ("catboost", "CatBoost"):
            return Answers(*(_matrix(live.predict(table(), of)) for of in ("Probability", "Class")))
        if task == "regression" or not hasattr(live, "predict_proba"):
            answers = _matrix(live.predict(table()))
            if task == "classification" and self.reading.model.origin.details.get("objective") == (
                "multi:softmax"
            ):
                return Answers(labels=answers)
            return Answers(answers)
        scores, labels = live.predict_proba(table()), _matrix(live.predict(table()))
        scores = np.hstack(scores) if isinstance(scores, list) else _matrix(scores)
        # XGBoost gives a matrix of flags for two classes under a multiclass objective.
        return Answers(scores, labels if labels.shape[1] == len(self._schema.targets) else None)


def _catboost_type(live: Any, wanted: str) -> dict[str, str]:
    return {} if kind_of(live)[1] == "CatBoostRanker" else {"prediction_type": wanted}


def _raw_scores(live: Any, table: Any) -> Floats:
    live = unwrapped(live)
    library, kind = kind_of(live)
    if kind == "Pipeline":
        return _raw_scores(live[-1], live[:-1].transform(table) if len(live) > 1 else table)
    if library == "sklearn":  # a threshold, or a model for each output
        inner = getattr(live, "estimators_", None) or [getattr(live, "estimator_", live.estimator)]
        return np.hstack([_raw_scores(each, table) for each in inner])
    return _matrix(live.predict(table, **_RAW_SCORES[library]))


def _matrix(answers: Any) -> np.ndarray:
    return np.asarray(answers).reshape(len(answers), -1)


def float32_columns(sample: Any) -> Callable[[int, str | None], bool | None]:
    """Tells whether the sample's column of a name, or else at a position, is float32.

    None is for a column that the sample gives no type, or one that is float32 beside float32.
    """
    if isinstance(sample, np.ndarray):
        return lambda position, name: bool(sample.dtype == np.float32)
    import narwhals as nw

    frame = nw.from_native(sample, eager_only=True, pass_through=True)
    types = frame.schema if isinstance(frame, nw.DataFrame) else {}
    small = (nw.Boolean, nw.Int8, nw.Int16, nw.UInt8, nw.UInt16)
    narrow = [None if of in small else of == nw.Float32 for of in types.values()]
    positions = dict(enumerate(narrow))
    names = dict(zip(map(str, types), narrow, strict=True))
    return lambda position, name: positions.get(position) if name is None else names.get(name)
