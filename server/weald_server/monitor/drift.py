"""Windows of traffic: while they are open, and as they are shown."""

from dataclasses import dataclass

from weald.analysis.alarm import Alarm
from weald.analysis.drift import DriftReport, Finding
from weald.model.arrays import Integers
from weald_server.monitor.views import Bin, Distribution, DriftWindow

# Bounds the history and the Prometheus series of a wide model.
MOST_FEATURES = 100
_MOST_DISTRIBUTIONS = 5


@dataclass
class OpenWindow:
    version: int
    published: str
    start: float
    live: bool
    counts: Integers
    saved_rows: int = 0

    @property
    def rows(self) -> int:
        return int(self.counts[0].sum())

    @property
    def key(self) -> str:
        return f"window/{self.version}"


def closed(window: OpenWindow, report: DriftReport, alarm: Alarm, end: float) -> DriftWindow:
    """`alarm` is as this window leaves it."""
    worst = report.by_drift[: MOST_FEATURES // 2]
    relied_on = sorted(report.by_drift, key=lambda each: -each.reliance)
    kept = list({each.name: each.severity for each in (*worst, *relied_on)}.items())
    moved = [each for each in report.by_drift if each.name in report.features[:_MOST_DISTRIBUTIONS]]
    return DriftWindow(
        start=window.start,
        end=end,
        version=window.version,
        live=window.live,
        rows=report.rows,
        state="drifted" if alarm.raised else "suspect" if report.alarm else "stable",
        severity=report_severity(report),
        moved=tuple(report.features[:MOST_FEATURES]),
        features=dict(kept[:MOST_FEATURES]),
        predictions=max(each.severity for each in report.predictions),
        joint=report.joint.severity if report.joint else 0.0,
        distributions=tuple(_distribution(each, report) for each in moved),
    )


def report_severity(report: DriftReport) -> float:
    findings = *report.by_drift, *report.predictions, report.joint
    return max((each.severity for each in findings if each), default=0.0)


def distributions(report: DriftReport, window: DriftWindow) -> tuple[Distribution, ...]:
    features = (each for each in report.by_drift if each.name in window.features)
    return tuple(_distribution(each, report) for each in (*report.predictions, *features))


def _distribution(finding: Finding, report: DriftReport) -> Distribution:
    return Distribution(
        finding.name,
        "prediction" if any(finding is each for each in report.predictions) else "feature",
        finding.severity,
        finding.distance,
        finding.reliance,
        tuple(Bin(*each) for each in finding.bins),
        Bin(*finding.moved_most),
    )
