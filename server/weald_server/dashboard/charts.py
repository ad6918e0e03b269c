"""Where things go on a chart. Positions are percentages, so a chart fills a box of any shape."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import groupby
from typing import NamedTuple

from weald.axes import Axis, linear
from weald_server.dashboard import formats
from weald_server.timing import DAY, HOUR, MINUTE

_MOST_TICKS = 6
_MOST_DOTS = 12
_SECONDS = (10, 30, *(n * MINUTE for n in (1, 2, 5, 15, 30)), *(n * HOUR for n in (1, 3, 6, 12)))


class Mark(NamedTuple):
    at: float
    label: str


class Point(NamedTuple):
    time: float
    value: float | None  # None breaks the line
    failed: bool = False


class Dot(NamedTuple):
    x: float
    y: float
    failed: bool
    label: str


@dataclass(frozen=True)
class Line:
    style: str
    path: str
    area: str  # between the line and zero
    dots: list[Dot]  # the points that failed, or that a line alone would not show


@dataclass(frozen=True)
class Plot:
    x_ticks: list[Mark]
    y_ticks: list[Mark]
    lines: list[Line]
    zero: float | None = None
    timed: bool = True


class Timeline:
    """The time axis that all of a page's charts share."""

    def __init__(self, start: float, end: float) -> None:
        self.start, self.end = min(start, end - MINUTE), end
        self._axis = Axis(self.start, end, 0, 100, [])
        self.ticks = [
            Mark(self(at.timestamp()), label)
            for at, label in _calendar(self.start, end)
            if 0 < self(at.timestamp()) < 98
        ]

    def __call__(self, time: float) -> float:
        return min(max(self._axis(time), 0), 100)

    def when(self, time: float) -> str:
        return formats.when(time, self.end)

    def plot(
        self,
        series: Mapping[str, Sequence[Point]],
        write: Callable[[float], str] = formats.number,
        include: Sequence[float] = (0,),
    ) -> Plot | None:
        """`series` is by style. The axis reaches the values in `include`."""
        values = [p.value for points in series.values() for p in points if p.value is not None]
        if not values:
            return None
        y = linear(min(*values, *include), max(*values, *include), 100, 0, steps=3)
        lines = [self._line(style, points, y, write) for style, points in series.items()]
        return Plot(self.ticks, _marks(y, write), lines, y(0) if y.low < 0 else None)

    def _line(
        self, style: str, points: Sequence[Point], y: Axis, write: Callable[[float], str]
    ) -> Line:
        path, area, dots = "", "", []
        for _, group in groupby(points, lambda point: point.value is None):
            run = [
                Dot(self(time), y(value), failed, f"{self.when(time)}: {write(value)}")
                for time, value, failed in group
                if value is not None
            ]
            if run:
                path += f"M{_corners(run)}"
                area += f"M{run[0].x},{y(0)} {_corners(run)} {run[-1].x},{y(0)}z"
                few = len(run) == 1 or len(points) <= _MOST_DOTS
                dots += [dot for dot in run if dot.failed or few]
        return Line(style, path, area, dots)


def against_diagonal(pairs: Sequence[tuple[float, float]], write: Callable[[float], str]) -> Plot:
    """What was predicted, against what happened."""
    values = [value for pair in pairs for value in pair]
    x, y = (linear(min(values), max(values), *ends, steps=2) for ends in ((0, 100), (100, 0)))
    dots = [Dot(x(a), y(b), False, f"Predicted {write(a)}, actual {write(b)}") for a, b in pairs]
    lines = [Line("usual", "M0,100 100,0", "", []), Line("main", f"M{_corners(dots)}", "", dots)]
    return Plot(_marks(x, write), _marks(y, write), lines, timed=False)


def _corners(dots: Sequence[Dot]) -> str:
    return " ".join(f"{dot.x},{dot.y}" for dot in dots)


def _marks(axis: Axis, write: Callable[[float], str]) -> list[Mark]:
    ticks = axis.ticks
    if len(ticks) > 4:  # charts are low. Zero keeps its label.
        ticks = ticks[ticks.index(0) % 2 if 0 in ticks else 0 :: 2]
    return [Mark(axis(tick), write(tick)) for tick in ticks]


def _calendar(start: float, end: float) -> list[tuple[datetime, str]]:
    """Round times on the clock or the calendar. Some fall outside the span."""
    least = (end - start) / _MOST_TICKS
    midnight = datetime.fromtimestamp(start).replace(hour=0, minute=0, second=0, microsecond=0)
    if least > 14 * DAY:
        months = next((n for n in (1, 2, 3, 6) if n * 31 * DAY >= least), 12)
        years = range(midnight.year, formats.local(end).year + 1)
        times = [datetime(year, month, 1) for year in years for month in range(1, 13, months)]
        return [(at, f"{at:%b}" if at.month > 1 else f"{at.year}") for at in times]
    step = next(n for n in (*_SECONDS, DAY, 2 * DAY, 7 * DAY, 14 * DAY) if n >= least)
    first = int((start - midnight.timestamp()) // step)
    times = [midnight + timedelta(seconds=step * (first + n)) for n in range(_MOST_TICKS + 2)]
    clock = "%H:%M:%S" if step < MINUTE else "%H:%M"
    return [
        (at, f"{at:{clock}}" if at.hour or at.minute or at.second else f"{at.day} {at:%b}")
        for at in times
    ]
