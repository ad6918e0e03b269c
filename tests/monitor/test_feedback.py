"""True outcomes, through a real server."""

import resource
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pytest

import weald
from tests.monitor import ward
from tests.monitor.ward import DAY, ROOM, START, patients, send_outcomes
from weald_client import InputError, NotFoundError, OverloadedError, UnavailableError


def history(running):
    return running.server.core.monitor.history("stay")


def test_a_late_swap_is_named_across_versions(start, clock, registry):
    for seed in (1, 2, 3):
        ward.publish(registry, seed=seed, monitored=seed == 3)
    clock.now = START + 60 * DAY
    with start() as running:
        for day in range(20):
            arguments = {"at": START + day * DAY, "version": 1 + day // 7, "swapped": day >= 10}
            send_outcomes(running.client, 100, 100 + day, **arguments)
        found = history(running)
        assert [each.versions for each in found.outcomes] == [(1,), (1, 2), (2, 3), (3,)]
        assert [each.hurting for each in found.outcomes] == [(), (), (ROOM,), (ROOM,)]
        assert [each.state for each in found.outcomes[:2]] == ["baseline", "stable"]
        assert (found.status.state, found.status.outcomes_since) == ("degraded", START + 10 * DAY)
        assert found.outcomes[2].time == pytest.approx(START + 12 * DAY)
        assert running.metric("weald_loss_alarm") == 1
        assert running.metric("weald_loss_blame_info", feature=ROOM) == 1

        for day in (20, 21):
            arguments = {"at": START + day * DAY, "swapped": True, "new_baseline": day == 20}
            send_outcomes(running.client, 500, 100 + day, **arguments)
            clock.now += DAY
            running.server.flush()
        assert [each.state for each in history(running).outcomes[4:]] == ["baseline", "stable"]
        assert running.metric("weald_loss_alarm") == 0


def test_a_backlog_is_cut_into_windows_by_its_times(start, clock, registry):
    X, y = patients(1600, 1)
    times = pd.to_datetime(START - 60.0 * np.arange(1600), unit="s")
    with start() as running:
        running.client.feedback("stay", X, y, version=1, predicted_at=times, id="backlog")
        windows = history(running).outcomes
    assert [each.rows for each in windows] == [500, 500, 600]
    assert windows[-1].end == START
    errors = weald.load(registry, "stay").predict(X) - y
    assert windows[-1].rmse == pytest.approx(np.sqrt(np.mean(errors[:600] ** 2)))


def test_outcomes_one_at_a_time_give_what_one_call_does(start, tmp_path):
    X, y = patients(50, 1)
    at, found = datetime.fromtimestamp(START, UTC), []
    for size in (1, 50):
        settings = {"outcome_window_rows": 50, "outcome_window_seconds": 0}
        with start(state=str(tmp_path / str(size)), **settings) as running:
            for row in range(0, 50, size):
                part = slice(row, row + size)
                running.client.feedback(
                    "stay", X[part], y[part], version=1, predicted_at=at, id=str(row)
                )
            (window,) = history(running).outcomes
            found.append([window.loss, *(each.share for each in window.shares.values())])
    assert found[0] == pytest.approx(found[1])


def test_a_call_counts_once_and_a_loss_is_never_silent(start):
    with start() as running:
        assert not send_outcomes(running.client, 30, 1).repeated
        assert send_outcomes(running.client, 30, 1).repeated
        assert running.metric("weald_rows_total", rpc="Feedback") == 30
        with pytest.raises(InputError, match="other outcomes"):
            send_outcomes(running.client, 31, 1)
    with start() as running:
        assert history(running).status.lost_outcomes == 30
        assert running.metric("weald_lost_outcomes_total") == 30
        assert not send_outcomes(running.client, 30, 1).repeated
        send_outcomes(running.client, 30, 2)
        send_outcomes(running.client, 1, 3)
    with start() as running:
        status = history(running).status
        assert (status.outcome_progress.rows, status.lost_outcomes) == (61, 30)
        assert send_outcomes(running.client, 1, 3).repeated


def test_outcomes_in_another_versions_bins_are_not_added(start, registry, monkeypatch):
    ward.publish(registry, seed=1)
    with start() as running:
        send_outcomes(running.client, 60, 1)
        with monkeypatch.context() as patch:  # as on a replica that asked before that call ended
            patch.setattr(running.server.monitor, "bins", lambda *_: None)
            with pytest.raises(UnavailableError, match="try again"):
                send_outcomes(running.client, 60, 2, version=2)
        assert not send_outcomes(running.client, 60, 2, version=2).repeated
        assert history(running).status.outcome_progress.rows == 120


def test_stuck_feedback_holds_up_nothing_else(start, monkeypatch):
    X, release = patients(60, 1)[0], threading.Event()
    with start(feedback_queue=1) as running, ThreadPoolExecutor(2) as pool:
        arrived = []

        def stuck(outcomes):
            arrived.append(outcomes)
            return release.wait()

        monkeypatch.setattr(running.server.monitor, "feedback", stuck)
        try:
            calls = [pool.submit(send_outcomes, running.client, 60, 1)]
            ward.until(lambda: arrived)
            calls.append(pool.submit(send_outcomes, running.client, 60, 2))
            ward.until(lambda: running.metric("weald_queued_calls", lane="feedback"))
            with pytest.raises(OverloadedError):
                send_outcomes(running.client, 60, 3)
            assert len(running.client.predict("stay", X).values) == 60
            assert running.client.drift("stay", X).rows == 60
            assert not any(call.done() for call in calls)
        finally:
            release.set()
        assert [call.result().rows for call in calls] == [60, 60]


@contextmanager
def full_disk():
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (4096, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)


def test_a_full_disk_refuses_outcomes_and_stops_nothing_else(start, clock):
    X = patients(300, 1)[0]
    with start(drift_window_seconds=0) as running:
        send_outcomes(running.client, 60, 1)
        running.client.drift("stay", X)
        with full_disk():
            running.client.predict("stay", X.assign(age=X["age"] + 3))
            running.server.flush()
            with pytest.raises(UnavailableError, match="cannot be saved"):
                send_outcomes(running.client, 60, 2)
            assert running.metric("weald_history_up") == 0
            assert running.metric("weald_drift_alarm") == 1
        assert not send_outcomes(running.client, 60, 2).repeated
        assert history(running).status.outcome_progress.rows == 120
        assert running.metric("weald_history_up") == 1


def test_a_state_directory_has_one_monitor(start):
    with start(), pytest.raises(weald.errors.InputError, match="another monitor"), start():
        pass
    with start(state=""), start(state="") as second:
        assert second.metric("weald_history_up") == 0
        with pytest.raises(UnavailableError, match="--state"):
            send_outcomes(second.client, 60, 1)


def test_a_damaged_history_does_not_stop_scoring(start, tmp_path):
    (tmp_path / "state").mkdir()
    (tmp_path / "state/history.sqlite").write_text("not a database " * 100)
    with start() as running:
        assert len(running.client.predict("stay", patients(3, 1)[0]).values) == 3
        assert "not a database" in running.server.monitor.overview().history_problem
    assert (tmp_path / "state/history.sqlite").read_text() == "not a database " * 100


def test_bad_feedback_is_refused_whole(start):
    X, y = patients(3, 1)
    good = {"labels": y, "version": 1, "predicted_at": START, "id": "a"}
    with start() as running:
        for change, error, words in [
            ({"id": ""}, InputError, "needs an id"),
            ({"id": None}, InputError, "needs an id"),
            ({"version": 9}, NotFoundError, "no version"),
            ({"labels": None}, InputError, "their labels"),
            ({"labels": [[1.0], [1.0, 2.0]]}, InputError, "column or table"),
            ({"labels": y[:2]}, InputError, "each of the 3 rows"),
            ({"labels": [1.0, np.nan, 2.0]}, InputError, "row 1"),
            ({"labels": [1.0, 2.0, 1e200]}, InputError, "row 2"),
            ({"predicted_at": START * 1000}, InputError, "not milliseconds"),
            ({"predicted_at": [START] * 2}, InputError, "one for each"),
            ({"predicted_at": "yesterday"}, InputError, "must be dates"),
            ({"predicted_at": pd.to_datetime([None] * 3)}, InputError, "missing"),
            ({"base_margin": [1.0]}, InputError, "base_margin"),
        ]:
            with pytest.raises(error, match=words):
                running.client.feedback("stay", X, **good | change)
        assert history(running).status.outcome_state == "no_outcomes"
