"""All that the monitor knows of one model, and the saving of it."""

import logging
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field, replace

from weald.analysis.alarm import Alarm
from weald.analysis.drift import MIN_ROWS, DriftReport
from weald.errors import InputError
from weald.rollout import LIVE
from weald_server.errors import MonitorDownError
from weald_server.logs import log
from weald_server.monitor import drift, traffic, views
from weald_server.monitor.drift import OpenWindow
from weald_server.monitor.ledger import Ledger
from weald_server.monitor.messages import Counted, Outcomes
from weald_server.monitor.store import Store
from weald_server.settings import Settings
from weald_server.timing import DAY

# A verdict on traffic this old says nothing of today's.
_STALE_SECONDS = 30 * DAY
_NOT_SERVED = views.Serving(None, {}, 0.0, (), ())


@dataclass(frozen=True)
class Standing:
    """Where a model stands, after its latest windows."""

    serving: views.Serving = _NOT_SERVED
    drift_alarm: Alarm = field(default_factory=Alarm)
    drift: views.DriftWindow | None = None
    distributions: tuple[views.Distribution, ...] = ()
    outcome_alarm: Alarm = field(default_factory=Alarm)
    outcomes: views.OutcomeWindow | None = None
    lost_outcomes: int = 0


class Watched:
    """Drift is followed in memory even if it cannot be saved. Outcomes are refused then."""

    def __init__(self, name: str, store: Store, settings: Settings) -> None:
        self.name, self._store, self._settings = name, store, settings
        self.standing = Standing()
        self.windows: dict[int, OpenWindow] = {}
        self.ledgers: dict[str, Ledger] = {}  # the last that was fed comes last
        self.severities: dict[int, float] = {}  # of each version's latest window
        self.totals: Counter[str] = Counter()  # since the monitor started

    @property
    def roles(self) -> dict[str, int]:
        return _roles(self.standing.serving)

    def serve(self, serving: views.Serving, now: float) -> None:
        before, roles = self.roles, _roles(serving)
        self.standing = replace(self.standing, serving=serving)
        self.severities = {v: s for v, s in self.severities.items() if v in roles.values()}
        with suppress(MonitorDownError), self._store.writing():
            self._store.put(self.name, "standing", now, self.standing)
            for role in before | roles:
                if before.get(role) != roles.get(role):
                    change = views.VersionChange(now, role, roles.get(role), before.get(role))
                    self._store.add_event(self.name, now, role == LIVE, change)

    def count(self, counted: Counted, live: bool, now: float) -> None:
        window = self.windows.get(counted.version)
        same = window and window.published == counted.published
        if window and same and window.counts.shape == counted.counts.shape:
            window.counts = window.counts + counted.counts
            window.live |= live
        else:
            self.windows[counted.version] = OpenWindow(
                counted.version, counted.published, now, live, counted.counts
            )

    def due_windows(self, now: float) -> list[OpenWindow]:
        """Take them out. A version that is no longer in use will not fill its last one."""
        settings, in_use = self._settings, self.roles.values()
        due = [
            window
            for window in self.windows.values()
            if now - window.start >= settings.drift_window_seconds
            and (
                window.rows >= settings.drift_window_rows
                or (window.version not in in_use and now - window.start >= (not window.live) * DAY)
            )
        ]
        return [self.windows.pop(window.version) for window in due]

    def close_window(self, window: OpenWindow, report: DriftReport | None, now: float) -> None:
        """`report` is None if the window could not be judged."""
        closed = None
        if report and report.state != "too_few_rows":
            latest = self.standing.drift
            # The last window of a replaced version may close after its successor's first.
            window.live &= latest is None or latest.start <= window.start
            before = self.standing.drift_alarm if window.live else Alarm()
            alarm = before.after(drift.report_severity(report), window.start)
            closed = drift.closed(window, report, alarm, now)
            self.totals["drift_windows"] += 1
            if window.version in self.roles.values():
                self.severities[window.version] = closed.severity
            if window.live:
                self._log_change("drift", before, alarm, closed.moved)
                shown = drift.distributions(report, closed)
                self.standing = replace(
                    self.standing, drift_alarm=alarm, drift=closed, distributions=shown
                )
        with suppress(MonitorDownError), self._store.writing():
            self._store.drop(self.name, window.key)
            if closed:
                self._store.add_event(self.name, now, closed.severity, closed)
                self._store.put(self.name, "standing", now, self.standing)

    def save(self, now: float, stopping: bool = False) -> None:
        """Save the open windows that have grown enough since they were last saved."""
        with suppress(MonitorDownError):
            for window in self.windows.values():
                if _may_be_saved(window, stopping):
                    with self._store.writing():
                        saved = replace(window, saved_rows=window.rows)
                        self._store.put(self.name, window.key, now, saved)
                    window.saved_rows = window.rows
            for ledger in list(self.ledgers.values()):
                if ledger.is_due(self._settings, now) or _may_be_saved(ledger, stopping):
                    self._settle(ledger, None, now, stopping)

    def feedback(self, outcomes: Outcomes, now: float) -> bool:
        known = self._store.rows_of_call(self.name, outcomes.digest)
        if known is not None:
            if known != outcomes.rows:
                raise InputError("this id was used for other outcomes; give each call its own")
            self.totals["repeated_calls"] += 1
            return False
        ledger = self.ledgers.get(outcomes.subject.interface) or Ledger(outcomes.subject)
        if ledger.subject.bins != outcomes.subject.bins:
            raise MonitorDownError("another version's first outcomes came meanwhile; try again")
        self._settle(ledger, outcomes, now)
        self.totals["outcomes"] += outcomes.rows
        return True

    def _settle(
        self, ledger: Ledger, outcomes: Outcomes | None, now: float, stopping: bool = False
    ) -> None:
        """Add the outcomes, close what is due and save what may be: all of that, or none."""
        store, name, interface = self._store, self.name, ledger.subject.interface
        before, closed = self.standing, []
        alarm, latest = before.outcome_alarm, before.outcomes
        anew = outcomes is not None and outcomes.new_baseline
        with store.writing():
            if anew:
                if ledger.rows >= MIN_ROWS:  # those outcomes are from before the change
                    ledger, _, window = ledger.close(alarm, now)
                    closed.append(window)
                    store.settle_calls(name, interface)
                ledger, alarm, latest = replace(ledger, baseline=None), Alarm(), None
                store.put(name, ledger.key, now, replace(ledger, open=None))
            if outcomes:
                store.add_call(name, outcomes.digest, now, outcomes.rows, interface)
            for part in outcomes.parts if outcomes else [None]:
                ledger = ledger.plus(part, now) if part else ledger
                if ledger.is_due(self._settings, now):
                    ledger, alarm, latest = ledger.close(alarm, now)
                    closed.append(latest)
            if not ledger.rows or _may_be_saved(ledger, stopping):
                ledger = replace(ledger, saved_rows=ledger.rows)
                store.put(name, ledger.key, now, ledger)
                store.settle_calls(name, interface)
            for window in closed:
                store.add_event(name, window.time, window.severity, window)
            standing = replace(before, outcome_alarm=alarm, outcomes=latest)
            if closed or anew:
                store.put(name, "standing", now, standing)
        self.ledgers.pop(interface, None)
        self.standing, self.ledgers[interface] = standing, ledger
        self.totals["outcome_windows"] += len(closed)
        self._log_change("loss", before.outcome_alarm, alarm, latest.hurting if latest else ())

    def status(self, served: bool, now: float) -> views.ModelStatus:
        standing, settings = self.standing, self._settings
        live, window = standing.serving.live, standing.drift
        drift_state: views.DriftState = "too_few_rows"
        if live and not live.reference_rows:
            drift_state = "unmonitored"
        elif window and now - window.end < _STALE_SECONDS:
            drift_state = window.state
        outcome_state: views.OutcomeState = "too_few_rows" if self.ledgers else "no_outcomes"
        if standing.outcomes and standing.outcomes.state != "baseline":
            outcome_state = standing.outcomes.state

        last_day = traffic.last_day(self._store, self.name, now)
        # A model that nobody calls has only an old verdict, which must not pass for health.
        state: views.State = "healthy" if last_day.rows else "idle"
        if not (served and live):
            state = "not_serving"
        elif outcome_state == "degraded":
            state = "degraded"
        elif drift_state != "stable" and drift_state != "suspect":
            state = drift_state
        open_window = self.windows.get(live.number) if live else None
        return views.ModelStatus(
            name=self.name,
            state=state,
            serving=standing.serving,
            last_day=last_day,
            drift_state=drift_state,
            drift=window,
            drift_since=standing.drift_alarm.since,
            drift_progress=views.Progress(
                open_window.rows if open_window else 0, settings.drift_window_rows
            ),
            outcome_state=outcome_state,
            outcomes=standing.outcomes,
            outcomes_since=standing.outcome_alarm.since,
            outcome_progress=views.Progress(
                next((ledger.rows for ledger in reversed(self.ledgers.values())), 0),
                settings.outcome_window_rows,
            ),
            lost_outcomes=standing.lost_outcomes,
        )

    def _log_change(self, kind: str, old: Alarm, new: Alarm, features: tuple[str, ...]) -> None:
        if new.raised and not old.raised:
            log(f"{kind} alarm", logging.WARNING, model=self.name, features=features[:5])
        elif old.raised and not new.raised:
            log(f"{kind} alarm ended", model=self.name)


def _may_be_saved(window: OpenWindow | Ledger, last: bool) -> bool:
    """Neither a window nor, while the monitor runs, what was added to it may show one patient."""
    added = window.rows - window.saved_rows
    return added >= MIN_ROWS or (last and added > 0 and window.rows >= MIN_ROWS)


def _roles(serving: views.Serving) -> dict[str, int]:
    return ({LIVE: serving.live.number} if serving.live else {}) | serving.aliases
