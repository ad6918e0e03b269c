import json
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
import numpy as np
import pytest
from google.protobuf import json_format
from grpc_health.v1 import health_pb2, health_pb2_grpc
from hypothesis import given, settings
from hypothesis import strategies as st

import weald
import weald_client as wc
from tests.forests import awkward_rows, random_model
from tests.serving import serving, serving_process
from weald_client.calls import prediction
from weald_client.v1.prediction_pb2 import PredictRequest, PredictResponse

FOREST = weald.Forest(random_model(0, [9, 20, 5]))
X = awkward_rows(FOREST.model, 40)
RECORD = dict.fromkeys(FOREST.schema.names, 0.5)


@pytest.fixture(scope="module")
def registry(tmp_path_factory):
    path = tmp_path_factory.mktemp("registry")
    weald.publish(path, "m", FOREST)
    return path


@pytest.fixture(scope="module")
def running(registry):
    with serving(registry, max_rows=10_000) as running:
        yield running


@pytest.fixture(scope="module")
def raw_predict(running):
    with grpc.insecure_channel(running.address) as channel:
        yield channel.unary_unary("/weald.v1.ForestService/Predict")


def health(address):
    with grpc.insecure_channel(address) as channel:
        check = health_pb2_grpc.HealthStub(channel).Check
        return check(health_pb2.HealthCheckRequest(), timeout=10).status == 1


def test_answers_are_the_librarys_and_are_counted(running):
    client, before = running.client, running.metric("weald_rows_total", rpc="Predict", version="1")
    np.testing.assert_array_equal(client.predict("m", X).values, FOREST.predict(X))
    similarity = client.similarity("m", X, X[:3]).values
    np.testing.assert_array_equal(similarity, FOREST.similarity(X, X[:3]))
    assert client.importance("m", "cover").values == FOREST.importance("cover")
    assert running.metric("weald_rows_total", rpc="Predict", version="1") == before + len(X)
    assert running.metric("weald_call_duration_seconds_bucket", le="+Inf", rpc="Similarity") >= 1
    assert running.get("/readyz") == "ready\n"


def test_typed_rows_get_a_readable_reply(raw_predict):
    request = json_format.ParseDict({"model": "m", "rows": {"records": [RECORD]}}, PredictRequest())
    reply = PredictResponse.FromString(raw_predict(request.SerializeToString()))
    shown = json_format.MessageToDict(reply)
    assert shown["predictions"]["values"] == FOREST.predict([RECORD]).tolist()


def test_records_are_read_by_name_and_must_name_the_same(raw_predict):
    def predict(*records):
        request = json_format.ParseDict(
            {"model": "m", "rows": {"records": [*records]}}, PredictRequest()
        )
        reply = PredictResponse.FromString(raw_predict(request.SerializeToString()))
        return list(reply.predictions.values)

    first, *others = FOREST.schema.names
    for odd in (0, None, True, "0.25"):
        records = [RECORD | {first: odd}, {name: -at for at, name in enumerate([*others, first])}]
        assert predict(*records) == FOREST.predict(records).tolist()
    lacking = dict.fromkeys(others, 0.5)
    for record, named in [(lacking, first), (lacking | {"typo": 0.5}, "typo")]:
        with pytest.raises(grpc.RpcError, match=f"rows 0 and 1 differ in naming .*{named}"):
            predict(RECORD, record)


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda c: c.predict("m", X[:, :2]), wc.InputError, r"needs \(rows, 4\)"),
        (lambda c: c.predict("m", [RECORD | {"n9": 1}]), wc.InputError, "no feature 'n9'"),
        (lambda c: c.predict("m", [{"n0": 1}]), wc.InputError, "lack the feature"),
        (lambda c: c.predict("nobody", X), wc.NotFoundError, "holds m"),
        (lambda c: c.predict("../m", X), wc.InputError, "a model name is"),
        (lambda c: c.predict("m", X, version=9), wc.NotFoundError, "it has 1"),
        (lambda c: c.predict_proba("m", X), wc.NotApplicableError, "use predict"),
        (
            lambda c: c.send(prediction.predict("m", np.zeros((10_001, 4)))),
            wc.LimitError,
            "at most 10,000",
        ),
        (lambda c: c.similarity("m", np.zeros((9_000, 4))), wc.LimitError, "at most 3,728"),
    ],
)
def test_bad_input(running, call, error, words):
    with pytest.raises(error, match=words):
        call(running.client)
    assert "nobody" not in running.get("/metrics")


@settings(max_examples=300)
@given(st.lists(st.tuples(st.integers(0, 500), st.integers(0, 255)), min_size=1, max_size=3))
def test_mangled_requests_are_never_internal(raw_predict, changes):
    request = prediction.predict("m", [RECORD | {"n1": "2"}], base_margin=[0]).request
    content = bytearray(request.SerializeToString())
    for at, byte in changes:
        content[at % len(content)] = byte
    try:
        raw_predict(bytes(content))
        code = "OK"
    except grpc.RpcError as error:
        code = error.code().name
    assert code in ("OK", "INVALID_ARGUMENT", "NOT_FOUND", "RESOURCE_EXHAUSTED")


def test_a_full_slow_lane_refuses_and_starves_nothing(registry):
    release, started = threading.Event(), threading.Event()
    with serving(registry, analysis_threads=1, analysis_queue=1) as running:
        lane = running.server.core.lanes["analysis"]
        try:
            lane.submit(lambda: (started.set(), release.wait()))
            started.wait()
            queued = lane.submit(int)
            with pytest.raises(wc.OverloadedError), wc.Client(running.address, retries=0) as once:
                once.similarity("m", X)
            assert len(running.client.predict("m", X).values) == len(X)
            assert health(running.address)
            assert running.metric("weald_overloaded_calls_total", lane="analysis") == 1
        finally:
            release.set()
        queued.result()
        assert running.client.similarity("m", X).version == 1


def test_stopping_lets_a_call_finish(registry, monkeypatch):
    inside, similarity = threading.Event(), weald.Forest.similarity
    with ThreadPoolExecutor(1) as pool:
        with serving(registry) as running:

            def until_draining(*arguments):
                inside.set()
                while not running.server.core.draining:
                    threading.Event().wait(0.05)
                return similarity(*arguments)

            monkeypatch.setattr(weald.Forest, "similarity", until_draining)
            client = wc.Client(running.address)
            call = pool.submit(client.similarity, "m", X)
            assert inside.wait(30)
        assert call.result().values.shape == (40, 40)
    client.close()


def test_a_fault_quotes_no_value(running, monkeypatch, caplog):
    monkeypatch.setattr(weald.Forest, "importance", lambda _, kind, rows: float(kind))
    with pytest.raises(wc.ClientError) as caught:
        running.client.importance("m", "secret")
    assert caught.value.code == grpc.StatusCode.INTERNAL
    assert caplog.records[-1].fields["exception"] == "ValueError"
    assert "secret" not in f"{caught.value} {caplog.records[-1].fields}"


def test_the_process_loads_no_training_library_and_stops_on_sigterm(registry):
    with serving_process(registry) as (process, ready):
        with wc.Client(ready["grpc"]) as client:
            assert client.predict("m", X).version == 1
        if (maps := Path(f"/proc/{process.pid}/maps")).exists():
            loaded = maps.read_text()
            assert not [
                n for n in ("sklearn", "xgboost", "lightgbm", "pandas") if f"/{n}" in loaded
            ]
        process.send_signal(signal.SIGTERM)
        assert [json.loads(line)["event"] for line in process.stderr] == ["draining", "stopped"]
        assert process.wait() == 0
