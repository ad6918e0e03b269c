"""Verify."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from weald_client.arrays import read_reply
from weald_client.calls import Exchange, Version, version_text
from weald_client.calls.amounts import write_amounts
from weald_client.errors import InputError
from weald_client.rows import read_rows, write_rows
from weald_client.v1 import verification_pb2 as messages


@dataclass(frozen=True, eq=False)
class Verification:
    """Each row is `robust`, `undecided` or `refuted`. The last have counterexamples."""

    robust: np.ndarray
    undecided: np.ndarray
    refuted: np.ndarray
    counterexamples: np.ndarray  # (rows, features), as `predict` takes them; NaN if there is none
    changes: np.ndarray  # (rows, features) a counterexample's new values, and NaN elsewhere
    features: list[str]
    smallest_radius: np.ndarray | None  # (rows, 2) a lower and an upper bound, if asked for
    version: int


def verify(
    model: str,
    X: Any,
    radius: Any,
    *,
    tolerance: float | None = None,
    time_limit: float | None = None,
    smallest_radius: bool = False,
    version: Version = None,
    timeout: float | None = None,
) -> Exchange[Verification]:
    """Whether a change within `radius` can change a class, or move a value over `tolerance`."""
    request = messages.VerifyRequest(
        model=model, version=version_text(version), smallest_radius=smallest_radius
    )
    for name, value in (("tolerance", tolerance), ("time_limit", time_limit)):
        try:
            if value is not None:
                setattr(request, name, float(value))
        except (TypeError, ValueError):
            raise InputError(f"{name} must be a number") from None
    write_rows(request.rows, X)
    write_amounts(request.radius, radius, "radius")
    return Exchange("Verify", request, _verification, timeout)


def _verification(response: messages.VerifyResponse) -> Verification:
    verdicts, features = np.array(response.verdicts[:], int), response.features[:]
    rows = read_rows(response.counterexamples, tuple(features), True)
    if isinstance(rows, dict):  # some columns hold text
        rows = np.column_stack([np.array(rows[name], object) for name in features])
    return Verification(
        verdicts == messages.VERDICT_ROBUST,
        verdicts == messages.VERDICT_UNDECIDED,
        verdicts == messages.VERDICT_NOT_ROBUST,
        np.array(rows),
        read_reply(response.changes),
        features,
        read_reply(response.smallest_radius) if response.HasField("smallest_radius") else None,
        response.version,
    )
