"""Replicas, their one monitor, and a real Prometheus with the shipped rules and panels."""

import json
import re
import shutil
import socket
import subprocess
import urllib.parse
import urllib.request
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest
from sklearn.tree import DecisionTreeClassifier

import weald
from tests.monitor.ward import ROOM, START, patients, send_outcomes, until
from tests.outside import program
from tests.serving import ANY_PORT, certificates
from weald_client import Client, InputError, Tls, UnavailableError
from weald_server.adapters.monitor_link import RemoteMonitor
from weald_server.errors import MonitorDownError
from weald_server.monitor_server import MonitorServer
from weald_server.settings import Settings

DEPLOY = Path(__file__).parents[2] / "deploy"
AT_ONCE = {"drift_window_seconds": 0, "outcome_window_seconds": 0}


@pytest.fixture
def monitor(registry, clock, tmp_path):
    def made(grpc=ANY_PORT, **settings):
        quiet = {"report_seconds": 3600, "state": str(tmp_path / "shared"), **AT_ONCE}
        return MonitorServer(registry, Settings(grpc, ANY_PORT, **quiet | settings), clock)

    return made


@contextmanager
def prometheus(folder, targets):
    """The shipped configuration, sped up. Gives a function that calls its API."""
    config = shutil.copytree(DEPLOY / "prometheus", folder) / "prometheus.yml"
    config.write_text(config.read_text().replace("15s", "250ms"))
    (folder / "targets.yml").write_text(json.dumps([{"targets": targets}]))
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"

    def ask(path, **parameters):
        url = f"http://{address}/api/v1/{path}?{urllib.parse.urlencode(parameters)}"
        with urllib.request.urlopen(url) as reply:
            return json.load(reply)["data"]

    flags = f"--config.file={config}", f"--web.listen-address={address}"
    command = [program("prometheus"), *flags, f"--storage.tsdb.path={folder}/data"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert any("Server is ready" in line for line in process.stderr)
            yield ask
        finally:
            process.kill()


def test_three_replicas_are_judged_as_one_server(start, monitor, registry, tmp_path):
    flags, outcome = patients(900, 9)
    flags = flags.drop(columns=ROOM)
    weald.publish(registry, "long", DecisionTreeClassifier(max_depth=3).fit(flags, outcome > 0))
    X = patients(600, 1)[0]
    X[ROOM] = X[ROOM].astype(str).replace("A", "a new room")

    def traffic(servers):
        clients = [each.client for each in servers]
        for call in range(30):
            clients[call % len(clients)].predict("stay", X[20 * call : 20 * call + 20])
        for call in range(12):
            for again in (False, True):  # the retry reaches another replica
                client = clients[(call + again) % len(clients)]
                assert send_outcomes(client, 250, 20 + call, swapped=call >= 8).repeated == again
        for each in servers:
            each.server.flush()

    with start(**AT_ONCE) as alone:
        traffic([alone])
        expected = alone.server.core.monitor.history("stay")
    assert expected.status.state == "degraded"

    with ExitStack() as stack:
        central = stack.enter_context(monitor())
        replicas = [stack.enter_context(start(monitor=str(central.address))) for _ in range(3)]
        targets = [central.http.address, *(each.server.http.address for each in replicas)]
        ask = stack.enter_context(prometheus(tmp_path / "prometheus", list(map(str, targets))))
        traffic(replicas)
        central.monitor.tick()
        found = replicas[0].server.core.monitor.history("stay")
        assert (found.drift, found.outcomes) == (expected.drift, expected.outcomes)
        assert found.changes == expected.changes
        assert found.status.last_day.rows == expected.status.last_day.rows == 600
        for address in targets[:2]:
            with urllib.request.urlopen(f"http://{address}/") as dashboard:
                assert b"stay" in dashboard.read()

        replicas[0].client.feedback(
            "long", flags, outcome > 0, version=1, predicted_at=START, id="long"
        )
        with pytest.raises(InputError):
            replicas[0].client.predict("stay", [[1.0]])

        def values(query):
            return [float(each["value"][1]) for each in ask("query", query=query)["result"]]

        until(lambda: values("sum(up)") == [4] and values("weald_auc_ratio"))
        until(lambda: values('sum(weald_rows_total{model="stay", rpc="Predict"})') == [600])
        assert values('sum(weald_rows_total{model="stay", rpc="Feedback"})') == [3000]
        assert values('weald_outcomes_total{model="stay"}') == [3000]
        until(lambda: len(ask("alerts")["alerts"]) >= 2)
        assert sorted(
            (a["state"], a["annotations"]["summary"]) for a in ask("alerts")["alerts"]
        ) == [
            ("firing", f"The inputs of stay have drifted, above all {ROOM}."),
            ("firing", f"stay does worse on true outcomes, and {ROOM} has begun to hurt."),
        ]

        panels = json.loads((DEPLOY / "grafana/weald.json").read_text())["panels"]
        for query in (target["expr"] for panel in panels for target in panel.get("targets", ())):
            query = query.replace("$model", ".*").replace("$__rate_interval", "1m")
            until(lambda query=query: values(query))

        documented = (DEPLOY.parent / "docs/metrics.md").read_text()
        rules = (DEPLOY / "prometheus/alerts.yml").read_text()
        scraped = ask("metadata").keys()
        assert all(f"`{name}`" in documented or f"`{name}_total`" in documented for name in scraped)
        assert all(f"`{name}`" in documented for name in re.findall(r"weald_\w+", rules))
        for address in targets[:2]:
            with urllib.request.urlopen(f"http://{address}/metrics") as reply:
                check = [program("promtool"), "check", "metrics"]
                subprocess.run(check, input=reply.read(), check=True)


def test_the_alert_rules_pass_their_tests():
    command = [program("promtool"), "test", "rules", "alerts_test.yml"]
    subprocess.run(command, cwd=DEPLOY / "prometheus", check=True)


def test_scoring_and_its_counts_outlive_the_monitor(start, monitor, monkeypatch):
    X = patients(100, 1)[0]
    with ExitStack() as stack:
        with monitor() as first:
            replica = stack.enter_context(start(monitor=str(first.address)))
            replica.client.predict("stay", X)
            replica.server.flush()
        for _ in range(2):
            assert len(replica.client.predict("stay", X).values) == 100
            replica.server.flush()
        assert replica.metric("weald_monitor_up") == 0
        with pytest.raises(UnavailableError, match="the monitor at"):
            send_outcomes(replica.client, 60, 2)

        second = stack.enter_context(monitor(str(first.address)))
        until(lambda: replica.server.flush() or replica.metric("weald_monitor_up"))
        assert not send_outcomes(replica.client, 60, 2).repeated

        def reply_lost(link, report, send=RemoteMonitor.report):
            send(link, report)
            raise MonitorDownError("the reply was lost")

        replica.client.predict("stay", X)
        with monkeypatch.context() as patch:
            patch.setattr(RemoteMonitor, "report", reply_lost)
            replica.server.flush()
        replica.server.flush()
        status = second.monitor.history("stay").status
        assert status.drift_progress.rows == status.last_day.rows == 400


def test_the_link_needs_its_token_and_certificate(start, monitor, tmp_path):
    files, token = certificates(tmp_path), tmp_path / "token"
    (tmp_path / "tokens.toml").write_text(
        f'[replica]\ntoken = "{"r" * 20}"\nscopes = ["report"]\n'
        f'[screen]\ntoken = "{"s" * 20}"\nscopes = ["view"]\n'
    )
    own = {"tls_cert": files.client[0], "tls_key": files.client[1]}
    secure = {"tls_cert": files.server[0], "tls_key": files.server[1], "tls_client_ca": files.ca}
    with monitor(tokens=str(tmp_path / "tokens.toml"), **secure) as central:
        link = {"monitor": str(central.address), "monitor_token_file": str(token)}
        for letter, settings, reaches in [
            ("r", own, False),
            ("r", {"monitor_ca": files.ca}, False),
            ("s", {"monitor_ca": files.ca, **own}, False),
            ("r", {"monitor_ca": files.ca, **own}, True),
        ]:
            token.write_text(letter * 20 + "\n")
            with start(**link, **settings) as replica:
                replica.server.flush()
                assert replica.server.core.reporter.reaches_monitor == reaches
                assert central.monitor.overview().servers == reaches
                if reaches:
                    with Client(replica.address, tls=Tls(files.ca)) as client:
                        assert send_outcomes(client, 60, 1).rows == 60
