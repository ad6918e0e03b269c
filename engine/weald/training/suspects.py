"""Finds columns that a model should not learn from: ids, dates and leaks of the target."""

import re
from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.stats import rankdata

from weald.model import Feature
from weald.model.arrays import Floats
from weald.training.dataset import Dataset

LEAK_STRENGTH = 0.99
_LEAST_ROWS = 20  # with fewer rows, or fewer of a class, these signs arise by chance
_LEAST_OF_CLASS = 10
_MOST_ROWS = 200_000
_ID_NAME = re.compile(
    r"(^|[\W_])(u?u?id|guid|mrn|ssn|(first|last|sur|full|given|family)[\W_]?name)$", re.IGNORECASE
)
_DAY, _MONTH = r"(0?[1-9]|[12]\d|3[01])", "(0?[1-9]|1[0-2])"
_YEAR, _DAY_AND_MONTH = r"(19|20)\d\d", f"({_DAY}[-/.]{_MONTH}|{_MONTH}[-/.]{_DAY})"
_MONTH_NAME = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(r?uary|ch|il|e|y|ust|[emot]+ber)?"
_DATE = re.compile(
    rf"({_YEAR}[-/.]{_MONTH}[-/.]{_DAY}|{_YEAR}-(0[1-9]|1[0-2])"
    rf"|{_DAY_AND_MONTH}([-/.]{_YEAR}|/\d\d)"
    rf"|{_DAY}[-. ]+{_MONTH_NAME}[-., ]+({_YEAR}|\d\d)|{_MONTH_NAME}\.? {_DAY},? {_YEAR})($|[T ,])",
    re.IGNORECASE,
)
_VERDICTS = {"id": "looks like an id", "date": "holds dates", "leak": "gives the target away"}


@dataclass(frozen=True)
class Suspect:
    column: str
    kind: Literal["id", "date", "leak"]
    reason: str

    def __str__(self) -> str:
        return f"{self.column!r} {_VERDICTS[self.kind]}: {self.reason}"


def find_suspects(data: Dataset, supervised: bool) -> list[Suspect]:
    rng = np.random.default_rng(0)
    sample = data[rng.permutation(len(data))[:_MOST_ROWS]]
    suspects = []
    for at, feature in enumerate(data.features):
        if _holds_dates(feature):
            why = "every later one will be an unseen category, so turn them into numbers"
            suspects.append(Suspect(feature.name, "date", why))
        elif reason := _why_an_id(feature, data.values[:, at]):
            suspects.append(Suspect(feature.name, "id", reason))
        elif supervised and (reason := _why_a_leak(feature, sample.values[:, at], sample)):
            suspects.append(Suspect(feature.name, "leak", reason))
    return suspects


def _holds_dates(feature: Feature) -> bool:
    sample = feature.categories[:: len(feature.categories) // 1000 + 1]
    return 2 * sum(bool(_DATE.match(str(text))) for text in sample) > len(sample)


def _why_an_id(feature: Feature, column: Floats) -> str | None:
    present = column[~np.isnan(column)]
    if (present != present.round()).any():
        return None
    distinct = len(np.unique(present))
    counted = f"{distinct:,} different values in {len(present):,} rows"
    named = _ID_NAME.search(re.sub("(?<=[a-z])(?=I[Dd]$)", "_", feature.name))
    if named and distinct > min(_LEAST_ROWS, len(column) / 2):
        return f"it is named like one, and has {counted}"
    if len(present) < _LEAST_ROWS:
        return None
    if feature.kind == "category":
        return f"it has {counted}" if 2 * distinct > len(present) else None
    if distinct == len(present):
        if np.ptp(present) < 2 * distinct or (np.diff(present) > 0).all():
            return "it numbers the rows"
        if distinct >= 200 and present.min() >= 1e5 and np.ptp(np.log10(present) // 1) == 0:
            return "every row has its own whole number, all of the same length"
    return None


def _why_a_leak(feature: Feature, column: Floats, data: Dataset) -> str | None:
    if len(data) < _LEAST_ROWS:
        return None
    numeric = None if feature.kind == "category" else _rankings(column)
    if not data.classes:
        truth = rankdata(data.truth)
        for ranks in numeric or [rankdata(_means_of_others(column, truth))]:
            if ranks.std() and (rho := abs(np.corrcoef(ranks, truth)[0, 1])) >= LEAK_STRENGTH:
                return f"on its own, its rank correlation with the target is {rho:.3f}"
        return None
    best, named = 0.0, None
    for code, label in enumerate(data.classes):
        inside = data.truth == code
        count, rest = inside.sum(), (~inside).sum()
        if min(count, rest) < _LEAST_OF_CLASS:
            continue
        for ranks in numeric or [rankdata(_means_of_others(column, inside * 1.0))]:
            auc = (ranks[inside].sum() - count * (count + 1) / 2) / (count * rest)
            if (auc := max(auc, 1 - auc) if numeric else auc) > best:
                best, named = auc, label
    if best < LEAK_STRENGTH:
        return None
    return f"on its own, it picks out the class {named!r} with an AUC of {best:.3f}"


def _rankings(column: Floats) -> list[Floats]:
    """With the gaps at either end, since a tree may send them either way."""
    gaps = np.isnan(column)
    ends = (-np.inf, np.inf) if gaps.any() else (0,)
    return [rankdata(np.where(gaps, end, column)) for end in ends]


def _means_of_others(codes: Floats, truth: Floats) -> Floats:
    """Each row's category's mean in other folds, so that no rare category foretells itself."""
    index = np.nan_to_num(codes + 1).astype(np.int64)
    fold, size = np.arange(len(index)) % 5, index.max() + 1
    means = np.empty(len(index))
    for each in range(5):
        others = fold != each
        counts = np.bincount(index[others], minlength=size)
        sums = np.bincount(index[others], truth[others], size)
        known = np.where(counts > 0, sums / np.maximum(counts, 1), truth.mean())
        means[~others] = known[index[~others]]
    return means
