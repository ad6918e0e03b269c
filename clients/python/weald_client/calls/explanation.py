"""Explain, Leaves and DecisionPath."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from weald_client.arrays import read_reply, write_labels
from weald_client.calls import Exchange, Version, count, version_text
from weald_client.rows import write_rows
from weald_client.v1 import explanation_pb2 as messages


@dataclass(frozen=True, eq=False)
class Explanation:
    """`base` plus a row's `values` (plus `rest`, with `top`) is its answer in `units`.

    `values` is (rows, features, outputs), and `features` names them. With `top`, both are
    (rows, top, outputs). Interactions are (rows, features, features, outputs).
    """

    values: np.ndarray
    base: np.ndarray
    units: str
    features: np.ndarray
    rest: np.ndarray | None
    version: int


@dataclass(frozen=True, eq=False)
class Leaves:
    """`values` is (rows, trees)."""

    values: np.ndarray
    version: int


@dataclass(frozen=True, eq=False)
class DecisionPaths:
    """`values` has a path a row, whose `steps` each have a `question` and an `answer`."""

    values: list[messages.Path]
    version: int


def explain(
    model: str,
    X: Any,
    *,
    background: Any = None,
    labels: Any = None,
    interactions: bool = False,
    top: int | None = None,
    version: Version = None,
    timeout: float | None = None,
) -> Exchange[Explanation]:
    """Exact SHAP values: path-dependent, or interventional if `background` is rows or "stored".

    With true `labels` they explain the loss. `top` keeps that many, the largest by size.
    """
    request = messages.ExplainRequest(
        model=model,
        version=version_text(version),
        interactions=interactions,
        top=0 if top is None else count("top", top),
    )
    write_rows(request.rows, X)
    write_labels(request.labels, labels)
    if isinstance(background, str) and background == "stored":
        request.stored_background = True
    elif background is not None:
        write_rows(request.background, background)
    return Exchange("Explain", request, _explanation, timeout)


def leaves(
    model: str, X: Any, *, version: Version = None, timeout: float | None = None
) -> Exchange[Leaves]:
    """The leaf that each row reaches in each tree, numbered as the training library does."""
    request = messages.LeavesRequest(model=model, version=version_text(version))
    write_rows(request.rows, X)
    return Exchange("Leaves", request, _leaves, timeout)


def decision_path(
    model: str, X: Any, tree: int = 0, *, version: Version = None, timeout: float | None = None
) -> Exchange[DecisionPaths]:
    """For each row, the questions that one tree asks and their answers."""
    request = messages.DecisionPathRequest(
        model=model, version=version_text(version), tree=count("tree", tree, least=0)
    )
    write_rows(request.rows, X)
    return Exchange("DecisionPath", request, _paths, timeout)


def _explanation(response: messages.ExplainResponse) -> Explanation:
    values, base, features = map(read_reply, (response.values, response.base, response.features))
    rest = read_reply(response.rest) if response.HasField("rest") else None
    return Explanation(values, base, response.units, features, rest, response.version)


def _leaves(response: messages.LeavesResponse) -> Leaves:
    return Leaves(read_reply(response.leaves), response.version)


def _paths(response: messages.DecisionPathResponse) -> DecisionPaths:
    return DecisionPaths(list(response.paths), response.version)
