"""Turns "the answer changes" into goals of the form "a weighted sum of the trees is above a floor".

Every change meets one of a row's goals, so refuting them all is a proof. The reverse holds but for
rounding, or for a mean of several models, so the engine has the last word on each point found.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache

import numpy as np

from weald.engine import outcomes
from weald.errors import NotApplicableError
from weald.model import Head, Model, Target
from weald.model.arrays import Flags, Floats

_FUZZ = 1e-12  # well above the relative rounding of a link, a curve or a mean of heads
# Outside these margins a sigmoid rounds distinct margins to the same probability.
_SATURATED, _VANISHED = 15.0, -700.0


@dataclass(frozen=True)
class Goal:
    rows: np.ndarray
    weight: Floats  # (outputs,) of the sums, before the divisor and the base
    floor: Floats  # (rows,)


class Goals:
    def __init__(self, model: Model) -> None:
        self._trees, self._targets = model.trees, model.schema.targets
        starts = model.trees.topology.leaf_start[:-1]
        largest = np.maximum.reduceat(abs(model.trees.leaf_value).max(axis=1), starts).sum()
        if not largest < 1e100:
            raise NotApplicableError("this model's leaves are too large to bound their sums")
        # Past every sum. As a power of two, it makes bisection try the sums at which votes tie.
        self._reach = float(2 ** np.ceil(np.log2(4 * largest + 1e-300)))
        self._for_class = cache(self._class_floors)
        for target in self._targets:
            if not (_is_pairwise(target) or all(_has_axis(target, h) for h in target.heads)):
                raise NotApplicableError(
                    "this model's answer is not a monotone function of one sum of trees, as when "
                    "three or more classes are calibrated one by one; verify the underlying model"
                )

    def answers(self, margins: Floats) -> Floats:
        """(rows, targets): what is served, as a value or the index of a class."""
        return np.column_stack(
            [
                outcomes.choices(target, margins)
                if target.classes
                else outcomes.scores(target, margins)[:, 0]
                for target in self._targets
            ]
        )

    def of(self, margins: Floats, answers: Floats, tolerance: float) -> Iterator[Goal]:
        for index, (target, answer) in enumerate(zip(self._targets, answers.T, strict=True)):
            if not target.classes:
                rows = np.arange(len(answer))
                for way in (1, -1):
                    yield from self._moved(target, rows, margins, way, answer, tolerance)
                continue
            for chosen in np.unique(answer).astype(int).tolist():
                rows = np.flatnonzero(answer == chosen)
                if len(target.heads) > 1 and not _is_pairwise(target):
                    yield from self._crossed(target, rows, margins[rows], chosen)
                else:
                    for weight, floor in self._for_class(index, chosen):
                        yield Goal(rows, weight, np.full(len(rows), floor))

    def _class_floors(self, index: int, chosen: int) -> list[tuple[Floats, float]]:
        target, one = self._targets[index], np.zeros(1, int)
        if _is_pairwise(target):
            rivals = (rival for rival in range(len(target.classes)) if rival != chosen)
            return [goal for rival in rivals for goal in self._overtaken(target, chosen, rival)]
        (head,) = target.heads
        on_margin = target.cutoff and target.cutoff.on == "margin"
        if on_margin or not (head.curves or _reads_difference(target, head)):
            goals = self._along(target, head, one, lambda m: outcomes.choices(target, m) != chosen)
        else:
            goals = self._crossed(target, one, self._trees.base[None], chosen)
        return [(goal.weight, float(goal.floor[0])) for goal in goals]

    def _overtaken(self, target: Target, chosen: int, rival: int) -> list[tuple[Floats, float]]:
        """The rival's margin draws level with the chosen class's."""
        trees, first = self._trees, target.heads[0]
        unit = trees.divisor[first.first + chosen] / abs(first.scale)
        scaled = np.zeros((2, trees.outputs))  # from margins to each class's scaled margin
        for head in target.heads:
            scaled[[0, 1], [head.first + rival, head.first + chosen]] += head.scale
        lead = scaled[0] - scaled[1]
        weight, base = lead * unit / trees.divisor, trees.base
        plain = len(target.heads) == 1 and first == Head(first.first, first.width)
        if plain and not base[lead != 0].any() and weight.sum() == 0:
            return [(weight, 0.0 if rival > chosen else -1e-300)]  # the first class wins a tie
        fuzz = _FUZZ * (1 + abs(lead) @ (abs(base) + self._reach / trees.divisor))
        fuzz += 1e-8 * (first.link == "sigmoid") + sum(_FUZZ / c.a for c in first.curves[:1])
        goals = [(weight, float(-(lead @ base + fuzz) * unit))]
        if first.link == "sigmoid":
            for own, level in ((scaled[0], _SATURATED), (-scaled[1], -_VANISHED)):
                goals.append((own / trees.divisor, float(level - own @ base)))
        return goals

    def _crossed(
        self, target: Target, rows: np.ndarray, margins: Floats, chosen: int
    ) -> Iterator[Goal]:
        cutoff = target.cutoff
        way = -1 if chosen == (cutoff.positive if cutoff else 1) else 1
        return self._reached(target, rows, margins, way, cutoff.value if cutoff else 0.0)

    def _moved(
        self,
        target: Target,
        rows: np.ndarray,
        margins: Floats,
        way: int,
        answer: Floats,
        tolerance: float,
    ) -> Iterator[Goal]:
        head, *others = target.heads
        if others or head.curves:
            return self._reached(target, rows, margins, way, answer + way * tolerance)
        return self._along(
            target, head, rows, lambda m: way * (_signal(target, head, m) - answer) > tolerance
        )

    def _reached(
        self, target: Target, rows: np.ndarray, margins: Floats, way: int, level: Floats | float
    ) -> Iterator[Goal]:
        """For the mean of the heads to reach `level`, one of them must move at least as far."""
        now = np.array([_signal(target, head, margins) for head in target.heads])
        fuzz = _FUZZ * (1 + abs(now).max(axis=0) + abs(level))
        for head, own in zip(target.heads, level + now - now.mean(axis=0), strict=True):

            def passes(moved: Floats, head: Head = head, own: Floats = own) -> Flags:
                return np.asarray(way * (_signal(target, head, moved) - own) >= -fuzz)

            yield from self._along(target, head, rows, passes)

    def _along(
        self, target: Target, head: Head, rows: np.ndarray, passes: Callable[[Floats], Flags]
    ) -> Iterator[Goal]:
        """Bisect the one sum that the head depends on, with the arithmetic that serves it."""
        trees, weight = self._trees, np.zeros(self._trees.outputs)
        column = head.first + head.width - 1
        fuzz = 0.0
        if _reads_difference(target, head):
            weight[head.first] = -trees.divisor[column] / trees.divisor[head.first]
            fuzz = _FUZZ * (self._reach + trees.divisor[column] * abs(trees.base).max())
        elif head.width == 2 and target.cutoff and not head.curves:
            column = head.first + target.cutoff.positive
        weight[column] = 1.0
        reach = self._reach * 2 ** np.ceil(np.log2(abs(weight).max()))
        margins = np.tile(trees.base, (len(rows), 1))

        def passes_at(total: Floats | float) -> Flags:
            margins[:, column] = total / trees.divisor[column] + trees.base[column]
            with np.errstate(invalid="ignore"):
                return passes(margins)

        for sign in (1.0, -1.0):
            if (possible := passes_at(sign * reach)).any():
                floor, step = np.full(len(rows), -reach), reach
                for _ in range(56):
                    floor = np.where(passes_at(sign * (floor + step)), floor, floor + step)
                    step /= 2
                floor = np.where(passes_at(-sign * reach), -reach, floor)
                yield Goal(rows[possible], sign * weight, floor[possible] - fuzz)


def _signal(target: Target, head: Head, margins: Floats) -> Floats:
    """The number that decides a regression or a choice between two classes."""
    scores = outcomes.scores(Target((head,), target.classes), margins)
    if target.cutoff:
        return scores[:, target.cutoff.positive]
    return scores[:, 1] - scores[:, 0] if target.classes else scores[:, 0]


def _is_pairwise(target: Target) -> bool:
    """Whether the class with the highest margin, summed over the heads, is the one chosen."""
    head, *others = target.heads
    if target.cutoff or any(each.width < 2 or each.scale == 0 for each in target.heads):
        return False
    if others:
        return all(each.link == "identity" and not each.curves for each in target.heads)
    if head.curves:
        curve = head.curves[0]
        return (
            curve.kind == "temperature" and curve.a > 0 and (head.link in ("identity", "softmax"))
        )
    return head.link in ("identity", "softmax", "sigmoid")


def _reads_difference(target: Target, head: Head) -> bool:
    plain = head.link == "identity" and not (head.curves or target.cutoff)
    return head.width == 2 and (head.link == "softmax" or plain)


def _has_axis(target: Target, head: Head) -> bool:
    """Whether the head's signal only rises, or only falls, with one sum."""
    for curve in head.curves:
        steps = np.diff(curve.y)
        if (steps < 0).any() and (steps > 0).any():
            return False
        if curve.kind == "temperature" and head.width == 2 and head.link != "softmax":
            return False
    one_column = head.width == 1 or bool(head.curves or target.cutoff)
    return head.width <= 2 and (one_column or _reads_difference(target, head))
