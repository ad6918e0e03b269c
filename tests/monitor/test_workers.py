"""`weald serve --workers` and `weald monitor`, in processes of its own."""

import json
import os
import signal
import subprocess
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from prometheus_client.parser import text_string_to_metric_families

import weald
from tests.monitor.ward import patients, send_outcomes, until
from tests.serving import ANY_PORT, WEALD, serving, serving_process
from weald_client import Client
from weald_server.metrics import families
from weald_server.metrics.siblings import Siblings


def metric(ready, name, **labels):
    with urllib.request.urlopen(f"http://{ready['http']}/metrics") as reply:
        scraped = text_string_to_metric_families(reply.read().decode())
    samples = (sample for family in scraped for sample in family.samples if sample.name == name)
    return sum(sample.value for sample in samples if labels.items() <= sample.labels.items())


def logged(process, event):
    return next(entry for entry in map(json.loads, process.stderr) if entry["event"] == event)


def is_running(pid):
    try:
        return "zombie" not in Path(f"/proc/{pid}/status").read_text()
    except (FileNotFoundError, ProcessLookupError):
        return False


def test_workers_are_one_server_that_outlives_any_of_them(registry, tmp_path):
    X, state = patients(300, 1)[0], str(tmp_path / "state")
    X = X.assign(pulse=X["pulse"] + 3)
    expected = weald.load(registry, "stay").predict(X)
    flags = "--workers", "2", "--report-seconds", "0.05", "--drift-window-seconds", "0"
    flags += "--drift-window-rows", "6000", "--state", state
    with serving_process(registry, *flags) as (process, ready), Client(ready["grpc"]) as client:
        for _ in range(21):
            with Client(ready["grpc"]) as anew:  # so that both workers get calls
                anew.predict("stay", X)
        until(lambda: all(metric(ready, "weald_rows_total") == 6300 for _ in range(8)))
        until(lambda: metric(ready, "weald_drift_blame_info", feature="pulse") == 1)
        assert metric(ready, "weald_monitor_servers") == metric(ready, "weald_workers") == 2
        send_outcomes(client, 60, 2)
        with urllib.request.urlopen(f"http://{ready['http']}/") as dashboard:
            assert b"pulse" in dashboard.read()

        taken = [WEALD, "serve", registry, "--workers", "2", "--grpc", ready["grpc"]]
        refused = subprocess.run([*taken, "--http", ANY_PORT], capture_output=True, text=True)
        assert "cannot listen" in refused.stderr

        with ThreadPoolExecutor(4) as pool:
            calls = [pool.submit(client.predict, "stay", X) for _ in range(200)]
            calls[20].result()
            os.kill(ready["workers"][0], signal.SIGKILL)
            assert all(np.array_equal(call.result().values, expected) for call in calls)
        assert logged(process, "a worker died")["worker"] == ready["workers"][0]
        workers = ready["workers"][1], logged(process, "worker ready")["worker"]
        until(lambda: metric(ready, "weald_workers") == 2)
        assert metric(ready, "weald_worker_deaths_total") == 1
        assert metric(ready, "weald_rows_total", rpc="Predict") >= 6300

        process.kill()
        until(lambda: not any(map(is_running, workers)))

    with serving(registry, state=state) as restarted:
        status = restarted.server.core.monitor.history("stay").status
        assert (status.state, status.outcome_progress.rows) == ("drifted", 60)
        assert send_outcomes(restarted.client, 60, 2).repeated


def test_a_hung_worker_is_replaced(registry, tmp_path):
    flags = "--workers", "2", "--hung-seconds", "2", "--state", str(tmp_path / "state")
    with serving_process(registry, *flags) as (process, ready):
        hung, sound = ready["workers"]
        os.kill(hung, signal.SIGSTOP)
        assert logged(process, "a worker hangs")["worker"] == hung
        assert logged(process, "a worker died")["worker"] == hung
        assert logged(process, "worker ready")["worker"] not in (hung, sound)
        assert is_running(sound)


def test_sigterm_drains_every_worker_and_keeps_their_counts(registry, tmp_path):
    state = str(tmp_path / "state")
    flags = "--workers", "2", "--report-seconds", "3600", "--state", state
    with serving_process(registry, *flags) as (process, ready), Client(ready["grpc"]) as client:
        client.predict("stay", patients(70, 1)[0])
        process.terminate()
        events = [json.loads(line)["event"] for line in process.stderr]
        assert (process.wait(), events.count("worker stopped"), events[-1]) == (0, 2, "stopped")
    with serving(registry, state=state) as restarted:
        assert restarted.server.core.monitor.history("stay").status.drift_progress.rows == 70


def test_a_killed_monitor_has_every_outcome_or_says_how_many_it_lost(start, registry, tmp_path):
    state = str(tmp_path / "monitor")
    command = [WEALD, "monitor", registry, "--grpc", ANY_PORT, "--http", ANY_PORT, "--state", state]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            with start(monitor=logged(process, "ready")["grpc"]) as replica:
                for seed, rows in enumerate([30, 30, 7]):
                    send_outcomes(replica.client, rows, seed)
        finally:
            process.kill()
    with start(state=state) as restarted:
        status = restarted.server.monitor.history("stay").status
        assert (status.outcome_progress.rows, status.lost_outcomes) == (60, 7)
        repeated = [send_outcomes(restarted.client, *call).repeated for call in [(30, 1), (7, 2)]]
        assert repeated == [True, False]


def test_the_workers_totals_never_fall():
    calls, loaded = (families.CALLS, ("m", "1", "Predict")), (families.LOADED, ("m", "1"))
    siblings = Siblings()
    for worker, snapshot, total in [
        (1, {loaded: [1], calls: [5]}, [5]),
        (2, {loaded: [1], calls: [3]}, [8]),
        (1, {}, [8]),  # it unloads the version
        (1, {loaded: [1], calls: [2]}, [10]),
        (1, {loaded: [1], calls: [1]}, [11]),  # and again, between two reports
        (1, {}, [11]),
        (2, {}, None),
    ]:
        siblings.update(worker, snapshot)
        assert siblings.snapshot().get(calls) == total
