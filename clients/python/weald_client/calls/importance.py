"""Importance."""

from dataclasses import dataclass
from typing import Any

from weald_client.arrays import write_labels
from weald_client.calls import Exchange, Version, count, version_text
from weald_client.rows import write_rows
from weald_client.v1 import importance_pb2 as messages


@dataclass(frozen=True)
class Importance:
    """`values` has one number a feature, in the model's order.

    For "permutation", a value is how much worse `metric` gets, and `deviations` are their spread.
    """

    values: dict[str, float]
    kind: str
    version: int
    deviations: dict[str, float]
    metric: str


def importance(
    model: str,
    kind: str = "",
    X: Any = None,
    labels: Any = None,
    *,
    metric: str = "loss",
    repeats: int = 5,
    seed: int = 0,
    version: Version = None,
    timeout: float | None = None,
) -> Exchange[Importance]:
    """How much the model relies on each feature.

    `kind` is "gain", "split_count", "cover", "mean_depth", "mean_abs_shap" (stored, or on `X`) or
    "permutation" (on `X` and `labels`). By default it is the best that the model has.
    """
    request = messages.ImportanceRequest(
        model=model,
        version=version_text(version),
        kind=kind,
        metric=metric,
        repeats=count("repeats", repeats),
        seed=count("seed", seed, least=0),
    )
    if X is not None:
        write_rows(request.rows, X)
    write_labels(request.labels, labels)
    return Exchange("Importance", request, _importance, timeout)


def _importance(response: messages.ImportanceResponse) -> Importance:
    values = {each.name: each.value for each in response.features}
    deviations = {each.name: each.deviation for each in response.features if response.metric}
    return Importance(values, response.kind, response.version, deviations, response.metric)
