"""How good a trained model is, in figures and in plain words."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from weald.model import Label
from weald.model.arrays import Floats, Integers
from weald.training.evaluation import Importance, Score
from weald.training.suspects import Suspect

# How much of its skill on the training rows a model may lose on unseen ones. Deep trees in a forest
# are meant to fit their rows exactly, and their average is still sound.
_MOST_LOST, _MOST_LOST_BY_FOREST = 0.15, 0.6
_IMBALANCE = 4  # the largest class over the smallest
_FEW_ROWS = 100


@dataclass(frozen=True)
class Caution:
    kind: str  # "overfitted", "no_skill", "imbalanced" or "few_rows"
    title: str
    text: str


@dataclass(frozen=True)
class Scatter:
    """True against predicted values, counted in a grid so that no row's own value is shown."""

    low: float
    high: float
    points: list[tuple[float, float, float]]  # a cell's middle, and its count over the largest

    @classmethod
    def of(cls, true: Floats, predicted: Floats) -> "Scatter":
        low, high = np.quantile([true, predicted], [0.001, 0.999]).tolist()
        edges = np.linspace(low, max(high, low + 1e-9 * (abs(low) or 1)), 33)
        counts = np.histogram2d(true.clip(low, high), predicted.clip(low, high), edges)[0]
        middles, shares = ((edges[1:] + edges[:-1]) / 2).tolist(), counts / counts.max()
        cells = np.argwhere(counts).tolist()
        return cls(low, high, [(middles[x], middles[y], float(shares[x, y])) for x, y in cells])


@dataclass(frozen=True, eq=False)
class Report:
    table: str
    target: str | None  # None for an unsupervised forest
    method: str
    settings: dict[str, Any]
    trees: int
    is_forest: bool  # an average of several trees
    features: int
    classes: tuple[Label, ...]
    class_rows: tuple[int, ...]  # among the training rows
    # "training", then "out-of-bag" or "held-out" or "test", or the first and the last of those
    scores: dict[str, Score]
    curves: dict[str, list[tuple[int, float]]]  # the error against the number of trees
    confusion: Integers | None  # (true class, predicted class) on the unseen rows
    scatter: Scatter | None  # for a regression
    importance: list[Importance]
    suspects: list[Suspect]  # left out of this model, which cannot be published
    below_probes: list[str] | None = None  # None unless probes were asked for
    # Further measurements that a trainer makes, as (what, value in words).
    extras: list[tuple[str, str]] = field(default_factory=list)

    @property
    def unseen(self) -> str:
        """The name of the rows that give the honest figures."""
        return list(self.scores)[-1]

    @property
    def error(self) -> float:
        return self.scores[self.unseen].error

    @property
    def metric(self) -> str:
        return "error" if self.classes else "RMSE"

    @property
    def goal(self) -> str:
        if self.target is None:
            return "tells real rows from synthetic ones"
        kind = f"{len(self.classes)} classes" if self.classes else "a quantity"
        return f"predicts {self.target} ({kind})"

    def amount(self, error: float) -> str:
        if self.classes:
            return f"{error:.1%}"
        return f"{error:,.0f}" if 1000 <= abs(error) < 1e12 else f"{error:.3g}"

    @property
    def cautions(self) -> list[Caution]:
        found = [self._overfitted(), self._no_skill(), self._imbalanced(), self._few_rows()]
        return [each for each in found if each]

    def _overfitted(self) -> Caution | None:
        seen, unseen = self.scores["training"], self.scores[self.unseen]
        most = _MOST_LOST_BY_FOREST if self.is_forest else _MOST_LOST
        gap = unseen.error - seen.error
        if self.target is None or gap <= max(most * unseen.baseline, 2 * unseen.standard_error):
            return None
        cure = f"Try --min-leaf {5 * int(self.settings.get('min_leaf', 1))} or a lower --depth" + (
            ", or use --method forest." if self.trees == 1 else "."
        )
        return Caution(
            "overfitted",
            "The model is overfitted",
            f"Its {self.metric} is {self.amount(seen.error)} on the rows that it learnt from and "
            f"{self.amount(unseen.error)} on {self.unseen} rows. Expect the second. {cure}",
        )

    def _no_skill(self) -> Caution | None:
        score = self.scores[self.unseen]
        if score.error + 2 * score.standard_error < score.baseline:
            return None
        if self.target is None:
            return Caution(
                "no_skill",
                "The forest found no structure",
                "It cannot tell the real rows from rows with their columns mixed up, so its "
                "similarities and outlier scores will mean little.",
            )
        guess = "the commonest class" if self.classes else "the mean"
        ranks = score.auc is not None and score.auc >= 0.65
        return Caution(
            "no_skill",
            "Its answers are not clearly better than a guess",
            f"Always answering {guess} gives an {self.metric} of {self.amount(score.baseline)}, "
            f"and the model gives {self.amount(score.error)}."
            + (f" Its probabilities still rank the rows (AUC {score.auc:.2f})." if ranks else ""),
        )

    def _imbalanced(self) -> Caution | None:
        rows = self.class_rows
        if self.confusion is None or max(rows) < _IMBALANCE * min(rows):
            return None
        rare = int(np.argmin(rows))
        found, of = self.confusion[rare, rare], self.confusion[rare].sum()
        cure = "" if "class_weights" in self.settings else " Try --class-weights balanced."
        return Caution(
            "imbalanced",
            "The classes are imbalanced",
            f"Only {rows[rare] / sum(rows):.1%} of the rows are {self.classes[rare]!r}, so a low "
            f"error can hide missing them. The model finds {found:,} of the {of:,} among the "
            f"{self.unseen} rows.{cure}",
        )

    def _few_rows(self) -> Caution | None:
        if (rows := self.scores[self.unseen].rows) >= _FEW_ROWS:
            return None
        return Caution(
            "few_rows",
            "The figures are rough",
            f"They rest on only {rows} {self.unseen} rows.",
        )
