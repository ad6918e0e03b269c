"""What the demo does and says, in order."""

import json
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from weald_client import Client
from weald_server.dashboard import formats, words
from weald_server.demo import hospital
from weald_server.demo.replay import (
    MINUTES,
    MODELS,
    READMISSION,
    RETRAINING_DAY,
    Calendar,
    publish,
    replay,
)
from weald_server.monitor.views import ModelStatus, Viewable
from weald_server.server import Server
from weald_server.settings import Settings

_GOING_HOME = [
    {"age": 81, "nights": 9, "admissions": 3, "medicines": 11},
    {"age": 72, "nights": 6, "admissions": 3, "medicines": 7},
    {"age": 34, "nights": 1, "admissions": 0, "medicines": 2},
]


class Voice(NamedTuple):
    say: Callable[[str], None]
    table: Callable[[Iterable[Sequence[object]], Sequence[str]], None]


@contextmanager
def told(settings: Settings, voice: Voice) -> Iterator[Server]:
    """Tell the story, and leave its server running."""
    rng, calendar = np.random.default_rng(0), Calendar()
    with tempfile.TemporaryDirectory(prefix="weald-demo-") as home:
        registry = Path(home, "registry")
        for model in MODELS:
            version = publish(registry, model, rng)
            voice.say(f"Trained a random forest, and published {model.name} version {version}.")
        settings = replace(settings, state=str(Path(home, "state")))
        with (
            Server(registry, settings, calendar) as server,
            Client(str(server.grpc.address)) as client,
        ):
            voice.say(f"Serving gRPC on {server.grpc.address}.")
            _call(client, voice, rng)
            voice.say("")
            voice.say(f"Replaying {hospital.DAYS} simulated days through Predict and Feedback.")
            _narrate(
                replay(server, client, registry, calendar, rng), server.monitor, calendar, voice
            )
            _conclude(server.monitor, voice)
            yield server


def grpcurl(server: Server) -> str:
    request = json.dumps({"model": READMISSION.name, "rows": {"records": _GOING_HOME[:1]}})
    method = "weald.v1.ForestService/PredictProba"
    return f"grpcurl -plaintext -d '{request}' {server.grpc.address} {method}"


def _call(client: Client, voice: Voice, rng: np.random.Generator) -> None:
    patients = [f"patient {number + 1}" for number in range(len(_GOING_HOME))]

    def show(
        title: str, names: Iterable[str], rows: Iterable[Any], headings: Iterable[str]
    ) -> None:
        voice.say("")
        cells = ([name, *map(_cell, row)] for name, row in zip(names, rows, strict=True))
        voice.table(cells, [title, *headings])

    surgeries = hospital.surgeries(len(patients), rng).rows
    minutes = client.predict(MINUTES.name, surgeries, test_call=True).values.round().astype(int)
    shown = {name: surgeries[name] for name in ("procedure", "operating room", "anaesthesia")}
    show("Predict", patients, zip(*shown.values(), minutes, strict=True), [*shown, "minutes"])

    chances = client.predict_proba(READMISSION.name, _GOING_HOME, test_call=True)
    rows = ([*each.values(), *row] for each, row in zip(_GOING_HOME, chances.values, strict=True))
    show("PredictProba", patients, rows, [*_GOING_HOME[0], *chances.classes])

    importance = client.importance(MINUTES.name)
    show("Importance", importance.values, zip(importance.values.values()), [importance.kind])
    show("Similarity", patients, client.similarity(READMISSION.name, _GOING_HOME).values, patients)


def _cell(value: object) -> object:
    return f"{value:.2f}" if isinstance(value, float) else value


def _narrate(days: Iterable[int], monitor: Viewable, calendar: Calendar, voice: Voice) -> None:
    """The hospital's events are known beforehand. The monitor's are read as they come."""
    events = {fault.day: fault.story for fault in hospital.FAULTS}
    events[RETRAINING_DAY] = f"{MINUTES.name} is retrained, and its new version goes live."
    heard = set()
    for day in days:
        at = formats.local(calendar())
        if day in events:
            voice.say(f"  {at:%d %b}  hospital  {events[day]}")
        for status in monitor.overview().models:
            for alarm in _alarms(status):
                if alarm not in heard:
                    heard.add(alarm)
                    voice.say(f"  {at:%d %b}  monitor   {alarm}")


def _alarms(status: ModelStatus) -> Iterator[str]:
    if status.drift and status.drift_state == "drifted":
        for name in status.drift.moved or ["the mix of cases"]:
            yield f"Drift alarm on {status.name}: {name}"
    if status.outcomes and status.outcome_state == "degraded":
        for name in status.outcomes.hurting or ["no single feature"]:
            yield f"Loss alarm on {status.name}: {name}"


def _conclude(monitor: Viewable, voice: Voice) -> None:
    overview = monitor.overview()
    for status in overview.models:
        voice.say("")
        voice.say(f"{status.name}: {words.summary(status).words}")
        for finding in words.findings(status, overview.time, monitor):
            since = f" {finding.since}." if finding.since else ""
            voice.say(f"  {finding.title}.{since}")
