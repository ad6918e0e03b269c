import shutil
from contextlib import contextmanager

import pytest

from tests.monitor import ward
from tests.serving import ANY_PORT, Running
from weald_client import Client
from weald_server.server import Server
from weald_server.settings import Settings


@pytest.fixture(scope="session")
def published(tmp_path_factory):
    registry = tmp_path_factory.mktemp("ward")
    ward.publish(registry)
    return registry


@pytest.fixture
def registry(published, tmp_path):
    return shutil.copytree(published, tmp_path / "registry")


@pytest.fixture
def clock():
    return ward.Clock()


@pytest.fixture
def start(registry, clock, tmp_path):
    """Starts a server that reads the registry and reports only when it is told to."""

    @contextmanager
    def running(**settings):
        quiet = {"poll_seconds": 3600, "report_seconds": 3600, "state": str(tmp_path / "state")}
        chosen = Settings(ANY_PORT, ANY_PORT, **quiet | settings)
        with (
            Server(registry, chosen, clock) as server,
            Client(str(server.grpc.address), retries=0) as client,
        ):
            yield Running(server, client)

    return running
