"""How much a model relies on each feature, over all rows."""

from dataclasses import dataclass
from functools import partial
from numbers import Integral
from typing import Literal

import numpy as np

from weald.analysis.loss import loss_kind, row_losses
from weald.analysis.shap import Explainer
from weald.engine import outcomes
from weald.engine.threads import afford, map_slices
from weald.engine.traversal import Traversal
from weald.errors import InputError, LimitError, NotApplicableError
from weald.model import Model
from weald.model.arrays import Floats

MAX_REPEATS = 100


@dataclass(frozen=True)
class PermutationImportance:
    """How much worse `metric` gets when one feature is shuffled, over several shuffles."""

    mean: dict[str, float]
    deviation: dict[str, float]
    metric: str


def structural(model: Model, kind: str) -> Floats:
    """One value a feature, from the trees alone. Gain and cover are shares, which add up to 1."""
    trees, features = model.trees, len(model.schema.features)
    counts = np.bincount(trees.feature, minlength=features).astype(np.float64)
    if kind == "split_count":
        return counts
    if kind == "mean_depth":
        depths = np.bincount(trees.feature, trees.topology.depth, features)
        return depths / np.where(counts > 0, counts, np.nan)
    if kind == "gain":
        weight = trees.gain
    elif kind == "cover":
        weight = None if trees.leaf_cover is None else trees.topology.subtree_sums(trees.leaf_cover)
    elif kind == "permutation":
        raise InputError("permutation importance needs labels; call permutation_importance")
    else:
        raise InputError(
            f"there is no importance of kind {kind!r}; "
            "use gain, split_count, cover, mean_depth or mean_abs_shap"
        )
    if weight is None:
        raise NotApplicableError(f"this model's source records no {kind}; use split_count")
    totals = np.bincount(trees.feature, weight, features)
    return totals / (totals.sum() or 1.0)


def mean_abs_shap(model: Model, explainer: Explainer, rows: Floats) -> Floats:
    """Over rows and outputs. A model that records no cover takes its background from the rows."""
    if not len(rows):
        raise InputError("mean_abs_shap needs at least one row")
    background = None if model.trees.leaf_cover is not None else _sample(rows, 32)
    afford(len(rows), _shap_cost(model, explainer))
    step = max(32, 2**22 // (rows.shape[1] * model.trees.outputs) // 32 * 32)
    total: Floats = np.zeros(rows.shape[1])
    for start in range(0, len(rows), step):
        part = rows[start : start + step]
        explained = (
            explainer.values(part) if background is None else explainer.against(part, background)
        )
        total += np.abs(explained.values).mean(axis=2).sum(axis=0)
    return total / len(rows)


def reference_shap(model: Model, traversal: Traversal, rows: Floats) -> Floats | None:
    """`mean_abs_shap` for publishing: on as many of the rows as take about two seconds."""
    try:
        explainer = Explainer(model, traversal)
    except (NotApplicableError, LimitError):
        return None
    count = int(np.clip(4e9 / _shap_cost(model, explainer), 64, 2000))
    return mean_abs_shap(model, explainer, _sample(rows, count))


def _shap_cost(model: Model, explainer: Explainer) -> float:
    return explainer.row_cost if model.trees.leaf_cover is not None else 32 * explainer.pair_cost


def _sample(rows: Floats, most: int) -> Floats:
    return rows[np.sort(np.random.default_rng(0).permutation(len(rows))[:most])]


def by_permutation(
    model: Model,
    traversal: Traversal,
    rows: Floats,
    truth: Floats,
    metric: Literal["loss", "error_rate"],
    repeats: int,
    seed: int,
) -> PermutationImportance:
    schema = model.schema
    if len(rows) < 2:
        raise InputError("permutation importance needs at least two rows to shuffle")
    if not (isinstance(repeats, Integral) and isinstance(seed, Integral)):
        raise InputError("repeats and the seed must be whole numbers")
    if not 1 <= repeats <= MAX_REPEATS or seed < 0:
        raise InputError(f"repeats must be from 1 to {MAX_REPEATS}, and the seed not negative")
    if metric != "loss" and (metric != "error_rate" or schema.task != "classification"):
        raise InputError("the metric must be loss or, for a classifier, error_rate")
    used = np.unique(model.trees.feature)
    afford(len(rows), traversal.row_cost * (1 + len(used) * repeats))

    def measure(part: slice, feature: int, donors: np.ndarray) -> float:
        mixed = rows[part].copy()
        mixed[:, feature] = rows[donors[part], feature]
        margins = traversal.margins(mixed)
        if metric == "loss":
            return float(row_losses(schema, margins, truth[part]).sum())
        chosen = np.column_stack([outcomes.choices(target, margins) for target in schema.targets])
        return float((chosen != truth[part]).mean(axis=1).sum())

    def score(feature: int, donors: np.ndarray) -> float:
        work = partial(measure, feature=feature, donors=donors)
        return sum(map_slices(work, len(rows), traversal.row_cost)) / len(rows)

    baseline, rng = score(0, np.arange(len(rows))), np.random.default_rng(seed)
    worse = np.zeros((repeats, len(schema.features)))
    for repeat in range(repeats):
        donors = rng.permutation(len(rows))
        worse[repeat, used] = [score(feature, donors) - baseline for feature in used]
    mean, deviation = (
        dict(zip(schema.names, each.tolist(), strict=True))
        for each in (worse.mean(axis=0), worse.std(axis=0))
    )
    return PermutationImportance(mean, deviation, loss_kind(schema) if metric == "loss" else metric)
