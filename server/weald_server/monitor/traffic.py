"""Traffic over time, from the stored counts."""

import math
from bisect import bisect_left
from itertools import accumulate

from weald_server.metrics.families import DURATION
from weald_server.monitor.store import MINUTES_KEPT, TRAFFIC_COLUMNS, Store
from weald_server.monitor.views import Traffic
from weald_server.timing import DAY, HOUR, MINUTE

_NONE = [0] * len(TRAFFIC_COLUMNS)
_STEPS = [MINUTE * n for n in (1, 2, 5, 10, 15, 30)] + [HOUR * n for n in (1, 2, 3, 6, 12)]


def series(store: Store, model: str, start: float, end: float, points: int) -> tuple[Traffic, ...]:
    least = max((end - start) / points, HOUR * (end - start > MINUTES_KEPT))
    step = next((step for step in _STEPS if step >= least), math.ceil(least / DAY) * DAY)
    times = range(int(start // step * step), int(end) + 1, step)
    counts = store.traffic(model, times.start, step)
    return tuple(_traffic(time, step, counts.get(time, _NONE)) for time in times)


def last_day(store: Store, model: str, now: float) -> Traffic:
    """This hour so far, and the 24 before it."""
    start = int(now // HOUR * HOUR) - DAY
    hours = store.traffic(model, start, HOUR).values()
    return _traffic(start, now - start, list(map(sum, zip(_NONE, *hours, strict=True))))


def _traffic(time: float, seconds: float, counts: list[int]) -> Traffic:
    rows, errors, *calls = counts
    return Traffic(
        time, seconds, sum(calls), rows, errors, _quantile(calls, 0.5), _quantile(calls, 0.99)
    )


def _quantile(calls: list[int], share: float) -> float | None:
    """Interpolated within its bucket, as Prometheus does."""
    if not any(calls):
        return None
    below, rank = list(accumulate(calls)), share * sum(calls)
    bucket = bisect_left(below, rank)
    low, high = (0, *DURATION.buckets, DURATION.buckets[-1])[bucket : bucket + 2]
    return high - (high - low) * (below[bucket] - rank) / calls[bucket]
