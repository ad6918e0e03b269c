"""Similarity, Neighbors and OutlierScore."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from weald_client.arrays import read_reply
from weald_client.calls import Exchange, Version, count, version_text
from weald_client.rows import write_rows
from weald_client.v1 import similarity_pb2 as messages


@dataclass(frozen=True, eq=False)
class Similarity:
    """`values` is (len(A), len(B))."""

    values: np.ndarray
    version: int


@dataclass(frozen=True, eq=False)
class Neighbors:
    """Each is (rows, k), best first. `labels` is a list if there are several targets."""

    ids: np.ndarray
    similarity: np.ndarray
    labels: Any
    version: int


@dataclass(frozen=True, eq=False)
class OutlierScores:
    """`values` is (rows,), from 0 to 1, and `percentiles` places them among the reference rows."""

    values: np.ndarray
    percentiles: np.ndarray | None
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


def neighbors(
    model: str, X: Any, k: int = 10, *, version: Version = None, timeout: float | None = None
) -> Exchange[Neighbors]:
    """The `k` most similar reference rows of each row. The model must have kept its rows."""
    request = messages.NeighborsRequest(model=model, version=version_text(version), k=count("k", k))
    write_rows(request.rows, X)
    return Exchange("Neighbors", request, _neighbors, timeout)


def outlier_score(
    model: str, X: Any, *, version: Version = None, timeout: float | None = None
) -> Exchange[OutlierScores]:
    """How unlike the reference rows each row is."""
    request = messages.OutlierScoreRequest(model=model, version=version_text(version))
    write_rows(request.rows, X)
    return Exchange("OutlierScore", request, _outlier_scores, timeout)


def _neighbors(response: messages.NeighborsResponse) -> Neighbors:
    ids, shares, *labels = map(read_reply, (response.ids, response.similarity, *response.labels))
    return Neighbors(
        ids, shares, labels[0] if len(labels) == 1 else labels or None, response.version
    )


def _outlier_scores(response: messages.OutlierScoreResponse) -> OutlierScores:
    percentiles = read_reply(response.percentiles) if response.HasField("percentiles") else None
    return OutlierScores(read_reply(response.scores), percentiles, response.version)


def _similarity(response: messages.SimilarityResponse) -> Similarity:
    return Similarity(read_reply(response.similarity), response.version)
