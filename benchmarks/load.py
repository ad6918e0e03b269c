"""Servers on one core, and h2load on another, for the serving benchmark and the soak."""

import json
import os
import re
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import grpc

CORES = sorted(os.sched_getaffinity(0))
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "WEALD_THREADS"), "1")


@dataclass(frozen=True)
class Server:
    pid: int
    grpc: str
    http: str
    log: Path

    def cpu_seconds(self) -> float:
        return time.clock_gettime(~self.pid << 3 | 2)  # Linux's id for a process's CPU clock

    def mib(self) -> float:
        status = Path(f"/proc/{self.pid}/status").read_text()
        return int(re.search(r"VmRSS:\s*(\d+)", status)[1]) / 1024

    def logged(self, event: str) -> list[dict]:
        entries = map(json.loads, self.log.read_text().splitlines())
        return [entry for entry in entries if entry["event"] == event]


def free_address() -> str:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return f"127.0.0.1:{listener.getsockname()[1]}"


@contextmanager
def started(command: list, grpc_at: str, http_at: str = "", ready: str = "") -> Iterator[Server]:
    """A server on the last core, once its gRPC port connects and the path `ready` answers."""
    os.sched_setaffinity(0, CORES[:1])
    with (
        tempfile.NamedTemporaryFile() as log,
        subprocess.Popen(
            ["taskset", "--cpu-list", str(CORES[-1]), *command],
            env=os.environ | ONE_THREAD,
            stdout=log,
            stderr=log,
            cwd=Path(log.name).parent,
        ) as process,
    ):
        try:
            while not _answers(grpc_at, ready and f"http://{http_at}{ready}"):
                if process.poll() is not None:
                    raise RuntimeError(f"{command[0]} ended: {Path(log.name).read_text()[-2000:]}")
                time.sleep(0.2)
            yield Server(process.pid, grpc_at, http_at, Path(log.name))
        finally:
            process.terminate()
            os.sched_setaffinity(0, CORES)


def weald_serve(registry: Path, *flags: str):
    grpc_at, http_at = free_address(), free_address()
    command = [Path(sys.executable).with_name("weald"), "serve", registry, *flags]
    command += ["--grpc", grpc_at, "--http", http_at, "--state", f"{registry}-state"]
    return started(command, grpc_at, http_at, "/readyz")


def _answers(grpc_at: str, url: str) -> bool:
    try:
        socket.create_connection(grpc_at.split(":")).close()
        if url:
            urllib.request.urlopen(url).close()
    except OSError:
        return False
    return True


@dataclass(frozen=True)
class Request:
    """One request, sent again and again. With `repeats`, it is a stream of that many messages."""

    server: Server
    path: str
    body: bytes
    in_flight: int
    repeats: int = 1
    http_headers: dict[str, str] | None = None  # None for gRPC

    def reply(self) -> bytes:
        if self.http_headers is None:
            with grpc.insecure_channel(self.server.grpc) as channel:
                return next(channel.stream_stream(self.path)(iter([self.body])))
        url = f"http://{self.server.http}{self.path}"
        with urllib.request.urlopen(
            urllib.request.Request(url, self.body, self.http_headers)
        ) as reply:
            return reply.read()

    def send(self, calls: int, *options: str) -> tuple[int, float]:
        """About that many calls. Returns how many were made, and in how many seconds."""
        requests, size = max(calls // self.repeats, self.in_flight), len(self.reply())
        if self.http_headers is None:
            body, size = (b"\0" + len(self.body).to_bytes(4) + self.body) * self.repeats, size + 5
            headers, address = (
                {"content-type": "application/grpc", "te": "trailers"},
                self.server.grpc,
            )
            options = options or ("-m", str(self.in_flight))
        else:
            body, headers, address = self.body, self.http_headers, self.server.http
            options = ("--h1", "-c", str(self.in_flight))
        with tempfile.NamedTemporaryFile(buffering=0) as file:
            file.write(body)
            command = ["h2load", "-n", str(requests), "-d", file.name, *options]
            command += [f"--header={name}: {value}" for name, value in headers.items()]
            output = subprocess.check_output([*command, f"http://{address}{self.path}"], text=True)
        # h2load does not read gRPC's status, but a failed call brings no reply.
        calls = requests * self.repeats
        if int(re.search(r"\((\d+)\) data", output)[1]) < calls * size:
            raise RuntimeError(f"some calls to {self.path} failed:\n{output}")
        return calls, requests / float(re.search(r"([\d.]+) req/s", output)[1])
