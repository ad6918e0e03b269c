"""Importance."""

from dataclasses import dataclass

from weald_client.calls import Exchange, Version, version_text
from weald_client.v1 import importance_pb2 as messages


@dataclass(frozen=True)
class Importance:
    """`values` has one number a feature, in the model's order."""

    values: dict[str, float]
    kind: str
    version: int


def importance(
    model: str, kind: str = "", *, version: Version = None, timeout: float | None = None
) -> Exchange[Importance]:
    """How much the model relies on each feature: by "gain", "split_count" or "cover"."""
    request = messages.ImportanceRequest(model=model, version=version_text(version), kind=kind)
    return Exchange("Importance", request, _importance, timeout)


def _importance(response: messages.ImportanceResponse) -> Importance:
    values = {feature.name: feature.value for feature in response.features}
    return Importance(values, response.kind, response.version)
