"""Scales and ticks for the SVG charts of reports and of the dashboard."""

import math
from dataclasses import dataclass


@dataclass(frozen=True)
class Axis:
    """Maps values from `low` to `high` onto the positions from `start` to `stop`."""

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
        return round(self.start + (at - low) / (high - low) * (self.stop - self.start), 2)


def linear(low: float, high: float, start: float, stop: float, steps: int = 5) -> Axis:
    """Widened to round numbers, about `steps` of which span it."""
    # Floats that differ by less than this have no round numbers between them.
    span = high - low if high - low > 1e-9 * abs(high) + 1e-300 else abs(high)
    span = span if span > 1e-300 else 1.0
    unit = 10.0 ** math.floor(math.log10(span / steps))
    step = next(unit * each for each in (1, 2, 5, 10) if span / (unit * each) <= steps + 1)
    first = math.floor(low / step)
    last = max(math.ceil(high / step), first + 1)
    ticks = [at * step for at in range(first, last + 1)]
    return Axis(ticks[0], ticks[-1], start, stop, ticks)
