"""The state of a server, and the running of one call on it."""

import platform
import time
from collections.abc import Callable
from functools import cache
from importlib.metadata import version
from typing import TypeVar

from llvmlite.binding import get_host_cpu_name

from weald.engine.threads import time_limit, work_limit
from weald.errors import DeadlineError
from weald.registry import Registry
from weald_server.core.call import Call
from weald_server.core.catalog import Catalog
from weald_server.core.lanes import Lane, LaneName
from weald_server.core.reporter import Reporter
from weald_server.core.shadow import Shadows
from weald_server.errors import REFUSALS, InternalError, NotReadyError, OverloadedError, status_of
from weald_server.logs import log_fault
from weald_server.metrics import families
from weald_server.metrics.counts import Counts, Snapshot, merge
from weald_server.monitor.messages import Link
from weald_server.security.guard import Guard
from weald_server.settings import Settings

Request = TypeVar("Request")
Reply = TypeVar("Reply")


class Core:
    def __init__(
        self, registry: Registry, settings: Settings, monitor: Link, clock: Callable[[], float]
    ) -> None:
        self.settings, self.monitor, self.clock = settings, monitor, clock
        self.catalog = Catalog(registry, settings)
        self.reporter = Reporter(self.catalog, monitor, settings)
        self.shadows = Shadows()
        self.counts = Counts()  # those that belong to no one version
        self.guard = Guard(settings, self.counts)
        self.lanes: dict[LaneName, Lane] = {
            "scoring": Lane("scoring", settings.scoring_threads, settings.scoring_queue),
            "analysis": Lane("analysis", settings.analysis_threads, settings.analysis_queue),
            "feedback": Lane("feedback", 1, settings.feedback_queue),
        }
        self.loaded = False
        self.draining = False
        for name in self.lanes:
            self.counts.add(families.OVERLOADED, (name,), 0)

    @property
    def ready(self) -> bool:
        return self.loaded and not self.draining

    def run(
        self,
        rpc: str,
        handler: Callable[[Call, Request], Reply],
        request: Request,
        seconds: float,
    ) -> Reply:
        """Answer and count one call, within `seconds`. Every error raised is one of REFUSALS."""
        call, started = Call(self), time.perf_counter()
        try:
            if not self.loaded:
                raise NotReadyError("the server is loading its models; try again shortly")
            if seconds <= 0:
                raise DeadlineError("the deadline passed while the call waited; allow more time")
            with time_limit(seconds), work_limit(self.settings.max_cpu_seconds):
                reply = handler(call, request)
        except Exception as error:
            self._count(call, rpc, started, status_of(error).code)
            if isinstance(error, REFUSALS):
                raise
            log_fault("fault in a call", error, rpc=rpc, model=call.name)
            raise InternalError("Weald failed on this call; the server's log says where") from None
        self._count(call, rpc, started, None)
        return reply

    def overloaded(self, lane: Lane, rpc: str | None = None) -> OverloadedError:
        """Count a refusal by a full lane, and give its error. `rpc` is for a call not yet run."""
        return self._refuse(rpc, lane.name, f"{lane.queue} {lane.name} calls waiting")

    def crowded(self, rpc: str) -> OverloadedError:
        """As `overloaded`, for one stream too many."""
        return self._refuse(rpc, "streams", f"{self.settings.max_streams} streams open")

    def _refuse(self, rpc: str | None, lane: str, load: str) -> OverloadedError:
        error = OverloadedError(f"the server is busy, with {load}; try again shortly")
        self.counts.add(families.OVERLOADED, (lane,))
        if rpc:
            self.counts.add(families.CALLS, ("", "", rpc))
            self.counts.add(families.ERRORS, ("", "", rpc, status_of(error).code))
        return error

    def snapshot(self) -> Snapshot:
        gauges: Snapshot = {(families.BUILD, _build()): [1], (families.READY, ()): [self.ready]}
        gauges[families.MONITOR_UP, ()] = [self.reporter.reaches_monitor]
        for lane in self.lanes.values():
            gauges[families.QUEUED, (lane.name,)] = [lane.waiting]
        return merge([gauges, self.counts.snapshot(), self.catalog.snapshot()])

    def close(self) -> None:
        self.shadows.close()
        for lane in self.lanes.values():
            lane.close()

    def _count(self, call: Call, rpc: str, started: float, failure: str | None) -> None:
        served = call.served
        counts = served.counts if served else self.counts
        labels = (*served.labels, rpc) if served else (call.name, "", rpc)
        counts.add(families.CALLS, labels)
        counts.observe(families.DURATION, labels, time.perf_counter() - started)
        if failure:
            counts.add(families.ERRORS, (*labels, failure))
        elif call.rows:
            counts.add(families.ROWS, labels, call.rows)


@cache
def _build() -> tuple[str, ...]:
    python, cpu = platform.python_version(), get_host_cpu_name()
    return version("weald"), python, version("numba"), version("grpcio"), cpu
