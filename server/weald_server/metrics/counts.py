"""Metrics as plain arrays of counts."""

import threading
from bisect import bisect_left
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Literal

Labels = tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Family:
    """A metric. A histogram's array is a count for each bucket, one for the rest, and the sum.

    If the series belong to one version, the labels begin with "model" and "version".
    """

    name: str
    kind: Literal["counter", "gauge", "histogram"]
    meaning: str
    labels: Labels = ()
    buckets: tuple[float, ...] = ()
    adds: bool = False  # for a gauge: the workers' values add up


Snapshot = dict[tuple[Family, Labels], list[float]]


def merge(snapshots: Iterable[Snapshot]) -> Snapshot:
    """Add up counters and histograms, and take the largest of most gauges."""
    merged: Snapshot = {}
    for snapshot in snapshots:
        for key, values in snapshot.items():
            adds = key[0].adds or key[0].kind != "gauge"
            combine: Callable[[tuple[float, float]], float] = sum if adds else max
            known = merged.get(key)
            merged[key] = list(map(combine, zip(known, values, strict=True)) if known else values)
    return merged


class Counts:
    """Counters and histograms. Safe to share between threads."""

    def __init__(self) -> None:
        self._series: Snapshot = {}
        self._lock = threading.Lock()

    def add(self, family: Family, labels: Labels, amount: float = 1) -> None:
        with self._lock:
            self._series.setdefault((family, labels), [0])[0] += amount

    def observe(self, family: Family, labels: Labels, value: float) -> None:
        with self._lock:
            array = self._series.get((family, labels))
            if array is None:
                array = self._series[family, labels] = [0] * (len(family.buckets) + 2)
            array[bisect_left(family.buckets, value)] += 1
            array[-1] += value

    def snapshot(self) -> Snapshot:
        with self._lock:
            return {key: array.copy() for key, array in self._series.items()}
