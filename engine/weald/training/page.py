"""The report as one HTML file. Its plots are SVG, laid out here and written by the template."""

from importlib.resources import files

import jinja2

from weald.axes import Axis, linear
from weald.training.report import Report

MOST_BARS = 20
MOST_CLASSES_SHOWN = 12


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
