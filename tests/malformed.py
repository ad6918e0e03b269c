"""Seeded wrong requests for every RPC. They are built from the descriptors, so none is left out."""

import http.client
import json
import math
import random
import time
from collections import Counter
from contextlib import closing
from functools import cache

import grpc
import numpy as np
import pandas as pd
from google.protobuf.descriptor import FieldDescriptor as Field
from google.protobuf.message_factory import GetMessageClass
from sklearn.ensemble import (
    HistGradientBoostingRegressor,
    IsolationForest,
    RandomForestClassifier,
)

import weald
from weald_client.arrays import write_array
from weald_client.calls.amounts import write_amounts
from weald_client.rows import write_rows
from weald_client.v1.stream_pb2 import PredictStreamResponse
from weald_server.adapters import grpc_inference
from weald_server.adapters.grpc_server import SERVICE

SECRET = "s3cret"  # stands for a patient's value, which no message may quote
REFUSALS = {"INVALID_ARGUMENT", "NOT_FOUND", "FAILED_PRECONDITION", "RESOURCE_EXHAUSTED"}
CODE_NAMES = {code.value[0]: code.name for code in grpc.StatusCode}
REQUESTS = {
    f"/{SERVICE.full_name}/{method.name}": GetMessageClass(method.input_type)
    for method in SERVICE.methods
} | {
    f"/{grpc_inference.SERVICE}/{name}": request
    for name, (request, _) in grpc_inference.METHODS.items()
}

MODELS = ["bagged", "boosted", "isolation"]
NAMES = ["age", "pulse", "ward"]
FLOATS = [0, -1, 0.5, 3, 1e-320, 1e300, -1e300, math.inf, -math.inf, math.nan]
INTEGERS = [0, 1, 2, 3, 7, 1000, 2**31 - 1]
TEXTS = ["", "1", "0", "-1", "live", "../x", "é" * 5000, "\0", "²", "9" * 5000, *NAMES, *MODELS]
TEXTS += ["permutation", "error_rate", "gain", "FP16", "BYTES", "BOOL", "INT8", "predict_proba"]
CELLS = [*FLOATS, None, True, SECRET, "", "1", [], [SECRET], {"a": SECRET}]


def publish_models(registry):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.integers(0, 3, (300, 3)).astype(float), columns=NAMES)
    texts = table.assign(ward=pd.Categorical(rng.choice(["a", "b"], 300)))
    labels = rng.integers(0, 2, 300)
    for name, model, rows, truth in [
        ("bagged", RandomForestClassifier(3, max_depth=3, random_state=0), table, labels),
        ("boosted", HistGradientBoostingRegressor(max_iter=3), texts, labels),
        ("isolation", IsolationForest(n_estimators=3, random_state=0), table, None),
    ]:
        model.fit(rows, truth)
        weald.publish(registry, name, model, reference=rows, labels=truth, keep_rows=True)


def send_over_grpc(channel, path, count):
    """How often each status came back. Each request is nearly right, so that it gets far."""
    statuses, call = Counter(), channel.stream_stream(path)
    for seed in range(count):
        rng, request = random.Random(f"{path}{seed}"), REQUESTS[path]()
        _fill(rng, request)
        for _ in range(rng.choice([0, 1, 1, 1, 2, 3])):
            _spoil(rng, request)
        content = bytearray(request.SerializeToString())
        if mangled := content and rng.random() < 0.1:
            content[rng.randrange(len(content))] = rng.randrange(256)
        try:
            (reply,) = call(iter([bytes(content)]), 30)
            status, details = "OK", "none"
            if (
                path.endswith("Stream")
                and (failed := PredictStreamResponse.FromString(reply).failure).code
            ):
                status, details = CODE_NAMES[failed.code], failed.message
        except grpc.RpcError as error:
            status, details = error.code().name, error.details()
        assert status in {"OK", *REFUSALS}, (seed, details, str(request)[:2000])
        assert details, seed
        assert mangled or SECRET not in details, (seed, details)
        statuses[status] += 1
    return statuses


def send_over_http(address, count):
    statuses = Counter()
    with closing(http.client.HTTPConnection(address)) as connection:
        for seed in range(count):
            rng = random.Random(seed)
            inputs = [
                {"name": name, "datatype": "FP64", "shape": [2], "data": [0, 1]} for name in NAMES
            ]
            if rng.random() < 0.5:
                inputs = [{"name": "x", "datatype": "FP32", "shape": [1, 3], "data": [[0, 1, 2]]}]
            request, binary = {"inputs": inputs, "outputs": [{"name": "predict"}], "id": "a"}, b""
            if rng.random() < 0.3:
                binary = rng.randbytes(rng.choice([0, 12, 16, 17]))
                inputs[0]["parameters"] = {"binary_data_size": len(binary)}
            for _ in range(rng.choice([0, 1, 1, 2])):
                _spoil_json(rng, request)
            text = json.dumps(request).encode()
            length = len(text) if rng.random() < 0.9 else rng.choice([-1, 0, 5, 10**30, "x"])
            path = f"/v2/models/{rng.choice(MODELS)}/infer"
            connection.request(
                "POST", path, text + binary, {"Inference-Header-Content-Length": length}
            )
            reply = connection.getresponse()
            answer = reply.read()
            assert reply.status in (200, 400, 413), (seed, answer, text[:2000])
            assert reply.status == 200 or SECRET not in json.loads(answer)["error"], (seed, answer)
            statuses[reply.status] += 1
    return statuses


def _fill(rng, request):
    """Make a request that is right, or nearly."""
    fields = request.DESCRIPTOR.fields_by_name
    if "predict" in fields:
        _fill(rng, getattr(request, rng.choice(list(fields))))
        return
    model, count = rng.choice(MODELS), rng.choice([0, 1, 1, 3, 3, 40])
    ward = "a" if model == "boosted" else 2
    records = [{"age": row % 3, "pulse": 1, "ward": ward} for row in range(count)]
    for name in set(fields) & {"model", "model_name", "name"}:
        setattr(request, name, model)
    for name, field in fields.items():
        kind = field.message_type.name if field.message_type else ""
        if kind and name not in ("rows", "labels", "inputs", "radius") and rng.random() < 0.7:
            continue
        value = getattr(request, name)
        if kind == "Rows" and rng.random() < 0.6:
            write_rows(value, records)
        elif kind == "Rows":
            for record in records:
                value.records.add().update(record)
        elif kind == "Array" and rng.random() < 0.8:
            shape = (count,) if name in ("labels", "base_margin") else rng.choice([(), (count, 3)])
            write_array(value, np.ones(shape), readable=bool(shape) and rng.random() < 0.3)
        elif kind == "Amounts":
            write_amounts(value, rng.choice([0.5, {"age": 1}, np.zeros((count, 3))]), name)
        elif name == "inputs":
            tensor = value.add(name="x", datatype="FP64", shape=[count, 3])
            if rng.random() < 0.5:
                tensor.contents.fp64_contents.extend([1] * 3 * count)
            else:
                request.raw_input_contents.append(np.ones((count, 3)).tobytes())
        elif field.type == Field.TYPE_BOOL:
            setattr(request, name, rng.random() < 0.2)
    if "predicted_at" in fields:
        request.predicted_at.append(_now())
        request.version, request.id = 1, str(rng.random())


@cache
def _now():
    return time.time()


def _spoil(rng, message):
    """Change one field, at any depth."""
    if message.DESCRIPTOR.name == "Struct":
        message[rng.choice([*NAMES, "other"])] = rng.choice(CELLS)
    elif message.DESCRIPTOR.name == "ListValue":
        del message.values[: rng.choice([0, 1, 1])]
        message.append(rng.choice([*CELLS, [1, 1, rng.choice(CELLS)]]))
    elif fields := message.DESCRIPTOR.fields:
        present = [field for field, _ in message.ListFields() if field.message_type]
        field = rng.choice(present if present and rng.random() < 0.5 else list(fields))
        value = getattr(message, field.name)
        if rng.random() < 0.1:
            message.ClearField(field.name)
        elif field.message_type and field.is_repeated:
            _spoil(rng, rng.choice(value) if value and rng.random() < 0.8 else value.add())
        elif field.message_type:
            _spoil(rng, value)
        elif not field.is_repeated:
            setattr(message, field.name, _scalar(rng, field, value))
        elif value and rng.random() < 0.7:
            at = rng.randrange(len(value))
            value[at] = _scalar(rng, field, value[at])
        else:
            value.append(_scalar(rng, field, b""))


def _scalar(rng, field, old):
    if field.type == Field.TYPE_BYTES:
        cells = [rng.choice(FLOATS) for _ in range(len(old) // 8)]
        return rng.choice([old[1:], rng.randbytes(len(old)), np.array(cells, float).tobytes()])
    if field.type == Field.TYPE_STRING:
        return SECRET if field.name == "texts" else rng.choice(TEXTS)
    if field.type in (Field.TYPE_DOUBLE, Field.TYPE_FLOAT):
        return rng.choice(FLOATS)
    if field.type == Field.TYPE_BOOL:
        return not old
    if field.type == Field.TYPE_ENUM:
        return rng.randrange(8)
    return rng.choice([*INTEGERS, -1, 2**62] if field.type == Field.TYPE_INT64 else INTEGERS)


def _spoil_json(rng, node, in_data=False):
    key = rng.choice(list(node) if isinstance(node, dict) else range(len(node)))
    in_data = in_data or key == "data"
    if isinstance(node[key], dict | list) and node[key] and rng.random() < 0.9:
        _spoil_json(rng, node[key], in_data)
    else:
        junk = CELLS if in_data else [*TEXTS, *INTEGERS, -1, 0.5, None, [], {}]
        node[key] = json.loads(json.dumps(rng.choice([*junk, 10**400, "\ud800"])))
