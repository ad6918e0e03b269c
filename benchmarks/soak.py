"""The long forms of the tests' trials, on real processes. It fails if a server does.

python -m benchmarks.soak [CALLS]
"""

import os
import signal
import sys
import tempfile
import threading
import time
from pathlib import Path

import grpc
import numpy as np

from benchmarks import load
from benchmarks.load import Request
from tests import malformed, trials
from tests.forests import random_model
from weald.registry import Registry
from weald.rollout import add_version
from weald_client.calls import prediction

PREDICT = "/weald.v1.ForestService/Predict"
MOST_GROWTH_MIB = 16


def rollouts_and_a_killed_worker(registry: Path) -> str:
    add_version(Registry(registry), "m", trials.model_of(1))
    with load.weald_serve(registry, "--poll-seconds", "0.05") as server:
        stormy = trials.stormy_rollouts(registry, server.grpc, 50)
    with load.weald_serve(registry, "--workers", "2") as server:
        trials.until(lambda: server.logged("ready"))
        with trials.checked_load(server.grpc) as answers:
            trials.until(lambda: len(answers) > 500)
            os.kill(server.logged("ready")[0]["workers"][0], signal.SIGKILL)
            trials.until(lambda: len(server.logged("worker ready")) == 3)
    return f"{stormy:,} right answers through 50 publishes, {len(answers):,} through a kill"


def five_times_capacity(registry: Path) -> str:
    """The calls are heavy, so that one core can send five times what another can answer."""
    add_version(Registry(registry), "m", random_model(0, [200] * 5000))
    X = np.random.default_rng(0).normal(size=(1000, 4))
    body, memory, done = (
        prediction.predict("m", X).request.SerializeToString(),
        [],
        threading.Event(),
    )
    with load.weald_serve(registry, "--scoring-queue", "64") as server:
        calls, seconds = Request(server, PREDICT, body, 8).send(100)

        def watch() -> None:
            while not done.wait(0.5):
                memory.append(server.mib())

        threading.Thread(target=watch, daemon=True).start()
        durations, health = trials.overload(server.grpc, PREDICT, body, 5 * calls / seconds, 30)
        done.set()
    refusals = durations["RESOURCE_EXHAUSTED"]
    early, late = max(memory[: len(memory) // 3]), max(memory)
    assert (durations.keys(), health.keys()) == ({"OK", "RESOURCE_EXHAUSTED"}, {True})
    assert late - early < MOST_GROWTH_MIB, memory
    return (
        f"at {5 * calls / seconds:.0f} calls/s, {len(durations['OK']):,} answered and "
        f"{len(refusals):,} refused (median {np.median(refusals) * 1000:.1f} ms, p99 "
        f"{np.quantile(refusals, 0.99) * 1000:.0f} ms); {early:.0f} MiB, then {late:.0f} MiB"
    )


def many_calls(registry: Path) -> str:
    calls = int(sys.argv[1]) if sys.argv[1:] else 1_000_000
    malformed.publish_models(registry)  # they are monitored
    body = prediction.predict("bagged", np.ones((1, 3))).request.SerializeToString()
    # h2load does not reconnect when it is asked to.
    with load.weald_serve(registry, "--connection-seconds", "100000") as server:
        request, memory = Request(server, PREDICT, body, 64), []
        for _ in range(10):
            request.send(calls // 10)
            memory.append(server.mib())
            print(f"  {memory[-1]:.1f} MiB", flush=True)
    assert memory[-1] - memory[0] < MOST_GROWTH_MIB * calls / 1e6 + 2, memory
    return f"{memory[0]:.1f} MiB after a tenth of {calls:,} calls, and {memory[-1]:.1f} after all"


def malformed_requests(registry: Path) -> str:
    malformed.publish_models(registry)
    with (
        load.weald_serve(registry, "--max-cpu-seconds", "0.05") as server,
        grpc.insecure_channel(server.grpc) as channel,
    ):
        statuses = malformed.send_over_http(server.http, 5000)
        for path in malformed.REQUESTS:
            statuses += malformed.send_over_grpc(channel, path, 2000)
    return str(dict(statuses))


TRIALS = rollouts_and_a_killed_worker, five_times_capacity, many_calls, malformed_requests


def run(trial) -> None:
    with tempfile.TemporaryDirectory() as folder:
        started, outcome = time.monotonic(), trial(Path(folder, "registry"))
        print(f"{trial.__name__}, {time.monotonic() - started:.0f} s: {outcome}", flush=True)


if __name__ == "__main__":
    for each in TRIALS:
        run(each)
