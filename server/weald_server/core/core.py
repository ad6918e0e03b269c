"""The state of a server, and the running of one call on it."""

import platform
import time
from collections.abc import Callable
from functools import cache
from importlib.metadata import version
from typing import Any, Protocol, TypeVar

from llvmlite.binding import get_host_cpu_name

from weald.engine.encoder import Rows
from weald.engine.threads import time_limit, work_limit
from weald.errors import DeadlineError, LimitError
from weald.forest import Forest
from weald.registry import Registry
from weald_client.rows import count_rows, read_rows
from weald_client.v1 import data_pb2 as data
from weald_server.core.catalog import Catalog
from weald_server.core.lanes import Lane, LaneName
from weald_server.core.reporter import Reporter
from weald_server.core.served import Served
from weald_server.core.shadow import Shadows
from weald_server.errors import REFUSALS, InternalError, NotReadyError, OverloadedError, status_of
from weald_server.logs import log_fault
from weald_server.metrics import families
from weald_server.metrics.counts import Counts, Snapshot, merge
from weald_server.monitor.messages import Link
from weald_server.security.guard import Guard
from weald_server.settings import MIB, Settings

Request = TypeVar("Request")
Reply = TypeVar("Reply")

# Memory that a call may fill on its way to a reply, in multiples of the largest message.
_WORKING_MESSAGES = 4
# What an element costs in a reply that is written out, against 8 bytes packed.
_READABLE_BYTES = 128


class Addressed(Protocol):
    @property
    def model(self) -> str: ...
    @property
    def version(self) -> str: ...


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
        handler: Callable[["Call", Request], Reply],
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

    def overloaded(self, rpc: str, lane: Lane) -> OverloadedError:
        """Count a call that a full lane refuses, and give its error."""
        return self._refuse(rpc, lane.name, f"{lane.queue} {lane.name} calls waiting")

    def crowded(self, rpc: str) -> OverloadedError:
        """As `overloaded`, for one stream too many."""
        return self._refuse(rpc, "streams", f"{self.settings.max_streams} streams open")

    def _refuse(self, rpc: str, lane: str, load: str) -> OverloadedError:
        error = OverloadedError(f"the server is busy, with {load}; try again shortly")
        self.counts.add(families.OVERLOADED, (lane,))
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
            lane.shutdown(wait=False)

    def _count(self, call: "Call", rpc: str, started: float, failure: str | None) -> None:
        served = call.served
        counts = served.counts if served else self.counts
        labels = (*served.labels, rpc) if served else (call.name, "", rpc)
        counts.add(families.CALLS, labels)
        counts.observe(families.DURATION, labels, time.perf_counter() - started)
        if failure:
            counts.add(families.ERRORS, (*labels, failure))
        elif call.rows:
            counts.add(families.ROWS, labels, call.rows)


class Call:
    """What a handler works with. It notes what the call used, for the metrics."""

    __slots__ = ("core", "name", "rows", "served", "shadow", "test")

    def __init__(self, core: Core) -> None:
        self.core = core
        self.name = ""  # only ever a name that the registry holds, since it labels series
        self.rows = 0
        self.served: Served | None = None
        self.shadow: Served | None = None
        self.test = False  # its rows are not the model's traffic

    def serve(self, request: Addressed) -> Served:
        """The version that answers."""
        return self.serve_version(request.model, request.version)

    def serve_version(self, name: str, version: str) -> Served:
        catalog = self.core.catalog
        route = catalog.route(name)
        self.name = name
        self.served = served = catalog.pick(name, route, version)
        if served is route.live:
            self.shadow = route.shadow
        return served

    def read(self, forest: Forest, rows: data.Rows) -> Any:
        """A message's rows, within the limits, as `Forest.encode` takes them."""
        schema = forest.schema
        self.admit(forest, count_rows(rows))
        return read_rows(rows, schema.names, schema.naming != "generated")

    def encode(self, forest: Forest, rows: data.Rows) -> Rows:
        """A message's rows, checked against the schema."""
        return forest.encode(self.read(forest, rows))

    def admit(self, forest: Forest, rows: int) -> None:
        """Count rows, unless they are too many."""
        most = self.core.settings.max_rows
        if rows > most:
            raise LimitError(f"the call has {rows:,} rows; send at most {most:,} at a time")
        self.limit_memory(rows, 8 * (len(forest.schema.features) + forest.model.trees.outputs))
        self.rows += rows

    def limit_reply(self, rows: int, row_elements: int, readable: bool = False) -> None:
        """Refuse, before any work, a reply of `row_elements` numbers a row that would not fit."""
        most = self.core.settings.max_message_mib
        _limit("reply", rows, row_elements * (_READABLE_BYTES if readable else 8), most)

    def limit_memory(self, rows: int, row_bytes: int) -> None:
        """Refuse, before any work, a call that would fill too much memory along the way."""
        _limit("work", rows, row_bytes, _WORKING_MESSAGES * self.core.settings.max_message_mib)


def _limit(what: str, rows: int, row_bytes: int, most_mib: int) -> None:
    if rows * row_bytes > most_mib * MIB:
        raise LimitError(
            f"the {what} would take over {most_mib:,} MiB; "
            f"send at most {most_mib * MIB // row_bytes:,} rows at a time"
        )


@cache
def _build() -> tuple[str, ...]:
    python, cpu = platform.python_version(), get_host_cpu_name()
    return version("weald"), python, version("numba"), version("grpcio"), cpu
