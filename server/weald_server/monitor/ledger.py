"""Windows of outcomes, which span the versions that have the same features and classes."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from weald.analysis.alarm import Alarm
from weald.analysis.drift import MIN_ROWS
from weald.analysis.feedback import Sums, Verdict, judge, next_baseline
from weald.analysis.feedback.sums import moments
from weald_server.monitor.drift import MOST_FEATURES
from weald_server.monitor.messages import Graded, Subject
from weald_server.monitor.views import CalibrationPoint, OutcomeWindow, Share
from weald_server.settings import Settings


@dataclass(frozen=True)
class Ledger:
    """Replaced and never changed, so that a call that cannot be saved leaves no trace."""

    subject: Subject
    baseline: Sums | None = None
    open: Graded | None = None
    opened: float = 0.0
    saved_rows: int = 0  # of the open window

    @property
    def rows(self) -> int:
        return self.open.sums.rows if self.open else 0

    @property
    def key(self) -> str:
        return f"ledger/{self.subject.interface}"

    def plus(self, part: Graded, now: float) -> "Ledger":
        if self.open is None:
            return replace(self, open=part, opened=now)
        return replace(self, open=self.open + part)

    def is_due(self, settings: Settings, now: float) -> bool:
        """A backlog that covers enough time need not wait for that time to pass again."""
        if self.open is None or self.rows < settings.outcome_window_rows:
            return False
        seconds = max(now - self.opened, self.open.end - self.open.start)
        return seconds >= settings.outcome_window_seconds

    def close(self, alarm: Alarm, now: float) -> tuple["Ledger", Alarm, OutcomeWindow]:
        assert self.open
        graded, subject = self.open, self.subject
        sums, verdict = graded.sums, judge(graded.sums, self.baseline)
        alarm = alarm.after(verdict.severity, graded.start)
        window = OutcomeWindow(
            start=graded.start,
            time=graded.time,
            end=graded.end,
            closed=now,
            versions=graded.versions,
            rows=sums.rows,
            state=_state(verdict, alarm),
            severity=verdict.severity,
            loss_kind=subject.loss_kind,
            loss=sums.mean_loss,
            loss_baseline=verdict.baseline_loss,
            baseline_source=verdict.source,
            accuracy=sums.accuracy if subject.classes else None,
            auc=sums.auc if subject.classes == 2 else None,
            rmse=None if subject.classes else sums.mean_loss**0.5,
            calibration=tuple(
                CalibrationPoint(predicted, observed, int(rows))
                for predicted, observed, rows in sums.calibration.tolist()
            ),
            calibration_error=sums.calibration_error,
            hurting=tuple(subject.features[each] for each in verdict.hurting[:MOST_FEATURES]),
            shares=self._shares(sums, verdict),
        )
        return Ledger(subject, next_baseline(self.baseline, sums, verdict)), alarm, window

    def _shares(self, sums: Sums, verdict: Verdict) -> dict[str, Share]:
        now, before = _mean_shares(sums), _mean_shares(self.baseline)
        largest = np.argsort(-np.abs(moments(sums.shares).mean), kind="stable").tolist()
        return {
            self.subject.features[each]: Share(
                now[each] if now else None,
                before[each] if before else None,
                verdict.severities.item(each),
            )
            for each in list(dict.fromkeys([*verdict.hurting, *largest]))[:MOST_FEATURES]
        }


def _state(verdict: Verdict, alarm: Alarm) -> Literal["baseline", "stable", "suspect", "degraded"]:
    if verdict.severity >= 1:
        return "degraded" if alarm.raised else "suspect"
    return "baseline" if verdict.baseline_loss is None else "stable"


def _mean_shares(sums: Sums | None) -> list[float]:
    """Empty unless enough rows were explained to hide each of them."""
    if sums is None or sums.shares[0, 0] < MIN_ROWS:
        return []
    means: list[float] = moments(sums.shares).mean.tolist()
    return means
