"""The monitor. One of these owns the windows, alarms and history of all workers and replicas."""

import errno
import hashlib
import logging
import os
import sqlite3
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from weald.analysis.drift import DriftReport
from weald.analysis.feedback import FeatureBins
from weald.errors import InputError, WealdError
from weald.registry import Registry, no_such_model
from weald_server.errors import MonitorDownError
from weald_server.logs import log
from weald_server.metrics.counts import Snapshot
from weald_server.monitor import gauges, traffic, views
from weald_server.monitor.drift import OpenWindow
from weald_server.monitor.ledger import Ledger
from weald_server.monitor.messages import Outcomes, Report
from weald_server.monitor.store import Store
from weald_server.monitor.watched import Standing, Watched
from weald_server.monitor.watchers import Watchers
from weald_server.settings import Settings
from weald_server.timing import DAY, HOUR, repeat

Clock = Callable[[], float]

_MOST_POINTS = 2000
_DISK_FULL = errno.ENOSPC, errno.EDQUOT
# A sender counts as gone when it is this late, and is forgotten once it can retry no longer.
_LATE_SECONDS, _FORGET_SECONDS = 10.0, DAY


class _Sender(NamedTuple):
    number: int
    expires: float  # by the real clock
    serving: dict[str, views.Serving]


class Monitor:
    """Safe to share between threads. `clock` gives the time of everything that is recorded."""

    def __init__(self, registry: Registry, settings: Settings, clock: Clock = time.time) -> None:
        self.watchers = Watchers(registry)
        self._settings, self._clock = settings, clock
        self._store, self._unsaved = _open_store(registry, settings)
        self._models: dict[str, Watched] = {}
        self._senders: dict[str, _Sender] = {}
        self._pruned = 0.0
        self._lock, self._ticking = threading.Lock(), threading.Lock()
        self._restore()
        self._stopping = threading.Event()
        ticks = partial(repeat, "the monitor", self.tick, settings.report_seconds, self._stopping)
        self._thread = threading.Thread(target=ticks, name="weald-monitor", daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._stopping.set()
        self._thread.join()
        with self._lock:
            for model in self._models.values():
                model.save(self._clock(), stopping=True)
            self._store.close()

    def report(self, report: Report) -> None:
        with self._lock:
            known, now = self._senders.get(report.sender), self._clock()
            if known and report.number <= known.number:
                return
            expires = time.monotonic() + (report.seconds and 2 * report.seconds + _LATE_SECONDS)
            self._senders[report.sender] = _Sender(report.number, expires, report.serving)
            for counted in report.counted:
                serving = report.serving.get(counted.model)
                model = self._model(counted.model)
                live = (serving and serving.live, model.standing.serving.live)
                model.count(counted, counted.version in [v.number for v in live if v], now)
            self._follow_majority(report.serving, now)
            with suppress(MonitorDownError), self._store.writing():
                for name, counts in report.traffic.items():
                    self._store.add_traffic(name, now, counts)

    def bins(self, model: str, interface: str) -> tuple[FeatureBins, ...] | None:
        with self._lock:
            ledger = self._model(model).ledgers.get(interface)
        return ledger.subject.bins if ledger else None

    def feedback(self, outcomes: Outcomes) -> bool:
        with self._lock:
            if self._unsaved:
                raise MonitorDownError(f"outcomes would be lost, as {self._unsaved}")
            return self._model(outcomes.model).feedback(outcomes, self._clock())

    def tick(self) -> None:
        """Close the windows that are due, and save the others. A thread does this all the time."""
        with self._ticking:
            with self._lock:
                now = self._clock()
                due = [(m, window) for m in self._models.values() for window in m.due_windows(now)]
            for model, window in due:
                report = self._judge(model.name, window)  # may read a file, so holds no lock
                with self._lock:
                    model.close_window(window, report, now)
            with self._lock:
                for model in self._models.values():
                    model.save(now)
                in_use = {(m.name, v) for m in self._models.values() for v in m.roles.values()}
                self.watchers.keep(in_use)
                if abs(now - self._pruned) >= HOUR:
                    self._prune(now)

    def overview(self) -> views.Overview:
        with self._lock:
            return self._overview()

    def history(
        self, name: str, seconds: float | None = None, points: int = 300
    ) -> views.ModelHistory:
        if not (1 <= points <= _MOST_POINTS and (seconds is None or seconds > 0)):
            raise InputError(f"a history has 1 to {_MOST_POINTS:,} points, over some seconds")
        with self._lock:
            if name not in self._models:
                raise no_such_model(name, sorted(self._models))
            model, store, end = self._models[name], self._store, self._clock()
            if seconds is None:
                seconds = max(end - (store.first_time(name) or end), HOUR)
            start = end - min(seconds, self._settings.retention_days * DAY)
            return views.ModelHistory(
                start,
                end,
                model.status(any(name in each for each in self._reporting()), end),
                traffic.series(store, name, start, end, points),
                tuple(store.events(name, views.DriftWindow, start, points)),
                model.standing.distributions,
                tuple(store.events(name, views.OutcomeWindow, start, points)),
                tuple(store.events(name, views.VersionChange, start, points)),
            )

    def snapshot(self) -> Snapshot:
        with self._lock:
            return gauges.snapshot(self._overview(), self._models)

    def _overview(self) -> views.Overview:
        reporting, now = self._reporting(), self._clock()
        served = {name for each in reporting for name in each}
        # While no server reports, there is no telling which models have been retired.
        names = sorted(served if reporting else self._models)
        return views.Overview(
            now,
            tuple(self._models[name].status(name in served, now) for name in names),
            len(reporting),
            self._unsaved or self._store.problem,
            self._settings.retention_days,
        )

    def _model(self, name: str) -> Watched:
        if name not in self._models:
            self._models[name] = Watched(name, self._store, self._settings)
        return self._models[name]

    def _reporting(self) -> list[dict[str, views.Serving]]:
        now = time.monotonic()
        return [sender.serving for sender in self._senders.values() if sender.expires > now]

    def _follow_majority(self, reported: dict[str, views.Serving], now: float) -> None:
        """Replicas see a change at different moments, and it should be recorded once."""
        for name, serving in reported.items():
            model = self._model(name)
            if serving != model.standing.serving:
                seen = [each.get(name) for each in self._reporting()]
                if seen.count(serving) > seen.count(model.standing.serving):
                    model.serve(serving, now)

    def _judge(self, name: str, window: OpenWindow) -> DriftReport | None:
        try:
            return self.watchers.get(name, window.version, window.published).judge(window.counts)
        except (WealdError, OSError) as error:
            fields = {"model": name, "version": window.version, "problem": str(error)}
            log("cannot judge a window", logging.ERROR, **fields)
            return None

    def _restore(self) -> None:
        store, now = self._store, self._clock()
        for name, standing in store.states("standing", Standing):
            self._model(name).standing = standing
        for name, window in store.states("window/", OpenWindow):
            self._model(name).windows[window.version] = window
        for name, ledger in store.states("ledger/", Ledger):
            self._model(name).ledgers[ledger.subject.interface] = ledger
        with suppress(MonitorDownError), store.writing():
            for name, rows in store.forget_waiting_calls().items():
                log(
                    "outcomes too few to be saved were lost", logging.WARNING, model=name, rows=rows
                )
                model = self._model(name)
                lost = model.standing.lost_outcomes + rows
                model.standing = replace(model.standing, lost_outcomes=lost)
                store.put(name, "standing", now, model.standing)

    def _prune(self, now: float) -> None:
        self._pruned, oldest = now, time.monotonic() - _FORGET_SECONDS
        self._senders = {name: s for name, s in self._senders.items() if s.expires > oldest}
        with suppress(MonitorDownError), self._store.writing():
            self._store.prune(now, self._settings.retention_days * DAY)


def _open_store(registry: Registry, settings: Settings) -> tuple[Store, str | None]:
    """The store, and why it is only in memory if it is. Only a mistake in --state is an error."""
    root = registry.root.resolve()
    home = Path(os.environ.get("XDG_STATE_HOME") or "~/.local/state", "weald")
    own = f"{root.name}-{hashlib.sha256(bytes(root)).hexdigest()[:12]}"
    directory = Path(os.path.expanduser(settings.state or home / own))  # noqa: PTH111 (never raises)
    try:
        store = Store(directory)
    except (OSError, sqlite3.Error) as error:
        reason = "another monitor is using it" if isinstance(error, BlockingIOError) else error
        problem = f"the history cannot be kept in {directory}: {reason}; give another --state"
        if settings.state and isinstance(error, OSError) and error.errno not in _DISK_FULL:
            raise InputError(problem) from None
        log("the history is in memory only", logging.ERROR, problem=problem)
        return Store(None), problem
    log("keeping the history", state=directory)
    return store, None
