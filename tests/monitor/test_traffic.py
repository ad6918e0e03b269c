"""Windows on live traffic, through a real server."""

import gc
import sqlite3
import tracemalloc

import numpy as np
import pytest
from sklearn.ensemble import RandomForestRegressor

import weald
from tests.monitor import ward
from tests.monitor.ward import DAY, patients
from weald.registry import Registry
from weald.rollout import Rollouts
from weald_client import NotApplicableError


def status(running, name="stay"):
    return running.server.core.monitor.history(name).status


def window(running, clock, X, **options):
    running.client.predict("stay", X, **options)
    running.server.flush()
    clock.now += 900
    running.server.flush()
    return status(running)


def test_a_window_needs_both_its_rows_and_its_time(start, clock):
    with start() as running:
        assert window(running, clock, patients(249, 1)[0]).state == "too_few_rows"
        assert status(running).drift_progress.rows == 249
        running.client.predict("stay", patients(1, 2)[0])
        running.server.flush()
        assert (status(running).state, status(running).drift.rows) == ("healthy", 250)

        running.client.predict("stay", patients(5000, 3)[0])
        running.server.flush()
        clock.now += 899
        running.server.flush()
        assert status(running).drift.rows == 250
        clock.now += 31 * DAY
        running.server.flush()
        assert (status(running).state, status(running).drift.rows) == ("idle", 5000)
        assert running.metric("weald_model_state", state="idle") == 1
        assert "No recent cases" in running.get("/")
        clock.now += 31 * DAY
        assert status(running).state == "too_few_rows"


def test_traffic_the_rpc_and_the_library_agree(start, clock, registry):
    X = patients(300, 1)[0]
    X.loc[:90, "weight"] = np.nan
    expected = weald.load(registry, "stay").drift(X)
    with start() as running:
        reply = running.client.drift("stay", X)
        assert (reply.alarm, reply.features) == (True, ["weight"])
        assert [f.severity for f in reply.by_drift] == [f.severity for f in expected.by_drift]
        assert reply.joint.severity == expected.joint.severity
        assert running.client.drift("stay", X[:49]).by_drift == []

        for row in range(100):
            running.client.predict("stay", X[row : row + 1])
        found = window(running, clock, X[100:])
        assert found.state == "drifted"
        assert found.drift.features == {f.name: f.severity for f in expected.by_drift}
        assert found.drift.distributions[0].moved_most.label == "(missing)"
        assert running.metric("weald_drift_alarm", model="stay") == 1
        assert running.metric("weald_drift_blame_info", feature="weight") == 1
        assert running.metric("weald_feature_drift_severity", feature="weight") > 2

        assert window(running, clock, patients(300, 2)[0]).state == "healthy"
        history = running.server.core.monitor.history("stay")
        assert [each.state for each in history.drift] == ["drifted", "stable"]
        assert sum(each.calls for each in history.traffic) == history.status.last_day.calls == 102
        assert sum(each.rows for each in history.traffic) == 600
        assert 0 < history.status.last_day.p50 <= history.status.last_day.p99


def test_a_mild_change_needs_two_windows(start, clock):
    with start() as running:
        states = []
        for seed in (1, 2):
            X = patients(5000, seed)[0]
            states.append(window(running, clock, X.assign(pulse=X["pulse"] + 0.28)).drift_state)
        assert states == ["suspect", "drifted"]
        assert status(running).drift_since == ward.START


def test_only_real_predictions_count(start, clock):
    X, _ = patients(300, 1)
    with start() as running:
        running.client.explain("stay", X)
        running.client.drift("stay", X)
        found = window(running, clock, X, test_call=True)
        assert (found.drift, found.drift_progress.rows) == (None, 0)


def test_a_model_without_a_reference_is_unmonitored(start, registry):
    ward.publish(registry, "bare", monitored=False)
    with start() as running:
        assert status(running, "bare").state == "unmonitored"
        with pytest.raises(NotApplicableError, match="unmonitored"):
            running.client.drift("bare", patients(60, 1)[0])


def test_versions_come_and_go(start, clock, registry):
    with start() as running:
        running.client.predict("stay", patients(100, 1)[0])
        ward.publish(registry, seed=1)
        running.poll()
        assert window(running, clock, patients(10, 2)[0]).drift.version == 1  # its last, small one

        Rollouts(Registry(registry), "stay").set_alias("old", 1)
        running.poll()
        running.server.flush()
        X = patients(300, 3)[0]
        assert window(running, clock, X.assign(age=X["age"] + 3), version="old").state == "healthy"
        assert running.metric("weald_version_drift_severity", version="1") > 2

        Rollouts(Registry(registry), "stay").drop_alias("old")
        Rollouts(Registry(registry), "stay").remove(1)
        running.poll()
        running.server.flush()
        assert 'version="1"' not in running.get("/metrics")
        changes = running.server.core.monitor.history("stay").changes
        assert [(each.role, each.previous, each.version) for each in changes] == [
            ("live", None, 1),
            ("live", 1, 2),
            ("old", None, 1),
            ("old", 1, None),
        ]


def test_history_outlives_a_restart_but_not_its_retention(start, clock):
    X = patients(300, 1)[0]
    with start() as running:
        window(running, clock, X.assign(age=X["age"] + 3))
        running.client.predict("stay", X[:60])
    with start(retention_days=10) as running:
        before = running.server.core.monitor.history("stay")
        assert (before.status.state, before.status.drift_progress.rows) == ("drifted", 60)
        assert (len(before.drift), len(before.changes), len(before.distributions)) == (1, 1, 5)
        clock.now += 11 * DAY
        running.server.flush()
    with start() as running:
        after = running.server.core.monitor.history("stay", 100 * DAY)
        assert not after.drift
        assert not any(each.calls for each in after.traffic)


def test_a_few_patients_are_never_saved(start, clock, tmp_path):
    with start() as running:
        window(running, clock, patients(49, 1)[0])
        ward.send_outcomes(running.client, 49, 2)
        assert "weald_feature_" not in running.get("/metrics")
        assert "weald_loss{" not in running.get("/metrics")
    with sqlite3.connect(tmp_path / "state/history.sqlite") as database:
        assert database.execute("select key from states").fetchall() == [("standing",)]
        assert database.execute("select kind from events").fetchall() == [("VersionChange",)]
    assert b"call 2" not in (tmp_path / "state/history.sqlite").read_bytes()


def test_a_long_history_shows_the_worst_of_each_span(start, clock):
    with start(drift_window_rows=50) as running:
        for seed in range(12):
            X = patients(60, seed)[0]
            window(running, clock, X.assign(age=X["age"] + 5 * (seed == 4)))
        shown = running.server.core.monitor.history("stay", points=3).drift
        assert len(shown) == 3
        assert [each.moved[:1] for each in shown if each.state == "drifted"] == [("age",)]


def test_memory_does_not_grow_with_traffic(start, clock):
    X = patients(2000, 1)[0]
    with start() as running:
        sizes = []
        tracemalloc.start()
        for _ in range(3):
            for _ in range(10):
                window(running, clock, X)
            gc.collect()
            sizes.append(tracemalloc.get_traced_memory()[0])
        tracemalloc.stop()
    assert sizes[2] - sizes[1] < X.memory_usage().sum() / 2


def test_a_wide_model_has_few_series(start, clock, registry):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(120, 2000)), rng.normal(size=120)
    model = RandomForestRegressor(3, max_depth=3, max_features=0.01).fit(X, y)
    weald.publish(registry, "wide", model, reference=X)
    with start(drift_window_rows=50, outcome_window_rows=50, outcome_window_seconds=0) as running:
        running.client.feedback("wide", X, y, version=1, predicted_at=clock.now, id="a")
        running.client.predict("wide", X + 9)
        running.server.flush()
        clock.now += DAY
        running.server.flush()
        assert status(running, "wide").state == "drifted"
        assert 300 < running.get("/metrics").count('model="wide"') < 400
