"""This process's memory, CPU time and open files, in a form that adds up between workers."""

from prometheus_client import ProcessCollector

from weald_server.metrics.counts import Family, Snapshot

_FAMILIES = {
    family.name: family
    for family in (
        Family("weald_process_cpu_seconds_total", "counter", "CPU time."),
        Family("weald_process_resident_memory_bytes", "gauge", "Memory in use.", adds=True),
        Family("weald_process_open_fds", "gauge", "Open files.", adds=True),
    )
}
_COLLECTOR = ProcessCollector(namespace="weald", registry=None)


def snapshot() -> Snapshot:
    samples = (sample for metric in _COLLECTOR.collect() for sample in metric.samples)
    return {(_FAMILIES[each.name], ()): [each.value] for each in samples if each.name in _FAMILIES}
