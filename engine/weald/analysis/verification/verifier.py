"""Searches every goal of every row in the time allowed, and has the engine confirm each find."""

import time
from dataclasses import dataclass, replace
from numbers import Real

import numpy as np

from weald.analysis.verification.goals import Goal, Goals
from weald.analysis.verification.searcher import Searcher
from weald.engine.threads import afford, check_deadline, seconds_left
from weald.engine.traversal import Traversal
from weald.errors import InputError
from weald.kernels.search import CRAMPED, EXHAUSTED, FOUND, LATE
from weald.model import Model
from weald.model.arrays import Flags, Floats

TIME_LIMIT = 10.0  # seconds, for a whole call
_FIRST_LOOK = 0.001  # seconds at each of several goals, before any one of them is given more
_MOST_CELLS = 2**20


@dataclass(frozen=True, eq=False)
class Verification:
    """A row is robust, undecided, or else has a counterexample."""

    robust: Flags  # (rows,)
    undecided: Flags  # (rows,)
    counterexamples: np.ndarray  # (rows, features), as `predict` takes them; NaN if there is none
    changes: Floats  # (rows, features) a counterexample's new values, and NaN elsewhere
    # (rows, 2): no smaller radius than the first changes the answer, and the second does.
    smallest_radius: Floats | None = None

    @property
    def refuted(self) -> Flags:
        """The rows that have a counterexample."""
        return ~(self.robust | self.undecided)


@dataclass
class _Question:
    rows: Floats
    radius: Floats
    tolerance: float
    answers: Floats
    points: Floats
    refuted: Flags
    undecided: Flags


class Verifier:
    def __init__(self, model: Model, traversal: Traversal) -> None:
        self._schema, self._traversal = model.schema, traversal
        self._goals, self._search = Goals(model), Searcher(model)
        self._gaps = [
            (index, *feature.missing_range, feature.allow_missing)
            for index, feature in enumerate(model.schema.features)
            if feature.missing_range and feature.kind == "number"
        ]
        self._excluded = [
            (index, feature)
            for index, feature in enumerate(model.schema.features)
            if feature.excluded
        ]

    def verify(
        self,
        rows: Floats,
        radius: Floats,
        tolerance: float | None,
        time_limit: float,
        smallest_radius: bool,
    ) -> Verification:
        """`rows` are encoded, and `radius` is from `read_amounts`."""
        tolerance = self._checked(tolerance, time_limit)
        afford(len(rows), self._search.row_cost)
        self._search.warm()  # or compiling would use up the first call's time
        # Stopping short of a deadline leaves time to report what is decided.
        now = time.monotonic()
        time_limit = min(time_limit, seconds_left())
        stop = now + time_limit
        asked = self._decide(rows, radius, tolerance, stop - smallest_radius * time_limit / 2)
        bounds = self._bracket(asked, stop) if smallest_radius else None
        moved = asked.refuted[:, None] & (asked.points != rows) & ~np.isnan(rows)
        return Verification(
            robust=~(asked.refuted | asked.undecided),
            undecided=asked.undecided & ~asked.refuted,
            counterexamples=self._decoded(asked.points, asked.refuted),
            changes=np.where(moved, asked.points, np.nan),
            smallest_radius=bounds,
        )

    def _checked(self, tolerance: object, time_limit: object) -> float:
        if not (isinstance(time_limit, Real) and 0 < float(time_limit) < np.inf):
            raise InputError("time_limit must be a finite number of seconds, above 0")
        if self._schema.task != "regression":
            if tolerance is not None:
                raise InputError("tolerance is for a regression; a class either changes or not")
            return 0.0
        if not (isinstance(tolerance, Real) and 0 <= float(tolerance) < np.inf):
            raise InputError(
                "a regression needs a tolerance: a finite number, 0 or more, "
                "by which its answer may move"
            )
        return float(tolerance)

    def _decide(self, rows: Floats, radius: Floats, tolerance: float, stop: float) -> _Question:
        margins = self._traversal.margins(rows)
        answers, flags = self._goals.answers(margins), np.zeros((2, len(rows)), np.bool_)
        asked = _Question(rows, radius, tolerance, answers, np.full_like(rows, np.nan), *flags)
        can_move = np.asarray((radius > 0).any(axis=1))
        goals = [_only(g, can_move[g.rows]) for g in self._goals.of(margins, answers, tolerance)]
        most = _FIRST_LOOK if sum(len(goal.rows) for goal in goals) > len(rows) else np.inf
        last = 0.0
        while searches := sum(len(goal.rows) for goal in goals):
            # A search starts afresh, so it is repeated only with clearly more time than it had.
            each = min(most, max(stop - time.monotonic(), 1e-9) / searches)
            if each < 1.5 * last:
                break
            goals = [self._pursue(asked, goal, each) for goal in goals]
            goals = [_only(goal, ~asked.refuted[goal.rows]) for goal in goals]
            last, most = each, 8 * most
        for goal in goals:
            asked.undecided[goal.rows] = True
        return asked

    def _pursue(self, asked: _Question, goal: Goal, each: float) -> Goal:
        """Returns the part of the goal for which time ran out."""
        goal = _only(goal, ~asked.refuted[goal.rows])
        if not len(at := goal.rows):
            return goal
        stop = time.monotonic() + each * len(at)
        ends, points = self._search(
            goal.weight, goal.floor, asked.rows[at], asked.radius[at], each, 1
        )
        ended = ends[:, 0]
        self._confirm(asked, at[ended == FOUND], points[ended == FOUND, 0])
        doubtful = np.flatnonzero(((ended == FOUND) | (ended == CRAMPED)) & ~asked.refuted[at])
        for done, index in enumerate(doubtful):
            now = time.monotonic()
            until = now + (stop - now) / (len(doubtful) - done)
            retry = self._look_nearer if ended[index] == CRAMPED else self._try_every_point
            ended[index] = retry(asked, _only(goal, slice(index, index + 1)), until)
        asked.undecided[at[ended == CRAMPED]] = True
        return _only(goal, ended == LATE)

    def _try_every_point(self, asked: _Question, goal: Goal, until: float) -> int:
        """The sum came within rounding of the floor, so only the engine can tell."""
        at, wanted = goal.rows, 16
        while (left := until - time.monotonic()) > 0:
            (ends,), (points,) = self._search(
                goal.weight, goal.floor, asked.rows[at], asked.radius[at], left, wanted
            )
            all_served = self._confirm(asked, at.repeat(ends[1]), points[: ends[1]])
            if asked.refuted[at[0]] or ends[0] != FOUND:
                return int(CRAMPED if ends[0] == EXHAUSTED and not all_served else ends[0])
            if (wanted := 8 * wanted) * points.shape[1] > _MOST_CELLS:
                return CRAMPED
        return LATE

    def _look_nearer(self, asked: _Question, goal: Goal, until: float) -> int:
        """Too many leaves are in reach for a proof, but a smaller radius may still refute."""
        at, radius = goal.rows, asked.radius[goal.rows]
        while (left := until - time.monotonic()) > 0:
            radius = radius / 4
            ends, points = self._search(goal.weight, goal.floor, asked.rows[at], radius, left, 1)
            if ends[0, 0] != CRAMPED:
                self._confirm(asked, at.repeat(ends[0, 1]), points[0, : ends[0, 1]])
                break
        return CRAMPED

    def _confirm(self, asked: _Question, at: np.ndarray, points: Floats) -> bool:
        """Keep the points whose answer differs. False if the model would refuse any of them."""
        served = self._step_over_excluded(asked, at, points)
        encoded = points.copy()
        for index, low, high, allowed in self._gaps:
            missing = (points[:, index] >= low) & (points[:, index] <= high)
            encoded[missing, index] = np.nan
            served &= allowed | ~missing
        answers = self._goals.answers(self._traversal.margins(encoded))
        with np.errstate(invalid="ignore"):
            changed = served & (abs(answers - asked.answers[at]) > asked.tolerance).any(axis=1)
        asked.points[at[changed]], asked.refuted[at[changed]] = points[changed], True
        return bool(served.all())

    def _step_over_excluded(self, asked: _Question, at: np.ndarray, points: Floats) -> Flags:
        """Move values that the model refuses on, in place. Flags the points that are still allowed.

        A point is the nearest of its box to the row, so the rest of the box lies farther out.
        """
        allowed = np.ones(len(points), np.bool_)
        for index, feature in self._excluded:
            column, own = points[:, index], asked.rows[at, index]
            lowest, highest = feature.valid_range
            while (hit := np.isin(column, feature.excluded)).any():
                column[hit] = np.nextafter(column, np.where(column > own, np.inf, -np.inf))[hit]
                near = abs(column[hit] - own[hit]) <= asked.radius[at[hit], index]
                allowed[hit] &= near & (column[hit] >= lowest) & (column[hit] <= highest)
        return allowed

    def _bracket(self, asked: _Question, stop: float) -> Floats:
        """Bisect the distances to the edges. A row's radii keep the proportions that they had."""
        rows, largest = asked.rows, asked.radius.max(axis=1, keepdims=True)
        shape = np.divide(asked.radius, largest, out=np.ones_like(rows), where=largest > 0)
        shape[~np.isfinite(rows)] = 0
        low, high = (
            self._next_edge(rows, shape, np.full(len(rows), -1.0)),
            np.full(len(rows), np.inf),
        )
        ceiling = high.copy()  # the least radius that was too hard
        at, trial, latest = np.arange(len(rows)), largest[:, 0], asked
        while True:
            found, hard = latest.refuted, latest.undecided & ~latest.refuted
            safe = ~(found | hard)
            distance = _distance(latest.points[found], rows[at[found]], shape[at[found]])
            high[at[found]], ceiling[at[hard]] = distance, trial[hard]
            low[at[safe]] = self._next_edge(rows[at[safe]], shape[at[safe]], trial[safe])
            # The caller's own question keeps the nearest counterexample, and gains any verdict.
            with np.errstate(invalid="ignore"):
                within = found & ~(abs(latest.points - rows[at]) > asked.radius[at]).any(axis=1)
            asked.points[at[within]], asked.refuted[at[within]] = latest.points[within], True
            asked.undecided[at[safe & (latest.radius >= asked.radius[at]).all(axis=1)]] = False

            top = np.minimum(high, ceiling * 0.99)
            at = np.flatnonzero(low * (1 + 1e-14) < top)
            if not len(at) or (now := time.monotonic()) > stop:
                return np.column_stack([np.minimum(low, high), high])
            check_deadline()
            trial = np.where(top[at] < np.inf, (low[at] + top[at]) / 2, 2 * low[at])
            trial = np.minimum(trial, np.finfo(np.float64).max)
            radius = trial[:, None] * shape[at]
            latest = self._decide(rows[at], radius, asked.tolerance, now + (stop - now) / 4)

    def _next_edge(self, rows: Floats, shape: Floats, scale: Floats) -> Floats:
        """How far away, in units of `shape`, the nearest cell is that `scale` does not reach."""
        cuts, nearest = self._search.cuts, np.full(len(rows), np.inf)
        for f in np.flatnonzero(np.diff(cuts.start) > 2):
            edges = cuts.edge[cuts.start[f] : cuts.start[f + 1]]
            value, unit = rows[:, f, None], shape[:, f, None]
            reach = np.maximum(scale[:, None], 0) * unit
            with np.errstate(all="ignore"):
                # Rounding may put the search one place out, so look at its neighbours too.
                around = np.searchsorted(edges, value + reach * [-1, 1]).repeat(4, axis=1)
                edge = edges[(around + [-2, -1, 0, 1] * 2).clip(0, len(edges) - 1)]
                away = np.where(edge < value, value - edge, np.nextafter(edge, np.inf) - value)
                beyond = np.where((away > reach) & (unit > 0), away / unit, np.inf)
            nearest = np.minimum(nearest, beyond.min(axis=1))
        return nearest

    def _decoded(self, points: Floats, refuted: Flags) -> np.ndarray:
        features = self._schema.features
        values = points.astype(object if any(f.is_text for f in features) else np.float64)
        for index, feature in enumerate(features):
            if feature.kind == "category":
                values[refuted, index] = feature.decoded(points[refuted, index])
        return values


def _only(goal: Goal, which: Flags | slice) -> Goal:
    return replace(goal, rows=goal.rows[which], floor=goal.floor[which])


def _distance(points: Floats, rows: Floats, shape: Floats) -> Floats:
    with np.errstate(all="ignore"):
        return np.asarray(np.where(shape > 0, abs(points - rows) / shape, 0.0).max(axis=1))
