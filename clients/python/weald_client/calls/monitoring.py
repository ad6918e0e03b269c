"""Drift and Feedback."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime, time
from numbers import Real
from typing import Any

import numpy as np

from weald_client.arrays import write_labels, write_numbers
from weald_client.calls import Exchange, Version, count, version_text
from weald_client.errors import InputError
from weald_client.rows import write_rows
from weald_client.v1 import monitoring_pb2 as messages


@dataclass(frozen=True, eq=False)
class Drift:
    """`state` is "stable", "drifted" or "too_few_rows". `features` moved, worst first."""

    state: str
    rows: int
    features: list[str]
    by_drift: list[messages.DriftFinding]  # every feature, worst first
    predictions: list[messages.DriftFinding]
    joint: messages.DriftFinding | None
    version: int

    @property
    def alarm(self) -> bool:
        return self.state == "drifted"


@dataclass(frozen=True)
class Receipt:
    """The monitor has the outcomes. `repeated` means that it already had them."""

    rows: int
    repeated: bool
    version: int


def drift(
    model: str, X: Any, *, version: Version = None, timeout: float | None = None
) -> Exchange[Drift]:
    """Whether the rows, taken as one window, have moved away from the model's reference."""
    request = messages.DriftRequest(model=model, version=version_text(version))
    write_rows(request.rows, X)
    return Exchange("Drift", request, _drift, timeout)


def feedback(
    model: str,
    X: Any,
    labels: Any,
    *,
    version: int,
    predicted_at: Any,
    id: str,
    base_margin: Any = None,
    new_baseline: bool = False,
    timeout: float | None = None,
) -> Exchange[Receipt]:
    """Tell the monitor what came true for rows that `version` scored.

    `predicted_at` is a date, a datetime or seconds since 1970, or one of those for each row.
    `id` names the call: sent again with the same one, it is not counted again.
    """
    request = messages.FeedbackRequest(
        model=model,
        version=count("version", version),
        predicted_at=_seconds(predicted_at),
        id="" if id is None else str(id),  # as "None", it would pass for a repeat
        new_baseline=new_baseline,
    )
    write_rows(request.rows, X)
    write_labels(request.labels, labels)
    write_numbers(request.base_margin, base_margin, "base_margin")
    return Exchange("Feedback", request, _receipt, timeout)


def _seconds(times: Any) -> list[float]:
    array = np.asarray(times).ravel()
    if array.dtype.kind == "M":
        array = (array - np.datetime64(0, "s")) / np.timedelta64(1, "s")
    return list(array.tolist() if array.dtype.kind in "fiu" else map(_second, array))


def _second(moment: object) -> float:
    if isinstance(moment, str):
        with suppress(ValueError):
            moment = datetime.fromisoformat(moment)
    if isinstance(moment, date) and moment == moment:  # pandas' missing time is a date too
        whole = moment if isinstance(moment, datetime) else datetime.combine(moment, time())
        return whole.timestamp()
    if isinstance(moment, Real):
        return float(moment)
    raise InputError("predicted_at must be dates, ISO text or seconds since 1970, none missing")


def _drift(response: messages.DriftResponse) -> Drift:
    return Drift(
        response.state,
        response.rows,
        list(response.moved),
        list(response.features),
        list(response.predictions),
        response.joint if response.HasField("joint") else None,
        response.version,
    )


def _receipt(response: messages.FeedbackResponse) -> Receipt:
    return Receipt(response.rows, response.repeated, response.version)
