"""ListModels and DescribeModel."""

from dataclasses import dataclass
from typing import Any

from weald_client.arrays import read_array
from weald_client.calls import Exchange, Version, version_text
from weald_client.v1 import data_pb2 as data
from weald_client.v1 import models_pb2 as messages


@dataclass(frozen=True)
class Feature:
    name: str
    kind: str
    categories: list[Any]
    allow_missing: bool
    allow_unseen: bool


@dataclass(frozen=True)
class Description:
    """`classes` has one list of labels for each target, which is empty for a regression."""

    version: int
    task: str
    features: list[Feature]
    classes: list[list[Any]]
    trees: int
    nodes: int
    depth: int
    library: str
    library_version: str
    estimator: str
    published: str


def models(*, timeout: float | None = None) -> Exchange[dict[str, messages.ModelStatus]]:
    """By name, each model's versions and which of them take traffic."""
    return Exchange("ListModels", messages.ListModelsRequest(), _models, timeout)


def describe(
    model: str, *, version: Version = None, timeout: float | None = None
) -> Exchange[Description]:
    """One version's features, classes, size and origin."""
    request = messages.DescribeModelRequest(model=model, version=version_text(version))
    return Exchange("DescribeModel", request, _description, timeout)


def _models(response: messages.ListModelsResponse) -> dict[str, messages.ModelStatus]:
    return {model.name: model for model in response.models}


def _description(response: messages.DescribeModelResponse) -> Description:
    return Description(
        response.version,
        response.task,
        [
            Feature(f.name, f.kind, _labels(f.categories), f.allow_missing, f.allow_unseen)
            for f in response.features
        ],
        [_labels(target.classes) for target in response.targets],
        response.trees,
        response.nodes,
        response.depth,
        response.library,
        response.library_version,
        response.estimator,
        response.published,
    )


def _labels(array: data.Array) -> list[Any]:
    return list(read_array(array).tolist()) if array.type else []
