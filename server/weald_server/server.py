"""A whole server: the core, its two ports, and its life from start to drain."""

import logging
import os
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import NamedTuple, Self

from weald.registry import Registry
from weald_server.adapters import http_inference
from weald_server.adapters.grpc_server import GrpcServer
from weald_server.adapters.http_server import HttpServer
from weald_server.adapters.monitor_link import RemoteMonitor
from weald_server.core.core import Core
from weald_server.core.lanes import STALLED_SECONDS, yield_to_scoring
from weald_server.errors import MonitorDownError
from weald_server.logs import log
from weald_server.metrics import process
from weald_server.metrics.counts import Snapshot
from weald_server.metrics.siblings import Series, to_series, to_snapshot
from weald_server.monitor.monitor import Clock, Monitor
from weald_server.settings import Settings
from weald_server.timing import repeat


class Worker(NamedTuple):
    """What a server must know to be one of several workers."""

    supervisor: str  # a gRPC target
    first: bool


class Server:
    """Entering it returns once every model is warm. Leaving it drains the calls in flight."""

    def __init__(
        self,
        registry: str | os.PathLike[str],
        settings: Settings,
        clock: Clock = time.time,
        worker: Worker | None = None,
    ) -> None:
        self._registry, self._settings, self._clock = Registry(registry), settings, clock
        self._worker = worker
        self._supervisor = RemoteMonitor(worker.supervisor) if worker else None
        self._embedded: Monitor | None = None
        self._stopping, self._sharing = threading.Event(), threading.Lock()

    def __enter__(self) -> Self:
        self._registry.names()  # a mistyped path is an error, not an empty server
        settings, worker = self._settings, self._worker
        with ExitStack() as stack:
            self.monitor = monitor = self._link()
            stack.callback(monitor.close)
            self.core = core = Core(self._registry, settings, monitor, self._clock)
            if self._embedded:
                self._embedded.watchers.in_memory = core.catalog.forest_in_use
            stack.callback(core.close)
            stack.callback(core.reporter.flush, last=True)
            if worker and not worker.first:  # it would take connections from those that are warm
                self._load()
            self.http = HttpServer(core, self._snapshot, http_inference.routes(core), bool(worker))
            stack.callback(self.http.stop)
            self.grpc = GrpcServer(core, bool(worker))
            stack.callback(self.grpc.stop, settings.drain_seconds)
            addresses = {"grpc": str(self.grpc.address), "http": str(self.http.address)}
            self._log("listening", **addresses)

            self._load()
            self.grpc.set_serving(True)
            self._log("ready", models=len(core.catalog.routes), **addresses)
            self._repeat("reading the registry", core.catalog.poll, settings.poll_seconds)
            self._repeat("reporting", core.reporter.flush, settings.report_seconds)
            # The threads that it starts take its priority.
            self._repeat("relieving stalled threads", self._relieve, STALLED_SECONDS, nice=False)
            if worker:
                self._share()
                self._repeat("sharing metrics", self._share, settings.report_seconds)
            self._parts = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._log("draining")
        self._stopping.set()
        self.core.draining = True
        self.grpc.set_serving(False)
        time.sleep(self._settings.drain_delay_seconds)
        self._parts.close()
        self._log("stopped")

    def flush(self) -> None:
        """Report, and bring a built-in monitor up to date, without waiting for the next second."""
        self.core.reporter.flush()
        if self._embedded:
            self._embedded.tick()

    def _link(self) -> Monitor | RemoteMonitor:
        if self._settings.monitor:
            return RemoteMonitor.of(self._settings)
        if self._supervisor:
            return self._supervisor
        self._embedded = Monitor(self._registry, self._settings, self._clock)
        return self._embedded

    def _load(self) -> None:
        self.core.catalog.poll()
        if not self.core.catalog.routes:
            log("no models yet; a registry has a directory for each", logging.WARNING)
        if not self._settings.monitor:  # one on another machine must not delay the start
            self.core.reporter.flush()
        self.core.loaded = True

    def _relieve(self) -> None:
        for lane in self.core.lanes.values():
            lane.relieve()

    def _snapshot(self) -> Snapshot:
        if self._supervisor:
            return self._share(scraped=True)
        watched = self._embedded.snapshot() if self._embedded else {}
        return self.core.snapshot() | process.snapshot() | watched

    def _share(self, scraped: bool = False) -> Snapshot:
        assert self._supervisor
        with self._sharing, suppress(MonitorDownError):  # in order, or a total would seem to fall
            own = to_series(self.core.snapshot() | process.snapshot())
            return to_snapshot(self._supervisor.call("share", Series, os.getpid(), own, scraped))
        return {}

    def _log(self, event: str, **fields: object) -> None:
        if self._worker:
            log(f"worker {event}", worker=os.getpid())
        else:
            log(event, **fields)

    def _repeat(
        self, what: str, work: Callable[[], object], seconds: float, nice: bool = True
    ) -> None:
        def run() -> None:
            if nice:
                yield_to_scoring()
            repeat(what, work, seconds, self._stopping)

        threading.Thread(target=run, name=f"weald {what}", daemon=True).start()
