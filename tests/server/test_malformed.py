import grpc
import pytest

from tests import malformed
from tests.serving import serving


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    registry = tmp_path_factory.mktemp("registry")
    malformed.publish_models(registry)
    with serving(registry, max_cpu_seconds=0.05) as running:
        yield running


@pytest.mark.parametrize("path", malformed.REQUESTS, ids=lambda path: path.rpartition("/")[2])
def test_every_rpc_answers_or_refuses_clearly(running, path):
    with grpc.insecure_channel(running.address) as channel:
        statuses = malformed.send_over_grpc(channel, path, 150)
    assert statuses["OK"], "no request was right enough to reach the work"


def test_http_answers_or_refuses_clearly(running):
    assert malformed.send_over_http(str(running.server.http.address), 400).keys() >= {200, 400}
