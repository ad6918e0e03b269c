"""What an explanation holds."""

from dataclasses import dataclass
from numbers import Integral

import numpy as np

from weald.errors import InputError
from weald.model import Model
from weald.model.arrays import Floats, Integers

_UNITS_OF_LINK = {"sigmoid": "log_odds", "softmax": "logit", "exp": "log_prediction"}


@dataclass(frozen=True, eq=False)
class TopFeatures:
    """The k largest values by size, for each row and output."""

    features: Integers  # (rows, k, outputs) indices into the schema's features
    values: Floats  # (rows, k, outputs)
    rest: Floats  # (rows, outputs) the sum of the others


@dataclass(frozen=True, eq=False)
class Explanation:
    """`base` plus a row's values, summed over features, is the row's answer in `units`.

    `values` is (rows, features, outputs), or (rows, features, features, outputs) for interactions.
    `base` is (outputs,); for the loss, which has one output, it is (rows, 1).
    """

    values: Floats
    base: Floats
    units: str

    def top(self, k: int) -> TopFeatures:
        if self.values.ndim != 3:
            raise InputError("top applies to SHAP values, not to interactions")
        if not isinstance(k, Integral) or k < 1:
            raise InputError("the number of top features must be a whole number, 1 or more")
        features = np.argsort(-np.abs(self.values), axis=1, kind="stable")[:, :k]
        values = np.take_along_axis(self.values, features, axis=1)
        return TopFeatures(features, values, self.values.sum(axis=1) - values.sum(axis=1))


def margin_units(model: Model) -> str:
    """What the margins are, or just "margin" where they have no plainer name."""
    schema = model.schema
    heads = [head for target in schema.targets for head in target.heads]
    if schema.task == "anomaly":
        return "path_length"
    plain = len(heads) == len(schema.targets) and all(
        head.scale == 1 and not head.curves and head.link == heads[0].link for head in heads
    )
    if plain and heads[0].link == "identity":
        if schema.task == "regression":
            return "prediction"
        # XGBoost's binary:logitraw gives log-odds in the place of probabilities.
        raw = model.origin.details.get("objective") == "binary:logitraw"
        return "log_odds" if raw else "probability"
    return _UNITS_OF_LINK.get(heads[0].link, "margin") if plain else "margin"
