import asyncio
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from dataclasses import fields

import grpc
import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier

import weald
import weald_client as wc
from tests.serving import serving
from tests.trials import until
from weald_client import connections, splitting
from weald_client.v1.stream_pb2 import PredictStreamResponse

RNG = np.random.default_rng(0)
X = RNG.normal(size=(300, 3))
LABELS = np.where(X[:, 0] + RNG.normal(size=300) > 0, "high", "low")
BAGGED = RandomForestClassifier(5, max_depth=4, random_state=0).fit(X, LABELS)
TWO = RandomForestClassifier(5, max_depth=4, random_state=0).fit(X, (X[:, :2] > 0).astype(int))
TABLE = pd.DataFrame({"age": X[:, 0], "ward": pd.Categorical(RNG.choice([*"abc", None], 300))})
WARDS = HistGradientBoostingClassifier(max_iter=5).fit(
    TABLE, (TABLE["ward"] == "b") ^ (X[:, 0] > 1)
)
RECORDS = TABLE.astype(object).where(TABLE.notna(), None).to_dict("records")


@pytest.fixture(scope="module")
def registry(tmp_path_factory):
    path = tmp_path_factory.mktemp("registry")
    weald.publish(path, "m", BAGGED, reference=X, labels=LABELS, keep_rows=True)
    weald.publish(path, "two", TWO)
    weald.publish(path, "wards", WARDS)
    return path


@pytest.fixture(scope="module")
def running(registry):
    with serving(registry) as running:
        yield running


def with_async_client(address, work, **options):
    async def main():
        async with wc.AsyncClient(address, **options) as client:
            return await work(client)

    return asyncio.run(main())


@contextmanager
def occupied(running):
    """Every scoring thread is busy until the block ends."""
    lane, release = running.server.core.lanes["scoring"], threading.Event()
    busy = threading.Barrier(lane.threads + 1)
    for _ in range(lane.threads):
        lane.submit(lambda: (busy.wait(), release.wait()))
    busy.wait()
    try:
        yield lane
    finally:
        release.set()


@pytest.fixture
def dead_address():
    """A port of ours on which nothing listens."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{held.getsockname()[1]}"


def test_gathered_calls_keep_their_own_answers_and_errors(running):
    records = [*RECORDS[:100], {"age": "old", "ward": "a"}, {"age": 1, "ward": 7}, *RECORDS[100:]]
    records[50] = records[50] | {"age": 1e300j}
    rows = np.vstack([X[:200], [[np.inf, 0, 0]], X[200:]])
    before = running.metric("weald_calls_total")

    def work(client):
        return asyncio.gather(
            *(client.predict_proba("wards", [record]) for record in records),
            *(client.predict("m", row[None], spread=True) for row in rows),
            *(client.predict_proba("two", row[None]) for row in X),
            *(client.predict("nobody", row[None]) for row in X[:3]),
            return_exceptions=True,
        )

    outcomes = with_async_client(running.address, work)
    failed = {at: each for at, each in enumerate(outcomes) if isinstance(each, Exception)}
    assert list(failed) == [50, 100, 101, 502, 903, 904, 905]
    assert all(str(failed[at]).startswith("row 0, feature") for at in (50, 100, 101, 502))
    assert isinstance(failed[905], wc.NotFoundError)
    values = [each.values for each in outcomes if not isinstance(each, Exception)]
    np.testing.assert_allclose(np.vstack(values[:299]), WARDS.predict_proba(TABLE.drop(50)))
    np.testing.assert_array_equal(np.concatenate(values[299:599]), BAGGED.predict(X))
    np.testing.assert_allclose(np.concatenate(values[599:], axis=1), TWO.predict_proba(X))
    assert outcomes[310].spread == weald.convert(BAGGED).spread(X[8:9], chosen=True)
    assert running.metric("weald_calls_total") - before < 50


def test_gathered_arrays_keep_their_own_options_and_values(running):
    async def work(client):
        buffer = np.empty((1, 3))

        async def reusing(row, **options):
            buffer[0] = row
            return await client.predict_proba("m", buffer, **options)

        return await asyncio.gather(
            client.predict_proba("m", X[:1]),  # the first goes alone
            reusing(X[0], version=1.0),
            *(reusing(X[at], version=1, spread=at % 2 == 1) for at in range(20)),
            reusing(X[0], version=1.0, spread=False),
            return_exceptions=True,
        )

    _, wrong, *replies, wrong_too = with_async_client(running.address, work)
    assert type(wrong) is type(wrong_too) is wc.NotFoundError
    assert [each.spread is not None for each in replies] == [False, True] * 10
    values = np.vstack([each.values for each in replies])
    np.testing.assert_allclose(values, BAGGED.predict_proba(X[:20]))


def test_threads_are_gathered_too(running):
    before = running.metric("weald_calls_total")
    with wc.Client(running.address) as client, ThreadPoolExecutor(40) as pool:
        with occupied(running):
            calls = [pool.submit(client.predict_proba, "m", row[None]) for row in X[:40]]
            until(lambda: client._gatherer._calls == 40)
        values = np.vstack([call.result().values for call in calls])
    np.testing.assert_allclose(values, BAGGED.predict_proba(X[:40]))
    assert running.metric("weald_calls_total") - before < 12


def test_gathered_calls_keep_their_own_deadlines(running):
    async def work(client):
        with occupied(running):
            calls = [
                asyncio.create_task(client.predict("m", X[:1], timeout=timeout))
                for timeout in (60, 0.05, 60, 60)
            ]
            with pytest.raises(wc.DeadlineError):
                await calls[1]
            calls[2].cancel()
        return [(await calls[at]).version for at in (0, 3)]

    assert with_async_client(running.address, work) == [1, 1]

    with wc.Client(running.address) as client, ThreadPoolExecutor(1) as pool:
        with occupied(running) as lane:
            patient = pool.submit(client.predict, "m", X[:1])
            until(lambda: lane.waiting)
            with pytest.raises(wc.DeadlineError):
                client.predict("m", X[:1], timeout=0.05)
        assert patient.result().version == 1


def test_closing_fails_the_calls_in_flight(running):
    async def work(client):
        with occupied(running) as lane:
            calls = asyncio.gather(
                *(client.predict("m", X[:1]) for _ in range(9)), return_exceptions=True
            )
            while lane.waiting < 2:
                await asyncio.sleep(0.01)
            await client.close()
            return await calls

    outcomes = with_async_client(running.address, work, timeout=None)
    assert set(map(str, outcomes)) == {"the client is closed"}


@pytest.mark.parametrize(
    "call",
    [
        lambda c: c.predict("m", X, spread=True),
        lambda c: c.predict_proba("two", X),
        lambda c: c.predict_proba("m", X, sigma=np.abs(X)),
        lambda c: c.predict_proba("m", X, sigma=[0.1, 0.2, 0.3]),
        lambda c: c.predict_proba("wards", TABLE, base_margin=X[:, 1]),
        lambda c: c.explain("m", X, top=2),
        lambda c: c.explain("m", X, labels=LABELS, background=X[:5]),
        lambda c: c.decision_path("m", X),
        lambda c: c.leaves("m", X),
        lambda c: c.similarity("m", X, X[:5]),
        lambda c: c.neighbors("m", X, 3),
        lambda c: c.outlier_score("m", X),
    ],
)
def test_a_split_call_gives_what_a_whole_one_does(running, monkeypatch, call):
    whole, before = call(running.client), running.metric("weald_calls_total")
    monkeypatch.setattr(splitting, "_PART_BYTES", 2000)
    split = call(running.client)
    assert running.metric("weald_calls_total") - before >= 3
    for field in fields(whole):
        ours, theirs = getattr(split, field.name), getattr(whole, field.name)
        if getattr(ours, "dtype", None) == np.float64:
            np.testing.assert_allclose(ours, theirs, atol=1e-12, strict=True)
        else:
            np.testing.assert_equal(ours, theirs)


def test_a_call_is_split_to_fit_the_server_and_stays_on_one_version(tmp_path):
    flipped = RandomForestClassifier(1, random_state=0).fit(-X, LABELS)
    models = {weald.publish(tmp_path, "m", model): model for model in (BAGGED, flipped)}
    (tmp_path / "m/rollout.json").write_text(
        '{"format": 1, "pinned": 1, "aliases": {"canary": 2}, "canary_share": 0.5}'
    )
    with serving(tmp_path, max_rows=50) as running:
        replies = [running.client.predict_proba("m", X) for _ in range(20)]
        assert {reply.version for reply in replies} == {1, 2}
        for reply in replies:
            np.testing.assert_allclose(reply.values, models[reply.version].predict_proba(X))
        with pytest.raises(wc.InputError, match=r"^row 300, feature"):
            running.client.predict("m", np.vstack([X, [[np.inf, 0, 0]]]))
        with pytest.raises(wc.LimitError):
            running.client.similarity("m", X, X)


def test_calls_spread_over_addresses_and_pass_a_dead_one(registry, running, dead_address):
    with ExitStack() as stack:
        other = stack.enter_context(serving(registry))
        with wc.Client([running.address, other.address, dead_address]) as client:
            for _ in range(40):
                client.predict("m", X[:2])
            assert 12 <= other.metric("weald_calls_total") <= 28
            stack.close()
            assert {client.predict("m", X[:2]).version for _ in range(40)} == {1}


def test_retries_have_a_budget_and_wrong_calls_get_none(registry, monkeypatch):
    monkeypatch.setattr(connections, "_BUDGET", 5)
    monkeypatch.setattr(connections, "_FIRST_PAUSE", 0.001)
    with (
        serving(registry, scoring_threads=1, scoring_queue=1) as running,
        wc.Client(running.address, retries=3) as client,
    ):
        with pytest.raises(wc.InputError):
            client.predict("m", X[:, :2])
        assert running.metric("weald_calls_total") == 1
        with occupied(running) as lane:
            lane.submit(int)
            for attempts in (4, 4 + 3, 4 + 3 + 1):
                with pytest.raises(wc.OverloadedError):
                    client.predict("m", X)
                assert running.metric("weald_overloaded_calls_total") == attempts


def test_a_retry_outlasts_a_full_queue(registry):
    with (
        serving(registry, scoring_threads=1, scoring_queue=1) as running,
        ThreadPoolExecutor(1) as pool,
    ):
        with occupied(running) as lane:
            lane.submit(int)
            call = pool.submit(running.client.predict, "m", X)
            until(lambda: running.metric("weald_overloaded_calls_total"))
        assert call.result().version == 1


BATCHES = [X[:2], X[:2, :1], "no rows", X[2:5]]


def check_stream(outcomes):
    first, refused, unsent, last = outcomes
    np.testing.assert_allclose(np.vstack([first.values, last.values]), BAGGED.predict_proba(X[:5]))
    assert type(refused) is type(unsent) is wc.InputError
    assert "needs (rows, 3)" in str(refused)
    assert "not str" in str(unsent)


def test_a_bad_batch_does_not_end_a_stream(running):
    check_stream(running.client.predict_stream("m", BATCHES, proba=True))

    async def batches():
        for batch in BATCHES:
            yield batch

    async def work(client):
        for source in (batches(), BATCHES):
            check_stream([each async for each in client.predict_stream("m", source, proba=True)])

    with_async_client(running.address, work)
    with grpc.insecure_channel(running.address) as channel:
        replies = channel.stream_stream("/weald.v1.ForestService/PredictStream")(
            iter([b"\xff", b""])
        )
        assert [PredictStreamResponse.FromString(each).failure.code for each in replies] == [3, 3]


def test_a_streams_source_raises_to_the_caller(running):
    outcomes = running.client.predict_stream("m", (X[: 1 // size] for size in (1, 0)))
    assert next(outcomes).values == BAGGED.predict(X[:1])
    with pytest.raises(ZeroDivisionError):
        next(outcomes)


def test_idle_streams_hold_up_neither_calls_nor_a_stop(registry):
    done = threading.Event()

    def idle():
        yield X[:1]
        done.wait()

    with ExitStack() as stack:
        stack.callback(done.set)
        with serving(registry, max_streams=2, scoring_threads=1, drain_seconds=600) as running:
            client = stack.enter_context(wc.Client(running.address))
            with closing(client.predict_stream("m", idle())) as abandoned:
                next(abandoned)
                stream = client.predict_stream("m", idle())
                next(stream)
                assert client.predict("m", X).version == 1
                with pytest.raises(wc.OverloadedError, match="2 streams open"):
                    next(client.predict_stream("m", idle()))
            until(lambda: running.server.grpc._streams._finished)
            assert next(client.predict_stream("m", [X])).version == 1
        with pytest.raises(wc.UnavailableError, match="stopping"):
            next(stream)


def test_a_failure_to_connect_suggests_its_causes(dead_address):
    with wc.Client(dead_address, retries=0) as client, pytest.raises(wc.UnavailableError) as caught:
        client.models()
    assert "gRPC port" in str(caught.value)
