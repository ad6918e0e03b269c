"""The server on one core, against an empty grpcio handler and MLServer.

WEALD_MLSERVER names the `mlserver` command of an environment made from benchmarks/mlserver.txt.
"""

import asyncio
import json
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from itertools import count, cycle
from pathlib import Path
from typing import NamedTuple

import numpy as np

import weald
from benchmarks import load, report
from benchmarks.load import Request, Server
from benchmarks.report import figure
from benchmarks.workloads import workload
from weald_client import AsyncClient, Client
from weald_client.calls import prediction
from weald_client.v1.prediction_pb2 import PredictProbaRequest
from weald_client.v1.stream_pb2 import PredictStreamRequest
from weald_server.inference.inference_pb2 import InferRequest, InferResponse

MODEL = "XGBoost, 500 trees, depth 6"
SIZES = (1, 1000)
ROUNDS, ROUND_SECONDS = 5, 0.4
LATENCY_ROUNDS, LATENCY_SECONDS = 3, 4

FOREST, INFER = "/weald.v1.ForestService", "/inference.GRPCInferenceService/ModelInfer"
PACKED, OFF, EMPTY, MLSERVER = "PredictProba, packed", "Unmonitored", "Empty grpcio", "MLServer"
ASYNC = "`AsyncClient`"


class Speed(NamedTuple):
    rate: float  # calls a second
    micros: float  # of the server's CPU, a call


class Way(NamedTuple):
    server: Server
    send: Callable[[int], tuple[int, float]]  # as `Request.send`


def mlserver(folder: Path, model):
    """At its quickest on one core: no worker processes, no debug log and no metrics."""
    grpc_at, http_at = load.free_address(), load.free_address()
    (folder := folder / "mlserver").mkdir()
    model.save_model(folder / "model.json")
    ports = {"grpc_port": grpc_at.split(":")[1], "http_port": http_at.split(":")[1]}
    settings = {
        "host": "127.0.0.1",
        "debug": False,
        "parallel_workers": 0,
        "metrics_endpoint": None,
    }
    served = {"name": "m", "implementation": "mlserver_xgboost.XGBoostModel"}
    (folder / "settings.json").write_text(json.dumps(settings | ports))
    (folder / "model-settings.json").write_text(
        json.dumps(served | {"parameters": {"uri": "model.json"}})
    )
    command = [Path(os.environ["WEALD_MLSERVER"]).absolute(), "start", folder]
    return load.started(command, grpc_at, http_at, "/v2/models/m/ready")


def packed(model: str, X: np.ndarray) -> bytes:
    return prediction.predict_proba(model, X).request.SerializeToString()


def inference(X: np.ndarray) -> bytes:
    request = InferRequest(model_name="m", raw_input_contents=[X.tobytes()])
    request.inputs.add(name="input__0", datatype="FP32", shape=X.shape)
    request.outputs.add(name="predict_proba")
    return request.SerializeToString()


def requests(ours: Server, names: tuple[str, ...], X: np.ndarray) -> dict[str, Request]:
    many, few = (64, 8) if len(X) == 1 else (8, 2)
    by_name = PredictProbaRequest(model="m")
    for row in X.tolist():
        by_name.rows.records.add().update(dict(zip(names, row, strict=True)))
    streamed = PredictStreamRequest(predict_proba=prediction.predict_proba("m", X).request)
    tensor = {"name": "input__0", "datatype": "FP32", "shape": X.shape}
    output = {"name": "predict_proba"}
    text = json.dumps({"inputs": [tensor | {"data": X.ravel().tolist()}], "outputs": [output]})
    head = json.dumps(
        {
            "inputs": [tensor | {"parameters": {"binary_data_size": X.nbytes}}],
            "outputs": [output | {"parameters": {"binary_data": True}}],
        }
    )
    proba, url = f"{FOREST}/PredictProba", "/v2/models/m/infer"
    length = {"inference-header-content-length": str(len(head))}
    return {
        PACKED: Request(ours, proba, packed("m", X), many),
        OFF: Request(ours, proba, packed("off", X), many),
        "PredictProba, records by name": Request(ours, proba, by_name.SerializeToString(), many),
        "PredictStream, packed": Request(
            ours, f"{FOREST}/PredictStream", streamed.SerializeToString(), few, 2 * many
        ),
        "Open Inference, gRPC": Request(ours, INFER, inference(X), many),
        "Open Inference, HTTP, binary": Request(
            ours, url, head.encode() + X.tobytes(), many, http_headers=length
        ),
        "Open Inference, HTTP, JSON": Request(ours, url, text.encode(), many, http_headers={}),
    }


@contextmanager
def clients(ours: Server, rows: np.ndarray, size: int) -> Iterator[dict[str, Way]]:
    batches = cycle([rows[start : start + size] for start in range(0, 50_000, size)])
    callers, concurrent = 256 if size == 1 else 8, AsyncClient(ours.grpc)

    def one_at_a_time(calls: int) -> tuple[int, float]:
        started = time.perf_counter()
        for _ in range(calls):
            blocking.predict_proba("m", next(batches))
        return calls, time.perf_counter() - started

    async def caller(calls: int) -> None:
        for _ in range(calls):
            await concurrent.predict_proba("m", next(batches))

    async def together(calls: int) -> tuple[int, float]:
        each, started = max(1, calls // callers), time.perf_counter()
        await asyncio.gather(*(caller(each) for _ in range(callers)))
        return each * callers, time.perf_counter() - started

    with Client(ours.grpc) as blocking, asyncio.Runner() as loop:
        yield {
            "`Client`, one call at a time": Way(ours, one_at_a_time),
            ASYNC: Way(ours, lambda calls: loop.run(together(calls))),
        }
        loop.run(concurrent.close())


def take_turns(ways: dict[str, Way]) -> dict[str, Speed]:
    sizes, rounds = {}, {name: [] for name in ways}
    for name, way in ways.items():
        calls, seconds = way.send(10)
        while seconds < ROUND_SECONDS / 4:
            calls, seconds = way.send(3 * calls)
        sizes[name] = round(calls * ROUND_SECONDS / seconds)
    for _ in range(ROUNDS):
        for name, (server, send) in ways.items():
            before = server.cpu_seconds()
            calls, seconds = send(sizes[name])
            rounds[name].append((calls / seconds, (server.cpu_seconds() - before) / calls * 1e6))
    return {name: Speed(*np.median(each, axis=0)) for name, each in rounds.items()}


def p99(request: Request, rate: float, folder: Path) -> float:
    """In milliseconds, with the calls spread evenly over connections that each keep a pace."""
    log, connections = folder / "latencies", int(rate // 80) + 1
    log.unlink(missing_ok=True)
    pace = (
        f"--rps={rate / connections}",
        "--rate=1",
        f"--rate-period={max(1, round(1000 / rate))}ms",
    )
    request.send(
        round(rate * LATENCY_SECONDS),
        "-c",
        str(connections),
        "-m",
        "64",
        *pace,
        f"--log-file={log}",
    )
    return np.quantile(np.loadtxt(log, usecols=2), 0.99) / 1000


def latencies(request: Request, rate: float, registry: Path, data) -> tuple[float, float]:
    """p99 when quiet, and with a new version each second and ten explanations and feedbacks."""
    versions, content = count(2), (registry / "m/1.weald").read_bytes()
    X, labels, quiet, busy = data.unseen[:100], data.unseen_labels[:100], [], []

    def disturb(tick: int) -> None:
        if tick % 10 == 0:
            (registry / "m/.draft").write_bytes(content)
            (registry / "m/.draft").rename(registry / f"m/{next(versions)}.weald")
        version = client.explain("m", X[:10]).version
        now = time.time()
        client.feedback("m", X, labels, version=version, predicted_at=now, id=str(now))

    with Client(request.server.grpc) as client, ThreadPoolExecutor(1) as pool:
        disturb(1)  # so that no kernel is compiled during a round
        for _ in range(LATENCY_ROUNDS):
            quiet.append(p99(request, rate, registry.parent))
            measuring, started = pool.submit(p99, request, rate, registry.parent), time.monotonic()
            for tick in range(10 * LATENCY_SECONDS):
                time.sleep(max(0, started + tick / 10 - time.monotonic()))
                disturb(tick)
            busy.append(measuring.result())
            time.sleep(1.5)  # for the last version to load
    return statistics.median(quiet), statistics.median(busy)


def targets(speeds: dict[int, dict[str, Speed]], quiet: float, busy: float) -> str:
    one, many = speeds[1], speeds[1000]

    def row(what: str, ours: float, theirs: float, unit: str, goal: float, most: bool) -> list[str]:
        ratio = ours / theirs
        miss = " **miss**" if (ratio > goal if most else ratio < goal) else ""
        values = [f"{figure(value)} {unit}" for value in (ours, theirs)]
        return [what, *values, f"**{ratio:.2f}x**{miss}", f"{'at most ' * most}{goal:g}x"]

    rates = [
        ("One row, against an empty grpcio handler", one[PACKED], one[EMPTY], 0.7),
        ("One row, against MLServer", one[PACKED], one[MLSERVER], 6),
        ("1,000 rows, against MLServer", many[PACKED], many[MLSERVER], 8),
        ("256 one-row callers on `AsyncClient`, against MLServer", one[ASYNC], one[MLSERVER], 50),
    ]
    rows = [row(what, a.rate, b.rate, "calls/s", goal, False) for what, a, b, goal in rates]
    rows += [
        row(
            f"Monitoring on against off, {what}",
            each[PACKED].micros,
            each[OFF].micros,
            "µs",
            goal,
            True,
        )
        for what, each, goal in (("one row", one, 1.1), ("1,000 rows", many, 1.25))
    ]
    rows.append(row("p99 at half of capacity, disturbed against quiet", busy, quiet, "ms", 3, True))
    return report.table(["", "Weald", "Against", "Ratio", "Target"], rows)


def ways_table(speeds: dict[int, dict[str, Speed]]) -> str:
    header = ["Way in", "One row: calls/s", "µs of server CPU", "1,000 rows: calls/s", "µs"]
    rows = [
        [name, *(figure(value) for size in SIZES for value in speeds[size][name])]
        for name in speeds[1]
        if name != OFF
    ]
    return report.table(header, rows)


def main() -> None:
    data, speeds = workload(MODEL), {}
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        registry = folder / "registry"
        weald.publish(registry, "m", data.model, reference=data.training, labels=data.labels)
        weald.publish(registry, "off", data.model)
        ours, address = stack.enter_context(load.weald_serve(registry)), load.free_address()
        command = [sys.executable, Path(__file__).with_name("empty_server.py"), address]
        empty = stack.enter_context(load.started(command, address))
        theirs = stack.enter_context(mlserver(folder, data.model))

        for size in SIZES:
            X = data.unseen[:size]
            each = requests(ours, weald.load(registry, "off").schema.names, X)
            each[MLSERVER] = Request(theirs, INFER, inference(X), each[PACKED].in_flight)
            each[EMPTY] = Request(empty, "/Empty/Call", each[PACKED].body, each[PACKED].in_flight)
            for name in (MLSERVER, "Open Inference, gRPC"):
                reply = InferResponse.FromString(each[name].reply())
                answer = np.frombuffer(
                    reply.raw_output_contents[0], f"f{int(reply.outputs[0].datatype[2:]) // 8}"
                )
                np.testing.assert_allclose(answer, data.model.predict_proba(X).ravel(), atol=1e-5)
            ways = {name: Way(request.server, request.send) for name, request in each.items()}
            with clients(ours, data.unseen, size) as python:
                speeds[size] = take_turns(ways | python)

        one_row = Request(ours, f"{FOREST}/PredictProba", packed("m", data.unseen[:1]), 1)
        quiet, busy = latencies(one_row, speeds[1][PACKED].rate / 2, registry, data)
    text = f"{targets(speeds, quiet, busy)}\n\n{ways_table(speeds)}"
    print(text)
    report.write_section("serving", text)


if __name__ == "__main__":
    main()
