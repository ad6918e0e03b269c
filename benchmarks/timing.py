"""Times contenders side by side on one core. Import it before any library that starts threads."""

import gc
import os
import statistics
import time
from collections.abc import Callable, Mapping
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


class Stopwatch:
    """Times one function on inputs that it takes in turn."""

    def __init__(self, call: Callable, inputs: list) -> None:
        self._call, self._feed = call, cycle(inputs)
        self._calls, seconds = 1, self._time(1)
        if seconds < 1:  # that call may have compiled something
            while (seconds := self._time(self._calls)) * self._calls < ROUND_SECONDS / 4:
                self._calls *= 4
        self._calls = max(1, round(ROUND_SECONDS / seconds))

    def __call__(self) -> float:
        """Seconds of CPU time a call, over one round."""
        return self._time(self._calls)

    def _time(self, calls: int) -> float:
        inputs = list(islice(self._feed, calls))
        gc.disable()
        start = time.process_time()
        for batch in inputs:
            self._call(batch)
        elapsed = time.process_time() - start
        gc.enable()
        return elapsed / calls


def take_turns(
    stopwatches: Mapping[str, Callable[[], float]], rounds: int = ROUNDS
) -> dict[str, float]:
    """Each contender's median over rounds in which they take turns."""
    times: dict[str, list[float]] = {name: [] for name in stopwatches}
    for _ in range(rounds):
        for name, stopwatch in stopwatches.items():
            # A contender that takes seconds a call is not noisy enough to need every round.
            if sum(times[name]) < 1:
                times[name].append(stopwatch())
    return {name: statistics.median(each) for name, each in times.items()}


def race(
    contenders: Mapping[str, Callable], inputs: list, rounds: int = ROUNDS
) -> dict[str, float]:
    """Seconds of CPU time a call, for each contender."""
    return take_turns({name: Stopwatch(call, inputs) for name, call in contenders.items()}, rounds)
