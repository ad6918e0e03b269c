"""Measures a forest on rows that it, or some of its trees, did not learn from."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from weald.analysis import loss
from weald.engine import outcomes
from weald.engine.encoder import Rows
from weald.engine.traversal import weighted_median
from weald.forest import Forest
from weald.model import Trees
from weald.model.arrays import Flags, Floats, Indices
from weald.model.reference import BaselineLoss
from weald.training.dataset import Dataset
from weald.training.shuffling import Shuffler

_CURVE_ROWS, _CURVE_POINTS = 20_000, 40
_SHUFFLED_VISITS = 1e8  # rows times trees times features, for importance
_CHUNK_CELLS = 2**22


@dataclass(frozen=True)
class Score:
    """`error` is the share of rows in the wrong class, or the root mean squared error."""

    rows: int
    error: float
    standard_error: float
    baseline: float  # the error of always giving the training rows' commonest class, or their mean
    auc: float | None = None  # the mean over the classes, each against the rest

    @property
    def skill(self) -> float:
        """The share of the baseline's error that the model removes."""
        return 1 - self.error / self.baseline if self.baseline else 0.0


@dataclass(frozen=True)
class Importance:
    """How much the squared error of the value or probabilities grows when a feature is shuffled."""

    feature: str
    increase: float
    standard_error: float


class Sample:
    """Labelled rows. With `voters`, (rows, trees), each row is judged by only those trees."""

    def __init__(self, forest: Forest, data: Dataset, voters: Flags | None = None) -> None:
        if voters is not None and not voters.any(axis=1).all():
            heard = np.flatnonzero(voters.any(axis=1))
            data, voters = data[heard], voters[heard]
        self._forest, self._voters, self.truth = forest, voters, data.truth
        self._rows = forest.encode(data.columns())
        self._target = forest.schema.targets[0]
        self._margins = self._judge(self._rows, voters)

    def score(self, training_truth: Floats) -> Score:
        errors, rows = self._errors(self._margins, self.truth), len(self.truth)
        mean, spread = float(errors.mean()), float(errors.std() / np.sqrt(rows))
        if self._target.classes:
            commonest = np.bincount(training_truth.astype(np.int64)).argmax()
            return Score(rows, mean, spread, float((self.truth != commonest).mean()), self._auc())
        baseline = float(np.sqrt(np.mean((self.truth - training_truth.mean()) ** 2)))
        return Score(rows, mean**0.5, spread / (2 * mean**0.5) if mean else 0.0, baseline)

    def predictions(self) -> np.ndarray:
        if self._target.classes:
            return outcomes.choices(self._target, self._margins)
        return outcomes.scores(self._target, self._margins)[:, 0]

    def baseline_loss(self) -> BaselineLoss:
        schema = self._forest.schema
        losses = loss.row_losses(schema, self._margins, self.truth[:, None])
        return BaselineLoss(
            loss.loss_kind(schema), float(losses.mean()), float(losses.std()), "held_out"
        )

    def curve(self) -> list[tuple[int, float]]:
        """The error of the first so many trees."""
        trees = self._forest.model.trees
        in_round = trees.outputs // trees.width
        rounds = np.geomspace(1, trees.count // in_round, _CURVE_POINTS).round().astype(int)
        counts = (np.unique(rounds) * in_round).tolist()
        chosen = self._some(min(_CURVE_ROWS, 8 * _CHUNK_CELLS // trees.count))
        leaves, truth = self._forest.leaf_indices(self._rows[chosen]), self.truth[chosen]
        voters = np.ones(leaves.shape, np.bool_) if self._voters is None else self._voters[chosen]
        sums, points = np.zeros((len(truth), trees.outputs)), []
        for start, count in zip([0, *counts], counts, strict=False):
            sums += _sums(trees, leaves, voters, range(start, count))
            votes = voters[:, :count].sum(axis=1)
            if trees.tree_weight is not None:
                values = trees.leaf_value[leaves[:, :count], 0]
                margins = weighted_median(values, trees.tree_weight[:count])
            elif trees.ensemble == "bagged":
                margins = sums / np.maximum(votes, 1)[:, None] + trees.base
            else:
                margins = sums / trees.divisor + trees.base
            if votes.any():
                error = self._errors(margins, truth)[votes > 0].mean()
                points.append((count, float(error if self._target.classes else error**0.5)))
        return points

    def importance(self, seed: int, progress: Callable[[float], None]) -> list[Importance]:
        """Most important first. Squared error, since log loss is infinite for a sure mistake."""
        trees, names = self._forest.model.trees, self._forest.schema.names
        used = sorted(np.unique(trees.feature).tolist(), key=lambda at: names[at].casefold())
        affordable = int(np.clip(_SHUFFLED_VISITS / trees.count / max(len(used), 1), 300, 5000))
        chosen = self._some(affordable)
        # Few rows are each shuffled several times.
        repeats = int(np.clip(min(affordable, 2000) // len(chosen), 1, 10))
        tiled = np.tile(chosen, repeats)
        rows, truth = self._rows[tiled], self.truth[tiled]
        voters = None if self._voters is None else self._voters[tiled]
        before, rng = self._squared(self._margins[tiled], truth), np.random.default_rng(seed)
        shuffler = Shuffler(self._forest, rows, self._margins[tiled], voters)
        found = {name: Importance(name, 0.0, 0.0) for name in names}
        for done, at in enumerate(used):
            margins = shuffler.margins(at, rng.permutation(rows.values[:, at]))
            worse = self._squared(margins, truth) - before
            worse = worse.reshape(repeats, -1).mean(axis=0)
            spread = float(worse.std() / np.sqrt(len(worse)))
            found[names[at]] = Importance(names[at], float(worse.mean()), spread)
            progress((done + 1) / len(used))
        return sorted(found.values(), key=lambda each: (-each.increase, each.feature))

    def _some(self, most: int) -> np.ndarray:
        return np.sort(np.random.default_rng(0).permutation(len(self.truth))[:most])

    def _judge(self, rows: Rows, voters: Flags | None) -> Floats:
        if voters is None:
            return self._forest.margin(rows)
        trees, parts = self._forest.model.trees, []
        step = max(128, _CHUNK_CELLS // (trees.count * trees.width))
        for part in (slice(start, start + step) for start in range(0, len(rows), step)):
            leaves, votes = self._forest.leaf_indices(rows[part]), voters[part].sum(axis=1)
            heard = trees.leaf_value.take(leaves[voters[part]], axis=0)
            parts.append(np.add.reduceat(heard, np.cumsum(votes) - votes) / votes[:, None])
        return np.asarray(np.concatenate(parts) + trees.base)

    def _errors(self, margins: Floats, truth: Floats) -> Floats:
        if self._target.classes:
            return np.asarray(outcomes.choices(self._target, margins) != truth, np.float64)
        return self._squared(margins, truth)

    def _squared(self, margins: Floats, truth: Floats) -> Floats:
        scores = outcomes.scores(self._target, margins)
        if self._target.classes:
            scores[np.arange(len(truth)), truth.astype(np.int64)] -= 1
            return np.asarray((scores**2).sum(axis=1) / 2)
        return np.asarray((scores[:, 0] - truth) ** 2)

    def _auc(self) -> float | None:
        from sklearn.metrics import roc_auc_score

        scores, present = outcomes.scores(self._target, self._margins), np.unique(self.truth)
        if len(present) < 2:
            return None
        return float(np.mean([roc_auc_score(self.truth == c, scores[:, int(c)]) for c in present]))


def _sums(trees: Trees, leaves: Indices, voters: Flags, which: range) -> Floats:
    sums = np.zeros((len(leaves), trees.outputs))
    for tree in which:
        first = trees.tree_output[tree]
        sums[:, first : first + trees.width] += (
            trees.leaf_value[leaves[:, tree]] * voters[:, tree, None]
        )
    return sums
