"""Similarity."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from weald_client.arrays import read_reply
from weald_client.calls import Exchange, Version, version_text
from weald_client.rows import write_rows
from weald_client.v1 import similarity_pb2 as messages


@dataclass(frozen=True, eq=False)
class Similarity:
    """`values` is (len(A), len(B))."""

    values: np.ndarray
    version: int


def similarity(
    model: str, A: Any, B: Any = None, *, version: Version = None, timeout: float | None = None
) -> Exchange[Similarity]:
    """The share of trees in which a row of A and a row of B share a leaf. B defaults to A."""
    request = messages.SimilarityRequest(model=model, version=version_text(version))
    write_rows(request.rows, A)
    if B is not None:
        write_rows(request.others, B)
    return Exchange("Similarity", request, _similarity, timeout)


def _similarity(response: messages.SimilarityResponse) -> Similarity:
    return Similarity(read_reply(response.similarity), response.version)
