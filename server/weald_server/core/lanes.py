"""Threads with a bounded queue. Slow calls have a lane of their own, and cannot starve scoring."""

import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from functools import partial
from queue import SimpleQueue
from typing import Any, Literal

from weald_server.errors import OverloadedError

LaneName = Literal["scoring", "analysis", "feedback"]

_MOST_ASIDE = _MOST_RELIEF = 128
STALLED_SECONDS = 0.25
_NICENESS = 10  # a tenth of a core that scoring also wants
_here = threading.local()


class Lane:
    """An adapter submits a call only if the lane is not `full`."""

    def __init__(self, name: LaneName, threads: int, queue: int) -> None:
        self.name, self.threads, self.queue = name, threads, queue
        # An event in the queue ends the thread that takes it, which sets it.
        self._jobs: SimpleQueue[Callable[[], object] | threading.Event] = SimpleQueue()
        self._aside = threading.Semaphore(_MOST_ASIDE)
        # As `submit`, for a job that raises nothing. A future costs as much as scoring a row.
        self.start = self._jobs.put
        self._receiving: dict[int, float] = {}  # by thread, since when
        self._relief = 0
        for _ in range(threads):
            self._add_thread()

    @property
    def waiting(self) -> int:
        return self._jobs.qsize()

    @property
    def full(self) -> bool:
        return self._jobs.qsize() >= self.queue

    def submit(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        future: Future[Any] = Future()

        def job() -> None:
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(fn(*args, **kwargs))
                except Exception as error:
                    future.set_exception(error)

        self.start(job)
        return future

    def start_unread(self, job: Callable[[], object]) -> None:
        """As `start`, for a job that first waits for its request, and then calls `received`."""
        self.start(partial(self._receive, job))

    def received(self) -> None:
        self._receiving.pop(threading.get_ident(), None)

    def relieve(self) -> None:
        """Keep threads in place of those whose callers are slow to send, and as many again."""
        before = time.monotonic() - STALLED_SECONDS
        stalled = sum(since < before for since in self._receiving.copy().values())
        wanted = min(2 * stalled, _MOST_RELIEF)
        for _ in range(self._relief, wanted):
            self._add_thread()
        for _ in range(wanted, self._relief):
            self._jobs.put(threading.Event())
        self._relief = wanted

    def close(self) -> None:
        for _ in range(self.threads + self._relief):
            self._jobs.put(threading.Event())

    @contextmanager
    def lending_place(self) -> Iterator[None]:
        if not self._aside.acquire(blocking=False):
            raise OverloadedError(
                f"{_MOST_ASIDE} calls are waiting for versions to load; try again shortly"
            )
        self._add_thread()
        try:
            yield
        finally:
            self._jobs.put(ended := threading.Event())
            ended.wait()
            self._aside.release()

    def _receive(self, job: Callable[[], object]) -> None:
        self._receiving[threading.get_ident()] = time.monotonic()
        job()
        self.received()  # if it never came

    def _add_thread(self) -> None:
        threading.Thread(target=self._work, name=f"weald-{self.name}", daemon=True).start()

    def _work(self) -> None:
        _here.lane = self
        if self.name != "scoring":
            yield_to_scoring()
        while not isinstance(job := self._jobs.get(), threading.Event):
            job()
            del job  # or its rows would stay in memory until the next call
        job.set()


def yield_to_scoring() -> None:
    """Let scoring take this thread's core at once. Only Linux gives a thread its own priority."""
    if sys.platform == "linux":
        os.nice(_NICENESS)


@contextmanager
def standing_aside() -> Iterator[None]:
    """Leave this thread's lane for a long wait, and queue to rejoin it afterwards."""
    if lane := getattr(_here, "lane", None):
        with lane.lending_place():
            yield
    else:
        yield
