"""The report as one HTML file. Its plots are SVG, laid out here and written by the template."""

import math
from dataclasses import dataclass
from importlib.resources import files

import jinja2

from weald.training.report import Report

MOST_BARS = 20
MOST_CLASSES_SHOWN = 12


@dataclass(frozen=True)
class Axis:
    """Maps values from `low` to `high` onto the pixels from `start` to `stop`."""

    low: float
    high: float
    start: float
    stop: float
    ticks: list[float]
    logarithmic: bool = False

    def __call__(self, value: float) -> float:
        low, high, at = (
            math.log(each) if self.logarithmic else each for each in (self.low, self.high, value)
        )
        return round(self.start + (at - low) / (high - low) * (self.stop - self.start), 1)


def linear(low: float, high: float, start: float, stop: float) -> Axis:
    """Widened to round numbers."""
    span = high - low or abs(high) or 1.0
    unit = 10.0 ** math.floor(math.log10(span / 5))
    step = next(unit * each for each in (1, 2, 5, 10) if span / (unit * each) <= 6)
    first = math.floor(low / step)
    last = max(math.ceil(high / step), first + 1)
    ticks = [at * step for at in range(first, last + 1)]
    return Axis(ticks[0], ticks[-1], start, stop, ticks)


def logarithmic(low: int, high: int, start: float, stop: float) -> Axis:
    steps = (1, 2, 5) if high / low <= 1000 else (1,)
    ticks = [each * 10.0**power for power in range(8) for each in steps]
    return Axis(low, high, start, stop, [tick for tick in ticks if low <= tick <= high], True)


def render(report: Report, title: str | None = None, version: int | None = None) -> str:
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {"whole": "{:,}".format, "percent": "{:.1%}".format}
    environment.filters |= {"short": "{:,.6g}".format, "figure": "{:.3g}".format}
    template = files(__package__).joinpath("report.html").read_text("utf-8")
    by_size = sorted(range(len(report.classes)), key=lambda at: -report.class_rows[at])
    return environment.from_string(template).render(
        report=report,
        title=title or report.target or report.table,
        version=version,
        linear=linear,
        logarithmic=logarithmic,
        bars=report.importance[:MOST_BARS],
        shown=sorted(by_size[:MOST_CLASSES_SHOWN]),
    )
