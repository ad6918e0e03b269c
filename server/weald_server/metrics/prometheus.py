"""The one Prometheus collector."""

from collections.abc import Callable, Iterable
from itertools import accumulate

from prometheus_client import CollectorRegistry
from prometheus_client.metrics_core import Metric
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

from weald_server.metrics.counts import Family, Snapshot


def registry_of(snapshot: Callable[[], Snapshot]) -> CollectorRegistry:
    registry = CollectorRegistry()
    registry.register(_SnapshotCollector(snapshot))
    return registry


class _SnapshotCollector(Collector):
    def __init__(self, snapshot: Callable[[], Snapshot]) -> None:
        self._snapshot = snapshot

    def collect(self) -> Iterable[Metric]:
        metrics: dict[Family, Metric] = {}
        for (family, values), array in self._snapshot().items():
            if family not in metrics:
                name = family.name.removesuffix("_total")
                metrics[family] = Metric(name, family.meaning, family.kind)
            add, labels = metrics[family].add_sample, dict(zip(family.labels, values, strict=True))
            if family.kind != "histogram":
                add(family.name, labels, array[0])
                continue
            bounds = map(floatToGoString, (*family.buckets, float("inf")))
            for bound, count in zip(bounds, accumulate(array[:-1]), strict=True):
                add(f"{family.name}_bucket", labels | {"le": bound}, count)
            add(f"{family.name}_count", labels, sum(array[:-1]))
            add(f"{family.name}_sum", labels, array[-1])
        return metrics.values()
