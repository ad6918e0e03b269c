"""Trials of a running server. Tests run them briefly, and benchmarks/soak.py at length."""

import asyncio
import subprocess
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from itertools import count

import grpc
import numpy as np
from grpc_health.v1 import health_pb2, health_pb2_grpc

from tests.forests import random_model, reference_leaves, reference_margins
from weald.model import file
from weald.registry import Registry
from weald.rollout import Rollouts, add_version
from weald_client import AsyncClient, Client

X = np.random.default_rng(0).normal(size=(32, 4))

# The kernel ends this publisher when half of its file is written, or it ends itself once it has
# claimed a number.
_DOOMED = """
import os, pathlib, resource, signal, sys
from weald.model import file
from weald.registry import Registry

source = pathlib.Path(sys.argv[1])
registry, model = Registry(source.parents[1]), file.read(source)
if sys.argv[2] == "writing":
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resource.setrlimit(resource.RLIMIT_FSIZE, (source.stat().st_size // 2,) * 2)
else:
    pathlib.Path.rename = lambda *_: os.kill(os.getpid(), signal.SIGKILL)
registry.add("m", model)
"""


def model_of(version):
    """Each version has trees of its own, and the same features."""
    return replace(random_model(version, [9, 20, 5]), schema=random_model(0, [1]).schema)


def until(condition):
    for _ in range(6000):
        if condition():
            return
        time.sleep(0.01)
    raise AssertionError("it never happened")


def is_serving(channel):
    reply = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest(), timeout=30)
    return reply.status == reply.SERVING


@contextmanager
def checked_load(address, **options):
    """Calls model "m" during the block. None may fail, and each must be right for its version."""
    done, answers = threading.Event(), []

    def blocking():
        with Client(address, **options) as client:
            while not done.is_set():
                answers.append((slice(None), client.predict("m", X)))

    async def gathered():
        async with AsyncClient(address, **options) as client:
            while not done.is_set():
                rows = [slice(row, row + 1) for row in range(len(X))]
                replies = await asyncio.gather(*(client.predict("m", X[row]) for row in rows))
                answers.extend(zip(rows, replies, strict=True))

    with ThreadPoolExecutor(2) as pool:
        callers = [pool.submit(blocking), pool.submit(lambda: asyncio.run(gathered()))]
        try:
            yield answers
        finally:
            done.set()
            for caller in callers:
                caller.result()
    models = {version: model_of(version) for version in {reply.version for _, reply in answers}}
    right = {
        version: reference_margins(model, reference_leaves(model, X))[:, 0]
        for version, model in models.items()
    }
    np.testing.assert_allclose(
        np.concatenate([reply.values for _, reply in answers]),
        np.concatenate([right[reply.version][rows] for rows, reply in answers]),
    )


def stormy_rollouts(path, address, publishes):
    """Publish, damage and roll back under load, with no retries to hide a failure.

    The registry starts with `model_of(1)`. Returns the number of answers that were checked.
    """
    registry, numbers, good = Registry(path), count(2), [1]

    def expect(version):
        until(lambda: answers and answers[-1][1].version == version)

    def expect_refusal(version):
        until(lambda: any(f"/{version}.weald" in each for each in client.models()["m"].problems))
        assert client.predict("m", X).version == good[-1]

    with checked_load(address, retries=0) as answers, Client(address, retries=0) as client:
        for step in range(publishes):
            if step in (3, 7):
                moment = "writing" if step == 3 else "claimed"
                command = [sys.executable, "-Bc", _DOOMED, registry.path("m", 1), moment]
                assert subprocess.run(command, check=False).returncode < 0
                assert len(list(registry.directory("m").glob(".*.draft"))) == 1 + (step == 7)
            if step == 7:
                next(numbers)
            if step % 5 == 1:
                content = file.to_bytes(model_of(corrupt := next(numbers)))
                registry.path("m", corrupt).write_bytes(content[:-50] + bytes(50))
                expect_refusal(corrupt)

            version = next(numbers)
            if step % 5 == 2:
                content = file.to_bytes(model_of(version))
                registry.path("m", version).write_bytes(content[: len(content) // 2])
                expect_refusal(version)
                registry.path("m", version).write_bytes(content)
            else:
                assert add_version(registry, "m", model_of(version)) == version
            expect(version)
            good.append(version)

            if step % 5 == 4:
                Rollouts(registry, "m").promote(earlier := good[len(good) // 2])
                expect(earlier)
                Rollouts(registry, "m").promote(version, pin=False)
                expect(version)
    return len(answers)


def overload(address, path, request, rate, seconds):
    """Offer `rate` calls a second, whatever comes back, and check health throughout.

    Returns each status's calls' durations, and how often health gave each verdict.
    """
    durations, health = {}, Counter()

    async def timed(method):
        started, call = time.monotonic(), method(request, timeout=60)
        status = (await call.code()).name
        durations.setdefault(status, []).append(time.monotonic() - started)

    async def offer():
        async with grpc.aio.insecure_channel(address) as channel, asyncio.TaskGroup() as calls:
            method, started = channel.unary_unary(path), time.monotonic()
            for number in range(round(rate * seconds)):
                await asyncio.sleep(started + number / rate - time.monotonic())
                calls.create_task(timed(method))

    with ThreadPoolExecutor(1) as pool, grpc.insecure_channel(address) as channel:
        offering = pool.submit(asyncio.run, offer())
        while not offering.done():
            health[is_serving(channel)] += 1
            time.sleep(0.05)
        offering.result()
    return durations, health
