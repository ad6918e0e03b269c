"""Chooses what each panel of a model's page shows."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from weald.analysis.alarm import CLEAR_SEVERITY
from weald_server.dashboard import formats
from weald_server.dashboard.charts import Mark, Plot, Point, Timeline, against_diagonal
from weald_server.monitor.drift import MOST_FEATURES
from weald_server.monitor.views import Bin, Distribution, DriftWindow, ModelHistory, OutcomeWindow
from weald_server.timing import DAY, HOUR, MINUTE

POINTS = 120
_LEAST_GAP = 2  # percent of the time axis; a shorter pause between windows is not shown


class Room(NamedTuple):
    """How many of each thing there is room for."""

    strips: int
    distributions: int
    bins: int
    shares: int


USUAL, LARGE = Room(8, 2, 14, 6), Room(100, 30, 100, 60)


@dataclass(frozen=True)
class Figure:
    title: str
    value: str
    plot: Plot | None
    key: tuple[tuple[str, str], ...] = ()  # a line's style, and what it stands for
    failed: bool = False


class Cell(NamedTuple):
    x: float
    width: float
    level: str
    label: str


@dataclass(frozen=True)
class Strip:
    """A test's verdict on each window."""

    name: str
    reliance: float | None
    cells: list[Cell]
    failed: bool


@dataclass(frozen=True)
class Comparison:
    shown: Distribution
    dates: str
    bins: list[Bin]

    @property
    def tallest(self) -> float:
        return max(max(each.reference, each.current) for each in self.bins)


class Panels:
    def __init__(self, history: ModelHistory, room: Room) -> None:
        self._history, self._room, self._status = history, room, history.status
        self._drift = [each for each in history.drift if each.live]
        self._outcomes = sorted(history.outcomes, key=lambda each: each.time)
        self._timeline = timeline = Timeline(history.start, history.end)
        self.ticks = timeline.ticks
        self.versions = [
            Mark(timeline(each.time), f"v{each.version}")
            for each in history.changes
            if each.role == "live" and each.version and each.previous and each.time > history.start
        ]

    def traffic(self) -> Figure:
        history, day = self._history, self._status.last_day
        # A span that is only partly in the period would look like a drop in traffic.
        whole = [e for e in history.traffic if history.start <= e.time <= history.end - e.seconds]
        spans = whole if any(each.calls for each in whole) else history.traffic
        seconds = max((each.seconds for each in spans), default=HOUR)
        per, unit = (DAY, "a day") if seconds > 3 * HOUR else (HOUR, "an hour")
        if seconds <= MINUTE * 5:
            per, unit = MINUTE, "a minute"
        series = {
            style: [Point(e.time + e.seconds / 2, getattr(e, of) * per / e.seconds) for e in spans]
            for style, of in (("filled", "rows"), ("errors", "errors"))
            if any(getattr(each, of) for each in spans)
        }
        names = {"filled": f"cases {unit}", "errors": f"failed calls {unit}"}
        return Figure(
            "Traffic",
            f"{formats.counted(day.rows, 'case')} in 24 hours",
            self._timeline.plot(series),
            tuple((style, names[style]) for style in series),
        )

    def latency(self) -> Figure:
        spans, typical = self._history.traffic, self._status.last_day.p50
        series = {
            style: [Point(each.time + each.seconds / 2, getattr(each, of)) for each in spans]
            for style, of in (("second", "p99"), ("main", "p50"))
        }
        return Figure(
            "Time to answer",
            "" if typical is None else formats.latency(typical),
            self._timeline.plot(series, lambda at: formats.latency(at) if at else "0"),
            (("main", "typical"), ("second", "slowest 1%")),
        )

    def feature_strips(self) -> list[Strip]:
        """Those that have moved, then those that once did, then those most relied on."""
        reliance = {e.name: e.reliance for e in self._history.distributions if e.kind == "feature"}
        worst: dict[str, float] = {}
        for window in self._drift:
            for name, severity in window.features.items():
                worst[name] = max(worst.get(name, 0), severity)
        now = self._status.drift.features if self._status.drift else {}

        def rank(name: str) -> tuple[bool, bool, float]:
            return now.get(name, 0) < 1, worst[name] < 1, -reliance.get(name, 0)

        def strip(name: str) -> Strip:
            return self._strip(name, lambda each: _severity(each, name), reliance.get(name))

        return [strip(name) for name in sorted(worst, key=rank)[: self._room.strips]]

    def overall_strips(self) -> list[Strip]:
        return [
            self._strip("Inputs together", lambda each: each.joint),
            self._strip("Predictions", lambda each: each.predictions),
        ]

    def comparisons(self) -> list[Comparison]:
        """Features that have moved or once did, then those most relied on, among predictions."""
        latest = self._status.drift
        if latest is None:
            return []
        now = sorted(
            self._history.distributions,
            key=lambda e: (e.severity < 1, -(e.reliance if e.kind == "feature" else 0.1)),
        )
        moved = [(each, latest) for each in now if each.kind == "feature" and each.severity >= 1]
        earlier = [
            (each, window)
            for window in reversed(self._drift)
            if window.state == "drifted"
            for each in window.distributions
            if each.kind == "feature" and each.severity >= 1
        ]
        rest = [(each, latest) for each in now]
        chosen: dict[tuple[str, str], tuple[Distribution, DriftWindow]] = {}
        for shown, window in (*moved, *earlier, *rest):
            chosen.setdefault((shown.kind, shown.name), (shown, window))
        return [
            Comparison(
                shown, f"to {self._timeline.when(window.end)}", _fewer(shown, self._room.bins)
            )
            for shown, window in list(chosen.values())[: self._room.distributions]
        ]

    def accuracy(self) -> list[Figure]:
        if not self._outcomes:
            return []
        last = self._outcomes[-1]
        classifies = last.loss_kind == "log_loss"
        write = formats.percent if classifies else formats.number
        scaled: Callable[[float], float] = float if classifies else math.sqrt
        error = {
            "usual": self._series(lambda each: each.loss_baseline and scaled(each.loss_baseline)),
            "main": self._series(lambda each: scaled(each.loss), lambda e: e.state == "degraded"),
        }
        figures = [
            Figure(
                "Error (log loss)" if classifies else "Typical error (RMSE)",
                formats.number(scaled(last.loss)),
                self._timeline.plot(error),
                (("usual", "usual"),),
            )
        ]
        if last.accuracy is not None:
            right = {
                "second": self._series(lambda each: each.auc),
                "main": self._series(lambda each: each.accuracy),
            }
            key = () if last.auc is None else (("second", f"ranking (AUC) {write(last.auc)}"),)
            plot = self._timeline.plot(right, write, include=(1,))
            figures.append(Figure("Right answers", write(last.accuracy), plot, key))
        gap = self._timeline.plot({"main": self._series(lambda e: e.calibration_error)}, write)
        figures.append(Figure("Systematic error (calibration)", write(last.calibration_error), gap))
        if pairs := [(each.predicted, each.observed) for each in last.calibration]:
            plot = against_diagonal(pairs, write)
            figures.append(Figure("Actual against predicted", "", plot, (("usual", "ideal"),)))
        return figures

    def shares(self) -> list[Figure]:
        """Those that hurt, then those that once did, then the largest."""
        if not self._outcomes:
            return []
        last = self._outcomes[-1]
        once = [name for each in reversed(self._outcomes) for name in each.hurting]
        largest = sorted(last.shares, key=lambda name: -abs(last.shares[name].share or 0))
        names = list(dict.fromkeys((*once, *largest)))[: self._room.shares]
        return [self._share(name, last) for name in names]

    def _share(self, name: str, last: OutcomeWindow) -> Figure:
        def of(field: str) -> Callable[[OutcomeWindow], float | None]:
            return lambda window: getattr(window.shares.get(name), field, None)

        series = {
            "usual": self._series(of("baseline")),
            "filled": self._series(of("share"), lambda each: name in each.hurting),
        }
        # A floor under the scale, or a trifling feature's noise would fill its chart.
        usual = max(abs(each.baseline or 0) for each in last.shares.values())
        least = -max((last.loss_baseline or last.loss) / 10, usual / 3)
        hurts = name in last.hurting
        plot = self._timeline.plot(series, include=(0, least))
        return Figure(formats.name(name), "worse" * hurts, plot, failed=hurts)

    def _series(
        self,
        value: Callable[[OutcomeWindow], float | None],
        failed: Callable[[OutcomeWindow], bool] = lambda _: False,
    ) -> list[Point]:
        return [Point(each.time, value(each), failed(each)) for each in self._outcomes]

    def _strip(
        self,
        name: str,
        severity: Callable[[DriftWindow], float | None],
        reliance: float | None = None,
    ) -> Strip:
        cells, right = [], -math.inf
        for window in self._drift:
            if (found := severity(window)) is None:
                continue
            level = "large" if found >= CLEAR_SEVERITY else "small" if found >= 1 else "calm"
            left = self._timeline(window.start)
            left = right if left - right < _LEAST_GAP else left
            right = self._timeline(window.end)
            width = round(max(right - left, 100 / POINTS), 2)
            label = f"{self._dates(window)}: severity {found:.1f}" if found >= 1 else ""
            cells.append(Cell(round(right - width, 2), width, level, label))
        failed = (severity(self._drift[-1]) or 0) >= 1
        return Strip(formats.name(name), reliance, cells, failed)

    def _dates(self, window: DriftWindow) -> str:
        start, end = self._timeline.when(window.start), self._timeline.when(window.end)
        return start if start == end else f"{start} to {end}"


def _severity(window: DriftWindow, name: str) -> float | None:
    """A wide model's window keeps its worst features. If all those moved, the rest are unknown."""
    return window.features.get(name, None if len(window.moved) >= MOST_FEATURES // 2 else 0)


def _fewer(shown: Distribution, most: int) -> list[Bin]:
    """The bins that moved least are pooled, if there are too many."""
    if len(shown.bins) <= most:
        return list(shown.bins)
    ranked = sorted(
        shown.bins, key=lambda e: (e != shown.moved_most, -abs(e.current - e.reference))
    )
    kept, rest = ranked[: most - 1], ranked[most - 1 :]
    pooled = Bin("all others", sum(e.reference for e in rest), sum(e.current for e in rest))
    return [*sorted(kept, key=shown.bins.index), pooled]
