"""The ways in: convert a model, publish it, load it."""

import os
from dataclasses import replace
from datetime import UTC, datetime

from weald.analysis.similarity import unsupervised
from weald.conversion import to_model
from weald.conversion.check import check
from weald.errors import InputError
from weald.forest import Forest
from weald.model.schema import Label, Link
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
    ids: object = None,
    keep_rows: bool = False,
    held_out: bool = False,
    real_class: Label | None = None,
    trust_pickle: bool = False,
    link: Link | None = None,
) -> int:
    """Store `model` as the next version of `name`, and return the version's number.

    A live model is refused unless Weald gives its answers, on the `reference` rows and on rows
    made from its thresholds.

    Only aggregates of the reference are stored, unless `keep_rows` adds what `neighbors` needs,
    with the rows' `ids` and `labels`. Say `held_out` if the model was not trained on these rows:
    their predictions and loss are then baselines. For a forest that tells real rows from
    synthetic ones, `real_class` is the label of the real ones.
    """
    Registry(registry).directory(name)  # a bad name is refused before any work is done
    forest = _checked(model, reference, trust_pickle, link)
    if real_class is not None:
        forest = Forest(unsupervised(forest.model, real_class))
    if reference is not None:
        forest = forest.with_reference(
            reference, labels, ids=ids, keep_rows=keep_rows, held_out=held_out
        )
    elif labels is not None or ids is not None or held_out:
        raise InputError("labels, ids and held_out describe reference rows; give reference=X too")
    elif keep_rows != forest.model.holds_records:
        raise InputError(
            "keep_rows=True needs rows to keep; give reference=X too"
            if keep_rows
            else "this forest holds records of its reference rows; say keep_rows=True to publish "
            "them, or give reference=X to store only aggregates"
        )
    converted = forest.model
    origin = replace(converted.origin, published=datetime.now(UTC).isoformat(timespec="seconds"))
    return add_version(Registry(registry), name, replace(converted, origin=origin))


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
