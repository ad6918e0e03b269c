"""Sends a process's counts to the monitor, behind the calls. It is the same wherever that is."""

import logging
import threading
import uuid
from operator import add, sub

from weald.errors import WealdError
from weald_server.core.catalog import Catalog
from weald_server.core.served import Served
from weald_server.core.watch import Route
from weald_server.logs import log
from weald_server.metrics import families
from weald_server.monitor import views
from weald_server.monitor.messages import Counted, Link, Report
from weald_server.settings import Settings

_SCORING = {"Predict", "PredictProba", "PredictStream", "ModelInfer"}
_NO_TRAFFIC = [0] * (3 + len(families.DURATION.buckets))


class Reporter:
    """While the monitor is away, counts add up here, and take no more memory as they do."""

    def __init__(self, catalog: Catalog, monitor: Link, settings: Settings) -> None:
        self.name = uuid.uuid4().hex
        self.reaches_monitor = True
        self._catalog, self._monitor, self._seconds = catalog, monitor, settings.report_seconds
        self._reported: dict[Served, list[int]] = {}  # each loaded version's traffic so far
        self._traffic: dict[str, list[int]] = {}
        self._counted: dict[tuple[str, int, str], Counted] = {}
        self._number = 0
        self._unconfirmed: Report | None = None
        self._lock = threading.Lock()

    def flush(self, last: bool = False) -> None:
        with self._lock:
            try:
                self._gather()
                # It may have been taken, so it goes again unchanged.
                if self._unconfirmed:
                    self._monitor.report(self._unconfirmed)
                self._unconfirmed = self._next_report(last)
                self._monitor.report(self._unconfirmed)
                self._unconfirmed = None
            except WealdError as error:
                if self.reaches_monitor:
                    log("cannot reach the monitor", logging.WARNING, problem=str(error))
                self.reaches_monitor = False
            else:
                if not self.reaches_monitor:
                    log("the monitor is back")
                self.reaches_monitor = True

    def _gather(self) -> None:
        """From the versions that are loaded, and those that were until lately."""
        loaded, reported = self._catalog.loaded(), {}
        for served in {*loaded, *self._reported}:
            reported[served] = total = _traffic(served)
            new = list(map(sub, total, self._reported.get(served, _NO_TRAFFIC)))
            if any(new):
                known = self._traffic.get(served.name, _NO_TRAFFIC)
                self._traffic[served.name] = list(map(add, known, new))
            if served.tally and (counts := served.tally.take())[0].any():
                key = served.name, served.version, served.forest.model.origin.published
                earlier = self._counted.get(key)
                self._counted[key] = Counted(*key, counts + earlier.counts if earlier else counts)
        self._reported = {served: reported[served] for served in loaded}

    def _next_report(self, last: bool) -> Report:
        self._number += 1
        serving = {name: _serving(route) for name, route in self._catalog.routes.items()}
        traffic, counted = self._traffic, list(self._counted.values())
        self._traffic, self._counted = {}, {}
        seconds = 0.0 if last else self._seconds
        return Report(self.name, self._number, seconds, serving, traffic, counted)


def _traffic(served: Served) -> list[int]:
    rows, errors, *calls = _NO_TRAFFIC
    for (family, labels), values in served.counts.snapshot().items():
        if labels[2] not in _SCORING:
            continue
        if family is families.ROWS:
            rows += int(values[0])
        elif family is families.ERRORS:
            errors += int(values[0])
        elif family is families.DURATION:
            calls = list(map(add, calls, values))
    return [rows, errors, *calls]


def _serving(route: Route) -> views.Serving:
    live, rollout = _version(route.live) if route.live else None, route.rollout
    return views.Serving(live, rollout.aliases, rollout.canary_share, route.held, route.problems)


def _version(served: Served) -> views.Version:
    model = served.forest.model
    reference, task = model.reference, model.schema.task
    profile, loss = (reference.profile, reference.loss) if reference else (None, None)
    held_out = loss is not None and loss.source == "held_out"
    return views.Version(
        number=served.version,
        published=model.origin.published,
        task=task,
        features=sum(each.kind != "ignored" for each in model.schema.features),
        reference_rows=reference.rows if reference and profile else 0,
        prediction_baseline=profile.prediction_source if profile else None,
        loss_baseline=None if task == "anomaly" else "held_out" if held_out else "first_feedback",
    )
