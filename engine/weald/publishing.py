"""The ways in: convert a model, publish it, load it."""

import os
from dataclasses import replace
from datetime import UTC, datetime

from weald.conversion import to_model
from weald.conversion.check import check
from weald.forest import Forest
from weald.model.schema import Link
from weald.registry import Registry
from weald.rollout import add_version, read_version


def convert(model: object, *, trust_pickle: bool = False, link: Link | None = None) -> Forest:
    """Convert a fitted model, or the path of a saved one.

    Opening a pickle runs the code in it, so that takes `trust_pickle`. `link` turns a custom
    objective's margin into its answer.
    """
    if isinstance(model, Forest):
        return model
    return Forest(to_model(model, trust_pickle=trust_pickle, link=link)[0])


def publish(
    registry: str | os.PathLike[str],
    name: str,
    model: object,
    *,
    reference: object = None,
    labels: object = None,
    trust_pickle: bool = False,
    link: Link | None = None,
) -> int:
    """Store `model` as the next version of `name`, and return the version's number.

    A live model is refused unless Weald gives its answers, on the `reference` rows and on rows
    made from its thresholds.
    """
    store = Registry(registry)
    store.directory(name)  # a bad name is refused before any work is done
    forest = _checked(model, reference, trust_pickle, link)
    converted = forest.model
    origin = replace(converted.origin, published=datetime.now(UTC).isoformat(timespec="seconds"))
    return store.add(name, replace(converted, origin=origin))


def _checked(model: object, reference: object, trust_pickle: bool, link: Link | None) -> Forest:
    if isinstance(model, Forest):
        return model
    converted, oracle = to_model(model, trust_pickle=trust_pickle, link=link, sample=reference)
    forest = Forest(converted)
    if oracle:
        converted.origin.details["checked_rows"] = check(oracle, forest.margin, reference)
    return forest


def load(registry: str | os.PathLike[str], name: str, version: int | str | None = None) -> Forest:
    """Load a published forest: the live version, unless a number or an alias names another."""
    return Forest(read_version(Registry(registry), name, version))
