"""`--workers N`: processes that share both ports, and the one that replaces them and monitors."""

import logging
import os
import socket
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import replace
from typing import Self

import grpc
import msgspec

from weald.engine.threads import thread_count
from weald.errors import WealdError
from weald.registry import Registry
from weald_server.adapters import monitor_link
from weald_server.adapters.address import Address
from weald_server.logs import log
from weald_server.metrics import families, process
from weald_server.metrics.counts import Counts
from weald_server.metrics.siblings import Series, Siblings, to_series, to_snapshot
from weald_server.monitor.monitor import Monitor
from weald_server.security.guard import Guard
from weald_server.server import Worker
from weald_server.settings import Settings

_POLL_SECONDS = 0.05
# A worker that dies before it is ready is replaced after a pause, which doubles up to this.
_LONGEST_PAUSE = 30.0


class Supervisor:
    """Entering it returns once every worker is warm, or `stop` is set. Leaving it drains them."""

    def __init__(
        self, registry: str | os.PathLike[str], settings: Settings, stop: threading.Event
    ) -> None:
        self._registry, self._settings, self._stop = Registry(registry), settings, stop
        self._monitor: Monitor | None = None
        self._siblings, self._counts = Siblings(), Counts()
        self._workers: dict[int, subprocess.Popen[bytes]] = {}
        self._ready: set[int] = set()
        self._silences: dict[int, float] = {}
        self._lock = threading.Lock()
        self._counts.add(families.WORKER_DEATHS, (), 0)

    def __enter__(self) -> Self:
        models, guard = self._registry.names(), Guard(self._settings, Counts())
        with ExitStack() as stack:
            addresses = {}
            for port in ("grpc", "http"):
                wanted = Address.parse(getattr(self._settings, port))
                guard.permit_listening(wanted.host, f"--{port}")
                held = stack.enter_context(_reserved(wanted, f"--{port}"))
                addresses[port] = str(Address(wanted.host, held.getsockname()[1]))
            self._settings = replace(self._settings, **addresses)  # type: ignore[arg-type]
            self._listen(stack)
            stack.callback(self._drain)
            log("listening", **addresses)
            # The first answers probes while it loads, and compiles the kernels for the others.
            self._start_and_wait(1, first=True)
            self._start_and_wait(self._settings.workers - 1, first=False)
            if not self._stop.is_set():
                log("ready", models=len(models), workers=list(self._workers), **addresses)
            self._parts = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        log("draining")
        self._parts.close()
        log("stopped")

    def run(self) -> None:
        """Replace the workers that die or hang, until `stop` is set."""
        pause = 0.0
        while not self._stop.wait(_POLL_SECONDS):
            self._kill_the_silent()
            for pid in self._dead():
                pause = 0.0 if pid in self._ready else min(2 * pause + 0.5, _LONGEST_PAUSE)
                with self._lock:
                    status = self._end(self._workers.pop(pid))
                    self._ready.discard(pid)
                    self._silences.pop(pid, None)
                    self._siblings.forget(pid)
                self._counts.add(families.WORKER_DEATHS, ())
                log("a worker died", logging.ERROR, worker=pid, status=status)
                if not self._stop.wait(pause):
                    self._start(first=False)

    def share(self, worker: int, series: Series, scraped: bool) -> Series:
        """Take a worker's metrics and, if it is being scraped, give it the whole server's."""
        with self._lock:
            if worker in self._workers:
                self._siblings.update(worker, to_snapshot(series))
                if any(f.name == families.READY.name and values[0] for f, _, values in series):
                    self._ready.add(worker)
            if not scraped:
                return []
            own = self._counts.snapshot() | process.snapshot()
            own[families.WORKERS, ()] = [len(self._ready)]
            self._siblings.update(os.getpid(), to_snapshot(to_series(own)))
        watched = self._monitor.snapshot() if self._monitor else {}
        return to_series(self._siblings.snapshot() | watched)

    def _listen(self, stack: ExitStack) -> None:
        """On a socket in a directory that only this user can enter, so it needs no guard."""
        self._target = f"unix:{stack.enter_context(tempfile.TemporaryDirectory())}/weald"
        if not self._settings.monitor:
            self._monitor = Monitor(self._registry, self._settings)
            stack.callback(self._monitor.close)
        reports, shares = (stack.enter_context(ThreadPoolExecutor(n)) for n in (4, 1))
        services = [monitor_link.service(shares, self.share)]
        if self._monitor:
            services.append(monitor_link.monitor_service(self._monitor, reports))
        server = grpc.server(reports, services, options=monitor_link.OPTIONS)
        server.add_insecure_port(self._target)
        server.start()
        stack.callback(lambda: server.stop(1).wait())

    def _start(self, first: bool) -> None:
        threads = str(max(1, thread_count() // self._settings.workers))
        worker = subprocess.Popen(
            [sys.executable, "-P", "-m", "weald_server.worker"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env={"WEALD_THREADS": threads, **os.environ},
            process_group=0,  # Ctrl-C reaches the supervisor alone, which passes it on once
        )
        with self._lock:
            self._workers[worker.pid] = worker
        orders = str(self._registry.root), self._settings, Worker(self._target, first)
        assert worker.stdin
        assert worker.stdout
        os.set_blocking(worker.stdout.fileno(), False)
        with suppress(BrokenPipeError):  # it has died already, which will be seen
            os.write(worker.stdin.fileno(), msgspec.json.encode(orders) + b"\n")

    def _start_and_wait(self, count: int, first: bool) -> None:
        for _ in range(0 if self._stop.is_set() else count):
            self._start(first)
        while len(self._ready) < len(self._workers) and not self._stop.wait(_POLL_SECONDS):
            if self._dead():
                raise WealdError("a worker could not start; the log above says why")

    def _kill_the_silent(self) -> None:
        """Silence is counted in polls, so a pause of this process is held against no worker."""
        for pid, worker in self._workers.items():
            assert worker.stdout
            if worker.stdout.read():
                self._silences[pid] = 0.0
            elif pid in self._silences:
                self._silences[pid] += _POLL_SECONDS
                if self._silences[pid] > self._settings.hung_seconds:
                    log("a worker hangs", logging.ERROR, worker=pid)
                    del self._silences[pid]
                    worker.kill()

    def _dead(self) -> list[int]:
        return [pid for pid, worker in self._workers.items() if worker.poll() is not None]

    def _drain(self) -> None:
        for pid, worker in self._workers.items():
            worker.terminate() if pid in self._ready else worker.kill()
        seconds = self._settings.drain_delay_seconds + self._settings.drain_seconds
        deadline = time.monotonic() + seconds + 3
        for worker in self._workers.values():
            self._end(worker, deadline - time.monotonic())

    def _end(self, worker: subprocess.Popen[bytes], seconds: float = 0.0) -> int:
        with worker:
            try:
                worker.wait(seconds)
            except subprocess.TimeoutExpired:
                worker.kill()
        return worker.returncode


def _reserved(wanted: Address, flag: str) -> socket.socket:
    """A socket that keeps the port for the workers, and takes no connections itself."""
    # Without sharing at first, or this server would join another's workers unnoticed.
    with wanted.listen(flag) as alone:
        family, address = alone.family, alone.getsockname()
    held = socket.socket(family)
    for option in (socket.SO_REUSEADDR, socket.SO_REUSEPORT):
        held.setsockopt(socket.SOL_SOCKET, option, 1)
    held.bind(address)
    return held
