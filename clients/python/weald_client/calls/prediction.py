"""Predict and PredictProba."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from weald_client.arrays import read_reply, write_numbers
from weald_client.calls import Exchange, Version, version_text
from weald_client.calls.amounts import write_amounts
from weald_client.rows import write_rows
from weald_client.v1 import prediction_pb2 as messages


@dataclass(frozen=True, eq=False)
class Predictions:
    """`values` is (rows,), or (rows, targets) if there are several."""

    values: np.ndarray
    version: int
    spread: Any = None  # shaped as `values`, if it was asked for


@dataclass(frozen=True, eq=False)
class Probabilities:
    """`values` is (rows, classes). It and `classes` are lists if there are several targets."""

    values: Any
    classes: Any
    version: int
    spread: Any = None  # shaped as `values`, if it was asked for


def predict(
    model: str,
    X: Any,
    *,
    version: Version = None,
    sigma: Any = None,
    base_margin: Any = None,
    spread: bool = False,
    test_call: bool = False,
    timeout: float | None = None,
) -> Exchange[Predictions]:
    """A label or a value for each row. `spread` adds how far bagged trees differ."""
    request = messages.PredictRequest(
        model=model, version=version_text(version), spread=spread, test_call=test_call
    )
    write_rows(request.rows, X)
    write_amounts(request.sigma, sigma, "sigma")
    write_numbers(request.base_margin, base_margin, "base_margin")
    return Exchange("Predict", request, _predictions, timeout)


def predict_proba(
    model: str,
    X: Any,
    *,
    version: Version = None,
    sigma: Any = None,
    base_margin: Any = None,
    spread: bool = False,
    test_call: bool = False,
    timeout: float | None = None,
) -> Exchange[Probabilities]:
    """Each class's probability for each row. `spread` adds how far bagged trees differ."""
    request = messages.PredictProbaRequest(
        model=model, version=version_text(version), spread=spread, test_call=test_call
    )
    write_rows(request.rows, X)
    write_amounts(request.sigma, sigma, "sigma")
    write_numbers(request.base_margin, base_margin, "base_margin")
    return Exchange("PredictProba", request, _probabilities, timeout)


def _predictions(response: messages.PredictResponse) -> Predictions:
    spread = read_reply(response.spread) if response.HasField("spread") else None
    return Predictions(read_reply(response.predictions), response.version, spread)


def _probabilities(response: messages.PredictProbaResponse) -> Probabilities:
    values = [read_reply(target.probabilities) for target in response.targets]
    classes = [read_reply(target.classes) for target in response.targets]
    spread = [read_reply(target.spread) for target in response.targets if target.HasField("spread")]
    if len(values) == 1:
        return Probabilities(values[0], classes[0], response.version, *spread)
    return Probabilities(values, classes, response.version, spread or None)
