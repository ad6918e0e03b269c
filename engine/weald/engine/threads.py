"""Splits large batches into slices, and the slices among threads, within the caller's limits."""

import math
import os
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar, copy_context
from functools import cache
from typing import TypeVar

from weald.errors import DeadlineError, InputError, LimitError

Result = TypeVar("Result")

# In CPU cycles: threads do not repay their start on less than a millisecond or two, and a slice
# should end soon enough for a deadline to be noticed.
_THREADED_COST = 4_000_000
_SLICE_COST = 100_000_000
_SLICE_ROWS = 8192
_SLICE_BYTES = 1 << 20

CYCLES_A_SECOND = 2.5e9

_deadline: ContextVar[float] = ContextVar("deadline", default=math.inf)
_allowance: ContextVar[float] = ContextVar("allowance", default=math.inf)


@cache
def thread_count() -> int:
    """WEALD_THREADS, or the CPUs that the affinity mask and the container's quota allow."""
    if setting := os.environ.get("WEALD_THREADS"):
        if not setting.isdecimal() or int(setting) < 1:
            raise InputError(f"WEALD_THREADS must be a whole number from 1 up, not {setting!r}")
        return int(setting)
    import joblib

    return int(joblib.cpu_count())


class _Setting:
    """Not `contextmanager`, which takes a server as long as scoring a row does."""

    __slots__ = ("_token", "_value", "_variable")

    def __init__(self, variable: ContextVar[float], value: float) -> None:
        self._variable, self._value = variable, value

    def __enter__(self) -> None:
        self._token = self._variable.set(self._value)

    def __exit__(self, *_: object) -> None:
        self._variable.reset(self._token)


def time_limit(seconds: float) -> _Setting:
    """Abandon long work in this block, with DeadlineError, once `seconds` have passed."""
    return _Setting(_deadline, min(_deadline.get(), time.monotonic() + seconds))


def work_limit(cpu_seconds: float) -> _Setting:
    """Refuse work in this block, with LimitError, if it is estimated to take longer."""
    return _Setting(_allowance, cpu_seconds)


def afford(rows: int, row_cost: float) -> None:
    """Check work of `row_cost` CPU cycles a row against `work_limit`."""
    seconds, limit = rows * row_cost / CYCLES_A_SECOND, _allowance.get()
    if seconds > limit:
        fit = int(rows * limit / seconds)
        cure = f"send at most {fit:,} rows at a time" if fit else "not even one row would fit"
        raise LimitError(
            f"the work would take about {seconds:,.3g} s, over the limit of {limit:g} s; {cure}"
        )


def seconds_left() -> float:
    """How long open-ended work may run: a fifth of the time to the deadline is for replying."""
    return min(_allowance.get(), 0.8 * (_deadline.get() - time.monotonic()))


def check_deadline() -> None:
    if time.monotonic() > _deadline.get():
        raise DeadlineError("the deadline passed; send fewer rows or allow more time")


def map_slices(
    work: Callable[[slice], Result],
    rows: int,
    row_cost: float,
    multiple: int = 1,
    row_bytes: int = 0,
) -> list[Result]:
    """Call `work` on consecutive slices of `rows`, of a `multiple` of rows each where possible.

    `row_bytes` is the memory that the work on a row fills, which should stay in the cache.
    """
    afford(rows, row_cost)
    check_deadline()
    if (
        rows * row_cost < _THREADED_COST
        and rows <= _SLICE_ROWS
        and rows * row_bytes <= _SLICE_BYTES
    ):
        return [work(slice(0, rows))]

    threads = thread_count() if rows * row_cost >= _THREADED_COST else 1
    most = max(1, min(_SLICE_ROWS, int(_SLICE_COST / row_cost), _SLICE_BYTES // (row_bytes or 1)))
    slices = -(-rows // (most * threads)) * threads
    size = -(-rows // (slices * multiple)) * multiple
    parts = [slice(start, min(start + size, rows)) for start in range(0, rows, size)]
    context = copy_context()

    def work_in_time(part: slice) -> Result:
        own = context.copy()
        own.run(check_deadline)
        return own.run(work, part)

    if threads == 1 or len(parts) == 1:
        return [work_in_time(part) for part in parts]
    # A pool for each call leaves no threads behind to break a later fork.
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(work_in_time, parts))
