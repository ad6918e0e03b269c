"""The metrics of all of one server's workers, so that any of them can answer a scrape."""

import threading
from dataclasses import astuple
from functools import cache
from operator import add, sub

from weald_server.metrics import families
from weald_server.metrics.counts import Family, Labels, Snapshot, merge

Series = list[tuple[Family, Labels, list[float]]]

_one_of = cache(Family)


def to_series(snapshot: Snapshot) -> Series:
    return [(*key, list(map(float, values))) for key, values in snapshot.items()]


def to_snapshot(series: Series) -> Snapshot:
    """Families are compared by identity, which they lose between processes."""
    distinct = {family.name: family for family, _, _ in series}
    known = {name: _one_of(*astuple(family)) for name, family in distinct.items()}
    return {(known[family.name], labels): values for family, labels, values in series}


class Siblings:
    """A total never falls, though a worker dies or unloads a version that another keeps."""

    def __init__(self) -> None:
        self._latest: dict[int, Snapshot] = {}
        self._totals: Snapshot = {}
        self._lock = threading.Lock()

    def update(self, worker: int, snapshot: Snapshot) -> None:
        with self._lock:
            before, self._latest[worker] = self._latest.get(worker, {}), snapshot
            for key, values in snapshot.items():
                if key[0].kind == "gauge":
                    continue
                gain = list(map(sub, values, before[key])) if key in before else values
                gain = values if min(gain) < 0 else gain  # it was loaded again
                total = self._totals.get(key)
                self._totals[key] = list(map(add, total, gain)) if total else gain

    def forget(self, worker: int) -> None:
        with self._lock:
            self._latest.pop(worker, None)

    def snapshot(self) -> Snapshot:
        with self._lock:
            gauges = merge(
                {key: values for key, values in each.items() if key[0].kind == "gauge"}
                for each in self._latest.values()
            )
            loaded = {labels for family, labels in gauges if family.name == families.LOADED.name}
            self._totals = {
                (family, labels): values
                for (family, labels), values in self._totals.items()
                if family.labels[:2] != families.LOADED.labels
                or not labels[1]
                or labels[:2] in loaded
            }
            return gauges | self._totals
