"""A whole server: the core, its two ports, and its life from start to drain."""

import os
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Self

from weald.registry import Registry
from weald_server.adapters.grpc_server import GrpcServer
from weald_server.adapters.http_server import HttpServer
from weald_server.core.core import Core
from weald_server.logs import log, log_fault
from weald_server.metrics.counts import Snapshot
from weald_server.monitor.monitor import Clock, Monitor
from weald_server.settings import Settings


class Server:
    """Entering it returns once every model is warm. Leaving it drains the calls in flight."""

    def __init__(
        self, registry: str | os.PathLike[str], settings: Settings, clock: Clock = time.time
    ) -> None:
        self._registry, self._settings, self._clock = Registry(registry), settings, clock
        self._stopping = threading.Event()

    def __enter__(self) -> Self:
        self._registry.names()  # a mistyped path is an error, not an empty server
        with ExitStack() as stack:
            self.monitor = Monitor(self._registry, self._settings, self._clock)
            stack.callback(self.monitor.close)
            self.core = Core(self._registry, self._settings, self.monitor, self._clock)
            self.monitor.watchers.in_memory = self.core.catalog.forest_in_use
            stack.callback(self.core.close)
            stack.callback(self.core.reporter.flush, last=True)
            self.http = HttpServer(self.core, self._snapshot)
            stack.callback(self.http.stop)
            self.grpc = GrpcServer(self.core)
            stack.callback(self.grpc.stop, self._settings.drain_seconds)
            addresses = {"grpc": str(self.grpc.address), "http": str(self.http.address)}
            log("listening", **addresses)

            self.core.catalog.poll()
            self.core.loaded = True
            self.core.reporter.flush()
            self.grpc.set_serving(True)
            log("ready", models=len(self.core.catalog.routes), **addresses)
            threading.Thread(target=self._follow, name="weald-registry", daemon=True).start()
            threading.Thread(target=self._report, name="weald-reporter", daemon=True).start()
            self._parts = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        log("draining")
        self._stopping.set()
        self.core.draining = True
        self.grpc.set_serving(False)
        time.sleep(self._settings.drain_delay_seconds)
        self._parts.close()
        log("stopped")

    def flush(self) -> None:
        """Bring the monitor's windows up to date now, as happens anyway every second."""
        self.core.reporter.flush()
        self.monitor.tick()

    def _snapshot(self) -> Snapshot:
        return self.core.snapshot() | self.monitor.snapshot()

    def _report(self) -> None:
        while not self._stopping.wait(self._settings.report_seconds):
            self.core.reporter.flush()

    def _follow(self) -> None:
        while not self._stopping.wait(self._settings.poll_seconds):
            try:
                self.core.catalog.poll()
            except Exception as error:  # one bad poll must not be the last
                log_fault("fault in reading the registry", error)


@contextmanager
def stop_signal() -> Iterator[threading.Event]:
    """An event that SIGTERM or Ctrl-C sets. A second signal ends the process at once."""
    stop, numbers = threading.Event(), (signal.SIGTERM, signal.SIGINT)

    def on_signal(*_: object) -> None:
        for number in numbers:
            signal.signal(number, signal.SIG_DFL)
        stop.set()

    before = [signal.signal(number, on_signal) for number in numbers]
    try:
        yield stop
    finally:
        for number, handler in zip(numbers, before, strict=True):
            signal.signal(number, handler)
