"""Sigma and Verify through a real server and client."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

import weald
from tests.forests import random_model
from tests.serving import serving
from weald_client.calls import prediction
from weald_client.errors import InputError, LimitError, OverloadedError

RNG = np.random.default_rng(0)
X = pd.DataFrame({"a": RNG.normal(size=200), "b": RNG.normal(size=200), "ward": ["x", "y"] * 100})
ROWS = X[:20]


@pytest.fixture(scope="module")
def registry(tmp_path_factory):
    path = tmp_path_factory.mktemp("registry")
    sick = np.where(X.a + X.b * (X.ward == "x") + RNG.normal(size=200) > 0, "yes", "no")
    weald.publish(path, "m", weald.train(X.assign(sick=sick), "sick", trees=5).forest)
    weald.publish(path, "hard", weald.Forest(random_model(0, [15] * 400, numbers=40)))
    return path


@pytest.fixture(scope="module")
def running(registry):
    settings = {"scoring_threads": 1, "analysis_threads": 1, "analysis_queue": 2}
    with serving(registry, max_cpu_seconds=0.5, **settings) as running:
        yield running


@pytest.mark.parametrize(
    "sigma",
    [0.3, [0.3, 0.1, 0], {"b": 0.2, "a": abs(ROWS.a)}, abs(ROWS[["b"]]), ROWS[["b", "a"]].std()],
)
def test_served_answers_are_the_librarys(running, registry, sigma):
    forest, client = weald.load(registry, "m"), running.client
    for name in ("predict", "predict_proba"):
        served = getattr(client, name)("m", ROWS, sigma=sigma).values
        np.testing.assert_array_equal(served, getattr(forest, name)(ROWS, sigma=sigma))
    own = forest.verify(ROWS, sigma, smallest_radius=True)
    reply = client.verify("m", ROWS, sigma, smallest_radius=True)
    for field in ("robust", "undecided", "changes", "smallest_radius"):
        np.testing.assert_array_equal(getattr(reply, field), getattr(own, field))
    assert reply.refuted.any()
    after = client.predict("m", reply.counterexamples[reply.refuted]).values
    assert (after != client.predict("m", ROWS[reply.refuted]).values).all()


def test_bad_amounts_and_too_much_work_are_refused(running):
    client = running.client
    for rows, amount, message in (
        (ROWS, {"a": -1}, "feature 'a'"),
        (ROWS, {"ward": 1}, "a category cannot"),
        (ROWS, [1, 2], "has shape"),
        (ROWS[["b", "a", "ward"]], [1, 0, 0], "ambiguous"),
    ):
        with pytest.raises(InputError, match=message):
            client.predict("m", rows, sigma=amount)
        with pytest.raises(InputError, match=message):
            client.verify("m", rows, amount)
    with pytest.raises(InputError, match="radius must set"):
        client.verify("m", ROWS, None)
    many = np.where(np.eye(1, 40), np.nan, np.zeros((10_000, 40)))
    with pytest.raises(LimitError):  # sent whole, since the client would split it to fit
        client.send(prediction.predict("hard", many, sigma=1))


def test_a_search_ends_at_the_servers_limit(running):
    reply = running.client.verify("hard", np.zeros((1, 40)), 2, tolerance=110, time_limit=1e6)
    assert reply.undecided.all()


def test_waiting_sigma_calls_hold_no_scoring_thread(running):
    lane, gate, client = running.server.core.lanes["analysis"], threading.Event(), running.client
    started = threading.Event()
    lane.start(lambda: (started.set(), gate.wait(60)))
    started.wait(60)
    with ThreadPoolExecutor(2) as pool:
        try:
            slow = [pool.submit(client.predict, "m", ROWS, sigma=1) for _ in range(2)]
            while not (lane.full or any(each.done() for each in slow)):
                gate.wait(0.01)
            assert len(client.predict("m", ROWS).values) == len(ROWS)
            with pytest.raises(OverloadedError, match="busy"):
                client.predict("m", ROWS, sigma=1, timeout=0.5)
        finally:
            gate.set()
        assert all(len(each.result().values) == len(ROWS) for each in slow)
