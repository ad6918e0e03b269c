"""The little that differs between the blocking client and the asyncio one.

The rest is written once, as coroutines. With `Threads` they never suspend, so they need no loop.
"""

import asyncio
import math
import threading
import time
from collections.abc import Coroutine
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, Protocol, TypeVar

import grpc
import grpc.aio

from weald_client.errors import ClientError, DeadlineError

Result = TypeVar("Result")
Task = Coroutine[Any, Any, None]

_LATE = "the deadline passed; allow more time"
_TICK = 0.005  # seconds


class Runtime(Protocol):
    channels: Any  # the module that opens them

    async def result(self, call: Any) -> Any:
        """What a stub's call comes to."""

    async def sleep(self, seconds: float) -> None: ...

    def spawn(self, task: Task) -> None: ...

    def future(self) -> Any: ...

    async def wait(self, future: Any, seconds: float | None) -> Any:
        """The future's result. If the caller gives up, the future is done."""


class Threads:
    channels: Any = grpc

    def __init__(self) -> None:
        self._pool = ThreadPoolExecutor(64, "weald-client")
        self._closed = threading.Event()

    async def result(self, call: Any) -> Any:
        return call

    async def sleep(self, seconds: float) -> None:
        self._closed.wait(seconds)

    def spawn(self, task: Task) -> None:
        try:
            self._pool.submit(finish, task)
        except RuntimeError:  # the client is closed, as the task will tell its callers
            finish(task)

    def future(self) -> Future[Any]:
        return Future()

    async def wait(self, future: Future[Any], seconds: float | None) -> Any:
        try:
            future.exception(seconds)
        except TimeoutError:
            raise DeadlineError(_LATE) from None
        finally:
            future.cancel()
        return future.result()

    def close(self) -> None:
        self._closed.set()
        self._pool.shutdown()


class Asyncio:
    channels: Any = grpc.aio

    def __init__(self) -> None:
        self.tasks: set[asyncio.Task[None]] = set()  # the loop holds them only weakly
        self._timers: dict[int, tuple[asyncio.TimerHandle, set[asyncio.Future[Any]]]] = {}

    async def result(self, call: Any) -> Any:
        try:
            return await call
        except asyncio.CancelledError:
            if (task := asyncio.current_task()) and task.cancelling():
                raise
            raise ClientError("the client is closed") from None

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    def spawn(self, task: Task) -> None:
        running = asyncio.create_task(task)
        self.tasks.add(running)
        running.add_done_callback(self.tasks.discard)

    def future(self) -> asyncio.Future[Any]:
        return asyncio.get_running_loop().create_future()

    async def wait(self, future: asyncio.Future[Any], seconds: float | None) -> Any:
        if seconds is None:
            return await future
        # A timer costs a fifth of a gathered call, so deadlines in the same tick share one.
        loop = future.get_loop()
        tick = math.ceil((loop.time() + max(seconds, _TICK / 5)) / _TICK)
        if tick not in self._timers:
            fresh: set[asyncio.Future[Any]] = set()
            self._timers[tick] = loop.call_at(tick * _TICK, _expire, fresh), fresh
        timer, waiting = self._timers[tick]
        waiting.add(future)
        try:
            return await future
        finally:
            waiting.remove(future)
            if not waiting:
                timer.cancel()
                del self._timers[tick]


def finish(task: Coroutine[Any, Any, Result]) -> Result:
    """Run a coroutine that never suspends."""
    try:
        task.send(None)
    except StopIteration as stop:
        result: Result = stop.value
        return result
    raise AssertionError("the blocking client has no loop to wait on")


def remaining(deadline: float) -> float | None:
    return None if deadline == float("inf") else deadline - time.monotonic()


def _expire(futures: set[asyncio.Future[Any]]) -> None:
    for future in futures:
        if not future.done():
            future.set_exception(DeadlineError(_LATE))
