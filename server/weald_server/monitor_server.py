"""`weald monitor`: the monitor as a process of its own, for several replicas."""

import os
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from typing import Self

from weald.registry import Registry
from weald_server.adapters import monitor_link
from weald_server.adapters.address import Address
from weald_server.adapters.grpc_guard import guarded_server
from weald_server.adapters.http_server import HttpServer
from weald_server.logs import log
from weald_server.metrics import process
from weald_server.metrics.counts import Counts, Snapshot
from weald_server.monitor.monitor import Clock, Monitor
from weald_server.security.guard import Guard
from weald_server.settings import Settings

_THREADS = 4


class MonitorServer:
    """Replicas report to its gRPC port. Its HTTP port has the dashboard and its metrics."""

    def __init__(
        self, registry: str | os.PathLike[str], settings: Settings, clock: Clock = time.time
    ) -> None:
        self._registry, self.settings, self._clock = Registry(registry), settings, clock
        self._counts = Counts()
        self.guard = Guard(settings, self._counts)
        self.ready = self.draining = False

    def __enter__(self) -> Self:
        self._registry.names()  # a mistyped path is an error
        with ExitStack() as stack:
            self.monitor = Monitor(self._registry, self.settings, self._clock)
            stack.callback(self.monitor.close)
            self.http = HttpServer(self, self._snapshot)
            stack.callback(self.http.stop)
            pool = stack.enter_context(ThreadPoolExecutor(_THREADS, "weald-reports"))
            options = (*monitor_link.OPTIONS, ("grpc.so_reuseport", 0))
            server, self.address = guarded_server(
                self.guard, Address.parse(self.settings.grpc), pool, options
            )
            server.add_generic_rpc_handlers([monitor_link.monitor_service(self.monitor, pool)])
            server.start()
            stack.callback(lambda: server.stop(self.settings.drain_seconds).wait())
            self.ready = True
            log("ready", grpc=str(self.address), http=str(self.http.address))
            self._parts = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self.ready, self.draining = False, True
        self._parts.close()
        log("stopped")

    def _snapshot(self) -> Snapshot:
        return self._counts.snapshot() | process.snapshot() | self.monitor.snapshot()
