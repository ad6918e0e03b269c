import gzip
import json
import subprocess
import urllib.error
import urllib.request

import grpc
import numpy as np
import pandas as pd
import pytest
import tritonclient.grpc
import tritonclient.http
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from tritonclient.grpc import service_pb2, service_pb2_grpc
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

import weald
from tests.outside import program
from tests.serving import serving

RNG = np.random.default_rng(0)
X = RNG.normal(size=(200, 3)).astype(np.float32)
X[::7, 1] = np.nan
NUMBERS = RandomForestClassifier(5, random_state=0).fit(X, np.where(X[:, 0] > 0, "hög", "low"))
TWO = RandomForestClassifier(5, random_state=0).fit(X, (X[:, [0, 2]] > 0).astype(int))
WARDS = pd.DataFrame({"age": X[:, 0], "ward": pd.Categorical(RNG.choice(["a", "ö", None], 200))})
MIXED = HistGradientBoostingClassifier(max_iter=5).fit(WARDS, WARDS["ward"].isna() | (X[:, 0] > 1))


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    registry = tmp_path_factory.mktemp("registry")
    for name, model in {"numbers": NUMBERS, "mixed": MIXED, "two": TWO}.items():
        weald.publish(registry, name, model)
    with serving(registry, max_message_mib=1) as running:
        yield running


@pytest.fixture(scope="module", params=[tritonclient.grpc, tritonclient.http], ids=["grpc", "http"])
def triton(request, running):
    port = running.server.grpc if request.param is tritonclient.grpc else running.server.http
    with request.param.InferenceServerClient(str(port.address)) as client:
        client.module = request.param
        yield client


def tensor(triton, name, array, **options):
    made = triton.module.InferInput(name, array.shape, np_to_triton_dtype(array.dtype))
    return made.set_data_from_numpy(array, **options)


def post(running, body, **headers):
    url = f"http://{running.server.http.address}/v2/models/numbers/infer"
    try:
        reply = urllib.request.urlopen(urllib.request.Request(url, body, headers))
    except urllib.error.HTTPError as error:
        reply = error
    with reply:
        return reply.status, json.load(reply)


def body(**changes):
    tensor = {"name": "x", "datatype": "FP64", "shape": [1, 3], "data": [1, 2, 3]} | changes
    return json.dumps({"inputs": [tensor]}).encode()


def test_health_and_metadata(triton):
    assert triton.is_server_live()
    assert triton.is_server_ready()
    asked = [("numbers", ""), ("numbers", "1"), ("numbers", "2"), ("nobody", "")]
    assert [triton.is_model_ready(*each) for each in asked] == [True, True, False, False]
    options = {"as_json": True} if triton.module is tritonclient.grpc else {}
    assert triton.get_server_metadata(**options)["name"] == "weald"
    described = triton.get_model_metadata("mixed", **options)
    assert described["versions"] == ["1"]
    assert [
        (each["name"], each["datatype"], list(map(int, each["shape"])))
        for each in described["inputs"] + described["outputs"]
    ] == [
        ("age", "FP64", [-1]),
        ("ward", "BYTES", [-1]),
        ("predict", "BOOL", [-1]),
        ("predict_proba", "FP64", [-1, 2]),
    ]


@pytest.mark.parametrize("rows", [X, X[:1].astype(float), X[1:7].astype(np.int8), X.astype("f2")])
def test_a_matrix_gets_the_librarys_answers(triton, running, rows):
    before = running.metric("weald_rows_total", rpc="ModelInfer")
    reply = triton.infer("numbers", [tensor(triton, "input__0", rows)], request_id="a")
    np.testing.assert_allclose(reply.as_numpy("predict_proba"), NUMBERS.predict_proba(rows))
    assert [text.decode() for text in reply.as_numpy("predict")] == list(NUMBERS.predict(rows))
    assert running.metric("weald_rows_total", rpc="ModelInfer") == before + len(rows)


def test_columns_by_name_with_text_and_gaps(triton):
    wards = np.array([ward if ward == ward else "" for ward in WARDS["ward"]], object)
    inputs = [tensor(triton, "ward", wards), tensor(triton, "age", X[:, :1].copy())]
    outputs = list(map(triton.module.InferRequestedOutput, ["predict_proba", "output__0"]))
    reply = triton.infer("mixed", inputs, "1", outputs)
    np.testing.assert_allclose(reply.as_numpy("predict_proba"), MIXED.predict_proba(WARDS))
    np.testing.assert_array_equal(reply.as_numpy("output__0"), MIXED.predict(WARDS))
    assert reply.as_numpy("predict") is None


def test_several_targets(triton):
    reply = triton.infer("two", [tensor(triton, "x", X)])
    np.testing.assert_array_equal(reply.as_numpy("predict"), TWO.predict(X))
    np.testing.assert_allclose(reply.as_numpy("predict_proba_1"), TWO.predict_proba(X)[1])


def test_errors_reach_tritonclient(triton):
    with pytest.raises(InferenceServerException, match=r"needs \(rows, 3\)"):
        triton.infer("numbers", [tensor(triton, "x", X[:, :2].copy())])
    with pytest.raises(InferenceServerException, match="outputs are predict, predict_proba"):
        triton.infer(
            "numbers", [tensor(triton, "x", X)], "", [triton.module.InferRequestedOutput("y")]
        )


def test_tritonclient_in_json_and_compressed(running):
    with tritonclient.http.InferenceServerClient(str(running.server.http.address)) as client:
        client.module = tritonclient.http
        for algorithm in (None, "gzip", "deflate"):
            reply = client.infer(
                "numbers",
                [tensor(client, "x", X, binary_data=False)],
                outputs=[tritonclient.http.InferRequestedOutput("predict_proba", False)],
                request_compression_algorithm=algorithm,
            )
            np.testing.assert_allclose(
                reply.get_output("predict_proba")["data"], NUMBERS.predict_proba(X).ravel()
            )


def test_typed_contents_are_answered_in_kind(running):
    request = service_pb2.ModelInferRequest(model_name="numbers", id="a")
    request.inputs.add(name="x", datatype="FP32", shape=X.shape).contents.fp32_contents.extend(
        X.ravel()
    )
    with grpc.insecure_channel(running.address) as channel:
        reply = service_pb2_grpc.GRPCInferenceServiceStub(channel).ModelInfer(request)
    labels, probabilities = (output.contents for output in reply.outputs)
    assert (reply.id, reply.model_version, len(reply.raw_output_contents)) == ("a", "1", 0)
    assert [text.decode() for text in labels.bytes_contents] == list(NUMBERS.predict(X))
    np.testing.assert_allclose(probabilities.fp64_contents, NUMBERS.predict_proba(X).ravel())


def test_curl(running):
    url = f"http://{running.server.http.address}/v2/models/numbers/versions/live/infer"
    data = body(shape=[2, 3], data=[[1, None, 3], [-1, 2, 0.5]])
    output = subprocess.check_output([program("curl"), "-fsS", "--noproxy", "*", "-d", data, url])
    labels, probabilities = json.loads(output)["outputs"]
    rows = [[1, np.nan, 3], [-1, 2, 0.5]]
    assert labels["data"] == list(NUMBERS.predict(rows))
    np.testing.assert_allclose(probabilities["data"], NUMBERS.predict_proba(rows).ravel())


@pytest.mark.parametrize(
    ("content", "status", "words"),
    [
        (b"secret", 400, "must be JSON"),
        (b'{"inputs": [{"data": ' + b"[" * 5000, 400, "must be JSON"),
        (b'{"inputs": "secret"}', 400, "Expected `array`"),
        (b'{"inputs": []}', 400, "no inputs"),
        (body(datatype="FP8"), 400, "needs a datatype"),
        (body(data=[1, "secret", 3]), 400, "must be numbers"),
        (body(data=[1, "secret", 3], datatype="BYTES"), 400, "row 0, feature"),
        (body(data=[1, 2]), 400, "has the shape [1, 3], and data of shape [2]"),
        (body(data=[[1], [2], [3]]), 400, "data of shape [3, 1]"),
        (body(shape=[-1, -3]), 400, "must be [rows]"),
        (b" " * 1_100_000, 413, "over 1 MiB"),
    ],
    ids=range(11),
)
def test_bad_bodies(running, content, status, words):
    code, reply = post(running, content)
    assert code == status
    assert words in reply["error"]
    assert "secret" not in reply["error"]


def test_the_limit_holds_after_decompression(running):
    assert post(running, gzip.compress(b" " * 2_000_000), **{"content-encoding": "gzip"})[0] == 413
