import gc
import os
import shutil
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import grpc
import pytest

import weald
import weald_client as wc
from tests import trials
from tests.forests import awkward_rows, random_model
from tests.serving import serving
from tests.trials import X, model_of, until
from weald.registry import Registry
from weald.rollout import add_version
from weald_client.calls import prediction
from weald_server.core import catalog


@pytest.fixture
def registry(tmp_path):
    add_version(Registry(tmp_path / "registry"), "m", model_of(1))
    return tmp_path / "registry"


def test_no_call_fails_through_fifty_stormy_publishes(registry):
    with serving(registry, poll_seconds=0.01, connection_seconds=0.5) as running:
        assert trials.stormy_rollouts(registry, running.address, 50) > 50
        assert running.metric("weald_errors_total") == 0
        assert running.metric("weald_model_loaded") <= 1 + 8


def test_sustained_overload_is_refused_and_health_is_answered(registry, monkeypatch):
    predict, queued = weald.Forest.predict, []
    with serving(registry, scoring_threads=2, scoring_queue=8) as running:

        def slowly(*arguments, **options):  # so that capacity is at most 50 calls a second
            queued.append(running.server.core.lanes["scoring"].waiting)
            time.sleep(0.04)
            return predict(*arguments, **options)

        monkeypatch.setattr(weald.Forest, "predict", slowly)
        request = prediction.predict("m", X).request.SerializeToString()
        calls, health = trials.overload(
            running.address, "/weald.v1.ForestService/Predict", request, rate=250, seconds=1.5
        )
        assert (calls.keys(), health.keys()) == ({"OK", "RESOURCE_EXHAUSTED"}, {True})
        assert max(queued) <= 8
        assert running.metric("weald_overloaded_calls_total") == len(calls["RESOURCE_EXHAUSTED"])
        assert running.client.predict("m", X).version == 1


def test_calls_leave_nothing_behind(registry):
    def objects_after(rounds):
        for number in range(rounds):
            running.client.predict("m", X[:1])
            with suppress(wc.NotFoundError):
                running.client.predict(f"nobody{number}", X)
            list(running.client.predict_stream("m", [X, X[:, :1]]))
        gc.collect()
        return len(gc.get_objects())

    with serving(registry) as running:
        before = objects_after(30)
        assert objects_after(200) - before < 200


def test_a_model_is_retired_once_it_has_been_absent_long_enough(registry):
    weald.publish(registry, "other", weald.Forest(model_of(2)))
    with serving(registry, absence_seconds=0.05) as running:
        forest = weakref.ref(running.server.core.catalog.route("m").live.forest)
        shutil.rmtree(registry / "m")
        running.poll()
        assert running.client.predict("m", X).version == 1
        assert running.metric("weald_model_files_missing", model="m") == 1
        time.sleep(0.06)
        running.poll()
        with pytest.raises(wc.NotFoundError, match="holds other"):
            running.client.predict("m", X)
        assert running.metric("weald_model_loaded") == 1
        until(lambda: gc.collect() >= 0 and forest() is None)


def test_loading_old_versions_delays_no_other_call(registry, monkeypatch):
    for version in range(2, 8):
        add_version(Registry(registry), "m", model_of(version))
    release, warmed = threading.Event(), catalog.warmed
    monkeypatch.setattr(catalog, "warmed", lambda *each: release.wait() and warmed(*each))

    def scoring_threads():
        return {each for each in threading.enumerate() if each.name == "weald-scoring"} - others

    others = set(threading.enumerate())
    with serving(registry, scoring_threads=1) as running, ThreadPoolExecutor(6) as pool:
        try:
            old = [pool.submit(running.client.predict, "m", X, version=v) for v in range(1, 7)]
            until(lambda: len(scoring_threads()) == 7)
            assert running.client.predict("m", X, timeout=20).version == 7
        finally:
            release.set()
        assert [call.result().version for call in old] == [1, 2, 3, 4, 5, 6]
        until(lambda: len(scoring_threads()) == 1)


def test_lone_rows_are_counted_as_rows_in_bulk_are(tmp_path):
    forest = weald.Forest(random_model(0, [9, 20], categories=(5,)))
    rows = awkward_rows(forest.model, 300)
    weald.publish(tmp_path, "m", forest, reference=rows)
    with serving(tmp_path, report_seconds=3600) as running:
        tally = running.server.core.catalog.route("m").live.tally
        running.client.predict("m", rows[:70])
        bulk = tally.take()
        for row in rows[:70]:
            running.client.predict("m", row[None])
        assert bulk.any()
        assert (tally.take() == bulk).all()


def test_callers_that_never_send_their_requests_hold_up_nobody(registry):
    over = threading.Event()

    def nothing():
        over.wait()
        yield from ()

    with serving(registry, scoring_threads=2) as running:
        with grpc.insecure_channel(running.address) as channel:
            start = channel.stream_unary("/weald.v1.ForestService/Predict")
            stalled = [start.future(nothing()) for _ in range(6)]
            try:
                until(lambda: running.server.core.lanes["scoring"].waiting)
                assert running.client.predict("m", X, timeout=20).version == 1
                assert not any(call.done() for call in stalled)
                priorities = {
                    os.getpriority(os.PRIO_PROCESS, each.native_id)
                    for each in threading.enumerate()
                    if each.name == "weald-scoring" and each.is_alive()
                }
                assert priorities == {os.nice(0)}
            finally:
                over.set()
        until(lambda: not running.server.core.lanes["scoring"]._relief)
