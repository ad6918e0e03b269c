"""The plain numeric matrix that trainers see, and the way back to the table's own columns."""

from dataclasses import dataclass, replace

import numpy as np

from weald.conversion.columns import Column, Encode, Impute, Indicate, Look
from weald.conversion.folding import Part, fold
from weald.conversion.reading import Reading
from weald.model import Feature, Model
from weald.model.arrays import Floats
from weald.training.dataset import Dataset

# Rarer categories get no column, so trees treat them all as they treat an unseen one.
MOST_INDICATORS = 64


@dataclass(frozen=True)
class Slot:
    """One column of the matrix: a feature's number, or a flag for one category or for a gap."""

    feature: int
    category: int | None = None
    marks_gaps: bool = False
    fill: float | None = None  # for a gap, if the trainer takes none

    @property
    def is_number(self) -> bool:
        return self.category is None and not self.marks_gaps


class Design:
    def __init__(self, data: Dataset, takes_gaps: bool) -> None:
        self._features = data.features
        self.slots: list[Slot] = []
        for at, (feature, column) in enumerate(zip(data.features, data.values.T, strict=True)):
            present = column[~np.isnan(column)]
            if feature.kind == "category":
                counts = np.bincount(present.astype(np.int64), minlength=len(feature.categories))
                common = np.argsort(-counts[: len(feature.categories)], kind="stable")
                self.slots += [Slot(at, code) for code in sorted(common[:MOST_INDICATORS].tolist())]
            elif takes_gaps and len(present):
                self.slots.append(Slot(at))
                continue
            else:
                self.slots.append(Slot(at, fill=float(np.median(present)) if len(present) else 0.0))
            if 0 < len(present) < len(column):
                self.slots.append(Slot(at, marks_gaps=True))
        # By name, so that the same seed gives the same model however the columns are ordered.
        self.slots.sort(key=lambda slot: data.features[slot.feature].name.casefold())

    def matrix(self, values: Floats) -> Floats:
        matrix = np.empty((len(values), len(self.slots)), order="F")
        for slot, out in zip(self.slots, matrix.T, strict=True):
            column = values[:, slot.feature]
            if slot.category is not None:
                out[:] = column == slot.category
            elif slot.marks_gaps:
                out[:] = np.isnan(column)
            else:
                out[:] = column if slot.fill is None else np.nan_to_num(column, nan=slot.fill)
        return matrix

    def fold(self, model: Model) -> Model:
        """From a model of the matrix, the same model of the table's columns."""
        encoders = {
            at: Encode([*feature.categories, np.nan], True)
            for at, feature in enumerate(self._features)
            if feature.kind == "category"
        }
        columns = [
            _column(s, self._features[s.feature], encoders.get(s.feature)) for s in self.slots
        ]
        names = [feature.name for feature in self._features]
        folded = fold(names, "given", [Part(Reading(model), columns)], model.schema.targets).model
        return replace(folded, origin=model.origin)


def _column(slot: Slot, feature: Feature, encode: Encode | None) -> Column:
    column = Column(slot.feature)
    if encode:
        # The codes are the categories, then a gap, then anything else.
        codes = np.arange(len(feature.categories) + 2)
        hot = len(feature.categories) if slot.marks_gaps else slot.category
        return column.then(encode, Look(codes, hot), float32=False)
    if slot.marks_gaps:
        return column.then(Indicate((np.nan,), None, True), float32=False)
    if slot.fill is None:
        return column
    return column.then(Impute((np.nan,), slot.fill, True), float32=False)
