"""Measures how far a shadow version disagrees with the one that answered, behind the calls."""

import queue
import threading
from typing import Any, NamedTuple

import numpy as np

from weald.engine import outcomes
from weald.errors import WealdError
from weald_server.core.served import Served
from weald_server.logs import log_fault
from weald_server.metrics import families

_MOST_CALLS = 256
_MOST_CELLS = 4_000_000


class Trial(NamedTuple):
    """`X` is the rows as they came, since two versions may encode a category differently."""

    shadow: Served
    answered: Served
    X: Any
    rows: int
    base_margin: Any

    @property
    def labels(self) -> tuple[str, ...]:
        return (*self.shadow.labels, str(self.answered.version))

    @property
    def cells(self) -> int:
        return self.rows * len(self.shadow.forest.schema.features)


class Shadows:
    """One thread compares what it can keep up with, and the rest is counted as skipped."""

    def __init__(self) -> None:
        self._trials: queue.SimpleQueue[Trial | None] = queue.SimpleQueue()
        self._cells = 0
        self._lock = threading.Lock()
        threading.Thread(target=self._work, name="weald-shadow", daemon=True).start()

    def offer(self, trial: Trial) -> None:
        with self._lock:
            if self._trials.qsize() < _MOST_CALLS and self._cells < _MOST_CELLS:
                self._cells += trial.cells
                self._trials.put(trial)
                return
        _skip(trial, "busy")

    def close(self) -> None:
        self._trials.put(None)

    def _work(self) -> None:
        while trial := self._trials.get():
            try:
                _compare(trial)
            except WealdError:
                _skip(trial, "refused")
            except Exception as error:
                log_fault("fault in a shadow", error, model=trial.shadow.name)
            with self._lock:
                self._cells -= trial.cells
            del trial  # or its rows would stay in memory until the next call


def _skip(trial: Trial, reason: str) -> None:
    trial.shadow.counts.add(families.SHADOW_SKIPPED, (*trial.labels, reason), trial.rows)


def _compare(trial: Trial) -> None:
    forests = trial.answered.forest, trial.shadow.forest
    ours, theirs = (forest.margin(trial.X, base_margin=trial.base_margin) for forest in forests)
    disagrees, difference = np.zeros(trial.rows, bool), np.zeros(trial.rows)
    for our, their in zip(*(forest.schema.targets for forest in forests), strict=True):
        gap = np.abs(outcomes.scores(our, ours) - outcomes.scores(their, theirs))
        difference = np.fmax(difference, gap.max(axis=1))
        if our.classes:
            disagrees |= outcomes.choices(our, ours) != outcomes.choices(their, theirs)
    counts = trial.shadow.counts
    counts.add(families.SHADOW_DISAGREEMENTS, trial.labels, int(disagrees.sum()))
    counts.add(families.SHADOW_DIFFERENCE, trial.labels, float(difference.sum()))
    counts.add(families.SHADOW_ROWS, trial.labels, trial.rows)
