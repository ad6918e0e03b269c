"""Times contenders side by side on one core. Import it before any library that starts threads."""

import gc
import os
import statistics
import time
from collections.abc import Callable, Iterator, Mapping
from itertools import cycle, islice

ALL_CORES = os.sched_getaffinity(0)
os.sched_setaffinity(0, {max(ALL_CORES)})
for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "WEALD_THREADS"):
    os.environ[variable] = "1"
# These hold numpy back on some machines, and peers deserve their best.
for variable in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
    os.environ.pop(variable, None)

ROUNDS = 5
ROUND_SECONDS = 0.06
MOST_BATCHES = 20_000


def batches(rows, size: int) -> list:
    """Consecutive batches of `rows`, so that no call sees rows that it has just seen."""
    starts = range(0, len(rows) - size + 1, size)
    return [rows[start : start + size] for start in starts[:MOST_BATCHES]]


def race(
    contenders: Mapping[str, Callable], inputs: list, rounds: int = ROUNDS
) -> dict[str, float]:
    """Seconds of CPU time a call: the median of rounds in which the contenders take turns."""
    feeds = {name: cycle(inputs) for name in contenders}
    calls = {name: _calls_a_round(call, feeds[name]) for name, call in contenders.items()}
    times: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, call in contenders.items():
            # A contender that takes seconds a call is not noisy enough to need every round.
            if sum(times[name]) < 3:
                times[name].append(_time(call, feeds[name], calls[name]))
    return {name: statistics.median(each) for name, each in times.items()}


def _calls_a_round(call: Callable, feed: Iterator) -> int:
    calls, seconds = 1, _time(call, feed, 1)
    if seconds < 1:  # the first call may have compiled something
        while (seconds := _time(call, feed, calls)) * calls < ROUND_SECONDS / 4:
            calls *= 4
    return max(1, round(ROUND_SECONDS / seconds))


def _time(call: Callable, feed: Iterator, calls: int) -> float:
    inputs = list(islice(feed, calls))
    gc.disable()
    start = time.process_time()
    for batch in inputs:
        call(batch)
    elapsed = time.process_time() - start
    gc.enable()
    return elapsed / calls
