"""Trains the hospital's models, and sends its months through a server's RPCs."""

import os
import time
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from weald.training import train
from weald_client import Client
from weald_server.demo import hospital
from weald_server.demo.hospital import Cases
from weald_server.server import Server
from weald_server.timing import DAY

RETRAINING_DAY = 35
_TRAINING_ROWS = 5000


class Model(NamedTuple):
    name: str
    simulate: Callable[[int, np.random.Generator, int], Cases]
    days_late: int  # how long its outcomes take to be known
    min_leaf: int


MINUTES = Model("surgery-minutes", hospital.surgeries, 1, 12)
READMISSION = Model("readmission", hospital.discharges, 30, 40)
MODELS = (MINUTES, READMISSION)


class Calendar:
    """A clock that starts months ago, and is the real one once the replay has caught up."""

    def __init__(self) -> None:
        self.day = 0

    def __call__(self) -> float:
        return time.time() - max(hospital.DAYS - self.day - 0.5, 0) * DAY


class _Scored(NamedTuple):
    cases: Cases
    version: int
    time: float


def publish(registry: str | os.PathLike[str], model: Model, rng: np.random.Generator) -> int | None:
    cases = model.simulate(_TRAINING_ROWS, rng, 0)
    table = {**cases.rows, "outcome": cases.outcomes}
    options: dict[str, Any] = {"trees": 25, "min_leaf": model.min_leaf, "split_features": 0.7}
    return train(table, "outcome", registry=registry, name=model.name, **options).version


def replay(
    server: Server,
    client: Client,
    registry: str | os.PathLike[str],
    calendar: Calendar,
    rng: np.random.Generator,
) -> Iterator[int]:
    """Yields each day's number, once the monitor has seen that day."""
    awaited: dict[Model, deque[_Scored]] = {model: deque() for model in MODELS}
    for day in range(hospital.DAYS):
        calendar.day = day
        if day == RETRAINING_DAY:
            publish(registry, MINUTES, rng)
            server.core.catalog.poll()
        server.flush()
        for model, scored in awaited.items():
            cases = model.simulate(hospital.cases_today(rng), rng, day)
            version = client.predict(model.name, cases.rows).version
            scored.append(_Scored(cases, version, calendar()))
            if len(scored) > model.days_late:
                (rows, outcomes), version, at = scored.popleft()
                client.feedback(
                    model.name, rows, outcomes, version=version, predicted_at=at, id=f"day {day}"
                )
        server.core.reporter.flush()  # windows close with the day, in the next turn
        yield day
    calendar.day = hospital.DAYS
    server.flush()
