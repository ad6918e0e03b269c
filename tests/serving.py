"""A real server on free loopback ports, in this process or in one of its own."""

import json
import subprocess
import sys
import urllib.request
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

import trustme
from prometheus_client.parser import text_string_to_metric_families

from weald_client import Client
from weald_server.server import Server
from weald_server.settings import Settings

WEALD = str(Path(sys.executable).with_name("weald"))
ANY_PORT = "127.0.0.1:0"


@dataclass
class Running:
    server: Server
    client: Client

    @property
    def address(self):
        return str(self.server.grpc.address)

    def poll(self):
        """Catch up with the registry now, so that no test has to wait."""
        self.server.core.catalog.poll()

    def get(self, path):
        with urllib.request.urlopen(f"http://{self.server.http.address}{path}") as reply:
            return reply.read().decode()

    def metric(self, name, **labels):
        """The sum of the scraped series that have these labels."""
        return sum(
            sample.value
            for family in text_string_to_metric_families(self.get("/metrics"))
            for sample in family.samples
            if sample.name == name and labels.items() <= sample.labels.items()
        )


def certificates(folder):
    """A new authority's `ca`, and [certificate, key] for a `server` and a `client`."""
    authority = trustme.CA()
    files = SimpleNamespace(ca=str(folder / "ca.pem"))
    authority.cert_pem.write_to_path(files.ca)
    for who in ("server", "client"):
        issued, pair = authority.issue_cert("127.0.0.1"), [folder / who, folder / f"{who}.key"]
        issued.cert_chain_pems[0].write_to_path(pair[0])
        issued.private_key_pem.write_to_path(pair[1])
        setattr(files, who, list(map(str, pair)))
    return files


@contextmanager
def serving(registry, **settings):
    chosen = Settings(ANY_PORT, ANY_PORT, **{"poll_seconds": 3600, **settings})
    with Server(registry, chosen) as server, Client(str(server.grpc.address)) as client:
        yield Running(server, client)


@contextmanager
def serving_process(registry, *flags):
    """`weald serve`, and the fields of its "ready" log line."""
    command = [WEALD, "serve", str(registry), "--grpc", ANY_PORT, "--http", ANY_PORT, *flags]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            entries = map(json.loads, process.stderr)
            yield process, next(entry for entry in entries if entry["event"] == "ready")
        finally:
            process.kill()
