import base64
import ssl
import time
import urllib.error
import urllib.request

import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

import weald
import weald_client as wc
from tests.forests import awkward_rows, random_model
from tests.serving import ANY_PORT, certificates, serving
from weald.errors import InputError
from weald_client.v1 import service_pb2
from weald_server.metrics.counts import Counts
from weald_server.security.guard import Guard
from weald_server.security.scopes import route_need, rpc_need
from weald_server.server import Server
from weald_server.settings import Settings

FOREST = weald.Forest(random_model(0, [9, 20, 5]))
X = awkward_rows(FOREST.model, 4)
SERVICE = service_pb2.DESCRIPTOR.services_by_name["ForestService"]
SCOPES = {"screen": "view", "app": "predict", "root": "admin"}


def token(name):
    return f"{name}-0123456789abcdef"


def token_file(scopes):
    return "".join(f'[{n}]\ntoken = "{token(n)}"\nscopes = ["{s}"]\n' for n, s in scopes.items())


def basic(name, secret):
    return "Basic " + base64.b64encode(f"{name}:{secret}".encode()).decode()


def http_status(running, path, context=None, data=None, **headers):
    url = f"http{'s' * bool(context)}://{running.server.http.address}{path}"
    try:
        with urllib.request.urlopen(urllib.request.Request(url, data, headers), context=context):
            return 200
    except urllib.error.HTTPError as error:
        refusal = error
    with refusal:
        assert ("www-authenticate" in refusal.headers) == (refusal.code == 401)
        return refusal.code


def grpc_status(running, method, name=None):
    metadata = [("authorization", f"Bearer {token(name)}")] if name else []
    with grpc.insecure_channel(running.address) as channel:
        call = channel.stream_stream(method)(iter([b""]), 10, metadata)
        try:
            list(call)
        except grpc.RpcError as error:
            return error.code().name
        return "OK"


@pytest.fixture(scope="module")
def registry(tmp_path_factory):
    path = tmp_path_factory.mktemp("registry")
    weald.publish(path, "m", FOREST)
    return path


@pytest.fixture(scope="module")
def running(registry, tmp_path_factory):
    path = tmp_path_factory.mktemp("secrets") / "tokens.toml"
    path.write_text(token_file(SCOPES), encoding="utf-8-sig", newline="\r\n")
    with serving(registry, tokens=str(path)) as running:
        yield running


def test_every_rpc_needs_a_token_and_health_needs_none(running):
    methods = [f"/{SERVICE.full_name}/{method.name}" for method in SERVICE.methods]
    reflection = "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo"
    for method in [*methods, reflection, "/added.Later/Method"]:
        assert grpc_status(running, method) == "UNAUTHENTICATED"
        assert grpc_status(running, method, "stranger") == "UNAUTHENTICATED"
    assert "admin" not in map(rpc_need, [*methods, reflection, reflection.replace("alpha", "")])
    assert grpc_status(running, "/added.Later/Method", "app") == "PERMISSION_DENIED"
    assert grpc_status(running, "/added.Later/Method", "root") == "UNIMPLEMENTED"
    with grpc.insecure_channel(running.address) as channel:
        assert (
            health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest()).status == 1
        )


def test_a_wall_screen_can_only_view(running, caplog):
    screen = basic("screen", token("screen"))
    assert [http_status(running, path) for path in ("/healthz", "/readyz")] == [200, 200]
    assert [http_status(running, path) for path in ("/", "/metrics", "/later")] == [401] * 3
    assert http_status(running, "/metrics", authorization=screen) == 200
    assert http_status(running, "/metrics", authorization=f"bearer {token('screen')}") == 200
    assert http_status(running, "/later", authorization=screen) == 403
    assert http_status(running, "/v2/models/m/infer", data=b"{}", authorization=screen) == 403
    for wrong in (basic("app", token("screen")), "Basic !", "Basic /w==", "Bearer", token("root")):
        assert http_status(running, "/metrics", authorization=wrong) == 401
    for rpc in ("Neighbors", "Feedback", "Predict"):
        assert grpc_status(running, f"/{SERVICE.full_name}/{rpc}", "screen") == "PERMISSION_DENIED"
    with wc.Client(running.address, token=token("screen")) as client:
        assert list(client.models()) == ["m"]
    assert token("screen") not in str([record.__dict__ for record in caplog.records])


def test_the_client_sends_its_token_and_types_its_errors(running):
    with pytest.raises(wc.UnauthenticatedError, match="needs a token"):
        running.client.predict("m", X)
    with wc.Client(running.address, token=token("app") + "\n") as client:
        assert client.predict("m", X).version == 1
        with pytest.raises(wc.ForbiddenError, match="'app' lacks the scope 'neighbors'"):
            client.neighbors("m", X)


@pytest.mark.parametrize("path", ["/healthz/x", "/healthz\n", "//healthz", "/v2/health/live/.."])
def test_only_the_exact_probes_are_open(path):
    assert route_need("GET", path) != "open"


def test_a_token_is_revoked_without_a_restart(registry, tmp_path):
    (path := tmp_path / "tokens.toml").write_text(token_file(SCOPES))
    with serving(registry, tokens=str(path), poll_seconds=0.01) as running:
        for content, expected in [
            ("[half", [200, 200]),
            (token_file({"root": "view"}), [401, 200]),
        ]:
            path.write_text(content)
            time.sleep(0.02)
            assert expected == [
                http_status(running, "/metrics", authorization=f"Bearer {token(name)}")
                for name in ("screen", "root")
            ]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("app secret-0123456789abcdef", "not TOML.*line 1"),
        ('[a]\ntoken = "secret"\nscopes = []', "16 or more"),
        ('[a]\ntoken = "secret-0123456789abcdef"', "needs a token and its scopes"),
        ('[a]\ntoken = "secret-0123456789abcdef"\nscopes = ["veiw"]', "some of view, predict"),
        (token_file({"secret": "view"}).replace("[secret]", "[a]") * 2, "not TOML"),
        ((token_file({"a": "view", "b": "view"})).replace('"b-', '"a-'), "the same token"),
    ],
)
def test_a_bad_token_file_is_refused_without_quoting_it(tmp_path, content, words):
    (path := tmp_path / "tokens.toml").write_text(content)
    with pytest.raises(InputError, match=words) as caught:
        Guard(Settings(tokens=str(path)), Counts())
    assert "secret" not in str(caught.value).replace(str(path), "")


def test_mutual_tls_on_both_ports(registry, tmp_path):
    files = certificates(tmp_path)
    (other := tmp_path / "other").mkdir()
    stranger = certificates(other)
    cert, key = files.server
    with serving(registry, tls_cert=cert, tls_key=key, tls_client_ca=files.ca) as running:
        with wc.Client(running.address, tls=wc.Tls(files.ca, *files.client)) as client:
            assert client.predict("m", X).version == 1
        for tls in (None, wc.Tls(files.ca), wc.Tls(files.ca, *stranger.client)):
            with (
                wc.Client(running.address, tls=tls, retries=0) as client,
                pytest.raises(wc.UnavailableError),
            ):
                client.predict("m", X)

        context = ssl.create_default_context(cafile=files.ca)
        assert http_status(running, "/readyz", context) == 200
        assert http_status(running, "/metrics", context) == 401
        context.load_cert_chain(*files.client)
        assert http_status(running, "/metrics", context) == 200
        context.load_cert_chain(*stranger.client)
        for refused in (context, None):
            with pytest.raises(OSError):  # noqa: PT011
                http_status(running, "/metrics", refused)


def test_a_certificate_is_renewed_without_a_restart(registry, tmp_path):
    cert, key = certificates(tmp_path).server
    with serving(registry, tls_cert=cert, tls_key=key, poll_seconds=0.01) as running:
        renewed = certificates(tmp_path)
        time.sleep(0.02)
        with wc.Client(running.address, tls=wc.Tls(renewed.ca)) as client:
            assert client.predict("m", X).version == 1
        assert (
            http_status(running, "/metrics", ssl.create_default_context(cafile=renewed.ca)) == 200
        )


def test_bad_tls_settings(tmp_path):
    files = certificates(tmp_path)
    for settings, words in [
        (Settings(tls_client_ca=files.ca), "both --tls-cert and --tls-key"),
        (Settings(tls_cert=files.server[0], tls_key=files.client[1]), "a certificate and its key"),
        (Settings(tls_cert=files.server[0], tls_key=str(tmp_path / "none")), "No such file"),
    ]:
        with pytest.raises(InputError, match=words):
            Guard(settings, Counts())


@pytest.mark.parametrize("flag", ["grpc", "http"])
@pytest.mark.parametrize("address", ["0.0.0.0:0", "[::]:0"])
def test_listening_beyond_loopback_is_refused(registry, monkeypatch, flag, address):
    # Should the refusal ever break, this port's listener fails the test rather than listens.
    listener = {"grpc": "grpc.server", "http": "socket.socket.bind"}[flag]
    monkeypatch.setattr(listener, lambda *_, **__: pytest.fail("it tried to listen"))
    settings = Settings(**{"grpc": ANY_PORT, "http": ANY_PORT, flag: address})
    with pytest.raises(InputError, match=f"--{flag} on .* --allow-anonymous"):
        Server(registry, settings).__enter__()


def test_what_permits_listening_beyond_loopback(tmp_path):
    files = certificates(tmp_path)
    (tokens := tmp_path / "tokens.toml").write_text(token_file(SCOPES))
    tls = dict(zip(("tls_cert", "tls_key"), files.server, strict=True))
    for chosen in (
        {"tokens": str(tokens)},
        {"allow_anonymous": True},
        tls | {"tls_client_ca": files.ca},
    ):
        Guard(Settings(**chosen), Counts()).permit_listening("0.0.0.0", "--grpc")
    with pytest.raises(InputError, match="would let in anyone"):  # TLS alone lets anyone in
        Guard(Settings(**tls), Counts()).permit_listening("0.0.0.0", "--grpc")


def test_pages_from_other_sites_are_refused(registry):
    with serving(registry) as running:
        assert http_status(running, "/metrics", host="localhost:8501") == 200
        assert http_status(running, "/metrics", host="[::1]:8501") == 200
        assert http_status(running, "/metrics", host="site.example") == 403
        assert http_status(running, "/readyz", host="site.example") == 200
        assert http_status(running, "/v2", data=b"{}", origin="http://site.example") == 403
