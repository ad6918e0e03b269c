"""What the monitor found, in plain words: what is wrong, since when, and what to do."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import astuple, dataclass
from typing import Literal, NamedTuple, TypeVar

from weald_server.dashboard import formats
from weald_server.dashboard.formats import percent, quoted
from weald_server.monitor.drift import MOST_FEATURES
from weald_server.monitor.views import (
    DriftWindow,
    ModelHistory,
    ModelStatus,
    OutcomeWindow,
    Progress,
    Serving,
    State,
    Version,
    VersionChange,
    Viewable,
)
from weald_server.timing import DAY, MINUTE

Tone = Literal["alarm", "warning", "unknown", "fine"]
Window = TypeVar("Window", DriftWindow, OutcomeWindow)
_MOST_NAMED = 4
_OLD_OUTCOMES = 45 * DAY  # they may come once a month
_MISSING, _UNSEEN = "(missing)", "(unseen)"
_SPECIAL_BINS = {_MISSING: "blank", _UNSEEN: "a new value"}
_PREDICTION_BASELINES = {
    "held_out": "Predictions: the same cases, which the model was not trained on.",
    "cut_trees": "Predictions: the same cases, through simplified trees.",
}
_LOSS_BASELINES = {
    "held_out": "Accuracy: cases that the model was not trained on.",
    "first_feedback": "Accuracy: the first outcomes reported.",
}


class Summary(NamedTuple):
    tone: Tone
    words: str

    @property
    def urgent(self) -> bool:
        return self.tone in ("alarm", "warning")


_STATES: dict[State, Summary] = {
    "not_serving": Summary("alarm", "Not answering"),
    "degraded": Summary("alarm", "Less accurate"),
    "drifted": Summary("warning", "Inputs have changed"),
    "unmonitored": Summary("unknown", "Unmonitored"),
    "too_few_rows": Summary("unknown", "Too early to tell"),
    "idle": Summary("unknown", "No recent cases"),
    "healthy": Summary("fine", "Healthy"),
}


@dataclass(frozen=True)
class Finding:
    tone: Tone
    title: str
    detail: str
    advice: str = ""
    since: str = ""


def summary(status: ModelStatus) -> Summary:
    return _STATES[status.state]


def findings(status: ModelStatus, now: float, monitor: Viewable | None = None) -> list[Finding]:
    """The gravest first. Each feature's own date needs the `monitor`."""
    history = None
    if monitor and (starts := [*filter(None, (status.drift_since, status.outcomes_since))]):
        # Twice the alarm's age, since a faint fault may have shown before it.
        history = monitor.history(status.name, 2 * max(now - min(starts), MINUTE))
    found = [*_of_serving(status), *_Reader(status, now, history).findings()]
    return sorted(found, key=lambda each: (each.tone != "alarm", each.tone != "warning"))


def bin_name(label: str) -> str:
    return f"({_SPECIAL_BINS[label]})" if label in _SPECIAL_BINS else formats.name(label)


def version_change(change: VersionChange, now: float) -> str:
    role, time = formats.name(change.role), formats.when(change.time, now)
    if change.version is None:
        return f"{time}: version {change.previous} is no longer {role}."
    return f"{time}: version {change.version} became {role}."


def other_versions(serving: Serving) -> str:
    said = [f"{formats.name(alias)} is version {each}" for alias, each in serving.aliases.items()]
    if serving.canary_share:
        said.append(f"the canary answers {percent(serving.canary_share)} of calls")
    return "; ".join(said + [f"version {each} is held back" for each in serving.held[-3:]])


def baselines(live: Version, outcomes: OutcomeWindow | None) -> str:
    """What each check compares with."""
    said = ["Inputs: none, since there is no reference."]
    if live.prediction_baseline:
        said = [
            f"Inputs: {live.reference_rows:,} reference cases.",
            _PREDICTION_BASELINES[live.prediction_baseline],
        ]
    if source := outcomes.baseline_source if outcomes else live.loss_baseline:
        said.append(_LOSS_BASELINES[source])
    return " ".join(said)


def awaited(progress: Progress, noun: str) -> str:
    if progress.rows >= progress.rows_needed:
        return f"Enough {noun} have come. A check also waits until they span enough time."
    return f"{progress.rows:,} of the {progress.rows_needed:,} {noun} that a check needs have come."


def _of_serving(status: ModelStatus) -> Iterator[Finding]:
    problems, day = status.serving.problems, status.last_day
    if status.state == "not_serving":
        detail = " ".join(problems[:1]) or "It has no live version."
        advice = "Do not expect predictions. Ask its engineers to publish a working version."
        yield Finding("alarm", "No version of this model can answer", detail, advice)
    elif problems:
        advice = "Ask the model's engineers to publish it again."
        yield Finding("warning", "A file of this model was refused", problems[0], advice)
    if day.errors > day.calls / 100:
        detail = f"{day.errors:,} of {day.calls:,} calls in the last 24 hours got no prediction."
        advice = "Ask whoever runs the calling system to read the errors that it gets."
        yield Finding("warning", "Some calls are failing", detail, advice)


class _Reader:
    def __init__(self, status: ModelStatus, now: float, history: ModelHistory | None) -> None:
        self._status, self._now = status, now
        self._drift = [each for each in history.drift if each.live] if history else []
        self._outcomes = history.outcomes if history else ()
        drifted = status.drift if status.drift_state == "drifted" else None
        self._moved = drifted.moved if drifted else ()
        self._shown = {(e.kind, e.name): e for e in drifted.distributions} if drifted else {}

    def findings(self) -> Iterator[Finding]:
        status = self._status
        if status.state == "not_serving":
            return
        degraded = status.outcomes if status.outcome_state == "degraded" else None
        hurting = degraded.hurting if degraded else ()
        # A fault in the inputs is the likelier cause, and the easier one to mend.
        both = [each for each in hurting if each in self._moved]
        names = [*dict.fromkeys((*both, *hurting, *self._moved))]
        named = names if len(names) <= _MOST_NAMED else names[: _MOST_NAMED - 1]
        for name in named:
            yield self._input(name, name in hurting) if name in self._moved else self._harm(name)
        if rest := names[len(named) :]:
            cut_short = max(len(hurting), len(self._moved)) >= MOST_FEATURES
            yield Finding(
                "alarm" if set(rest) & set(hurting) else "warning",
                "At least " * cut_short + f"{len(rest):,} more inputs are affected",
                f"The worst are {formats.listed(rest[:3])}.",
                "Look for one cause, such as a new records system or a new group of patients.",
            )
        if degraded and not hurting:
            yield Finding(
                "alarm",
                "Predictions are further from the truth than usual",
                f"{_error(degraded)} No single input is to blame.",
                "Check how outcomes are recorded. If they are right, have the model retrained.",
                self._dated(status.outcomes_since),
            )
        if status.drift_state == "drifted" and not self._moved:
            yield Finding(
                "warning",
                "The mix of cases has changed",
                "The predictions have shifted, though no single input has.",
                "Check whether the model now serves a different group of patients.",
                self._dated(status.drift_since),
            )
        if len(names) < 2:
            yield from self._of_calm_inputs()
            yield from self._of_calm_outcomes()

    def _input(self, name: str, hurts: bool) -> Finding:
        run = _last_run(self._drift, lambda each: name in each.moved)
        shown, verb = self._shown.get(("feature", name)), "has changed"
        advice = "Check its units or codes. If the change is real, retrain the model."
        if shown is None:
            detail = "Its values are spread differently from the reference's."
        elif shown.severity < 1:
            verb = "no longer fits the other inputs"
            detail = "Its values look as usual, but they come in unusual combinations."
            advice = "Check that it is matched to the right patient."
        else:
            label, before, now = astuple(shown.moved_most)
            detail = (
                f"It is {_SPECIAL_BINS.get(label) or quoted(label)} in {percent(now)} of cases, "
                f"against {percent(before)} in the reference."
            )
            if label == _MISSING and now > before:
                verb = "is being left blank"
                advice = "Find out why it is no longer filled in, or no longer sent."
            elif label == _UNSEEN and now > before:
                verb = "has values that the model has never seen"
                advice = "Check for new or renamed codes. If they are to stay, retrain the model."
        return Finding(
            "alarm" if hurts else "warning",
            f"{quoted(name)} {verb}",
            detail + " This is making predictions worse." * hurts,
            advice,
            self._dated(run[0].start if run else None),
        )

    def _harm(self, name: str) -> Finding:
        run = _last_run(self._outcomes, lambda each: name in each.hurting)
        usual = self._status.drift_state == "stable" or bool(self._moved)
        detail = "Its values look as usual, but they" if usual else "Its values"
        detail += " no longer lead to the outcomes that they used to"
        cause = "swapped codes or a change in practice"
        if _grows([each.shares[name].severity for each in run]):
            detail, cause = f"{detail}, and the gap is growing", "a gradual change in practice"
        return Finding(
            "alarm",
            f"{quoted(name)} is making predictions worse",
            f"{detail}.",
            f"Look for {cause}. Mend the records, or else retrain the model.",
            self._dated(run[0].start if run else None),
        )

    def _of_calm_inputs(self) -> Iterator[Finding]:
        status, last = self._status, self._status.drift
        if status.drift_state == "unmonitored":
            yield Finding(
                "unknown",
                "Its inputs are not being checked",
                "It was published with no reference cases to compare them with.",
                "Ask the model's engineers to publish it again, with a reference.",
            )
        elif status.drift_state == "too_few_rows" or last is None:
            detail = awaited(status.drift_progress, "cases")
            yield Finding("unknown", "Too early to check the inputs", detail)
        elif status.drift_state == "suspect":
            which = f" in {formats.listed(last.moved)}" if last.moved else ""
            detail = f"The last check saw a small change{which}. The next will tell if it is real."
            yield Finding("unknown", "The inputs may be changing", detail, "Nothing yet.")
        elif status.drift_state == "stable":
            detail = f"The last check, of {last.rows:,} cases, ended {self._when(last.end)}."
            if status.last_day.rows:
                yield Finding("fine", "The inputs look as usual", detail)
            else:
                advice = "If it should be in use, check the system that calls it."
                yield Finding("unknown", "No cases in the last 24 hours", detail, advice)

    def _of_calm_outcomes(self) -> Iterator[Finding]:
        status, last = self._status, self._status.outcomes
        if status.serving.live and status.serving.live.loss_baseline is None:
            return
        if status.outcome_state == "no_outcomes":
            advice = "Ask the model's engineers to send outcomes through Feedback."
            detail = "No true outcomes have been reported."
            yield Finding("unknown", "Its accuracy is not being checked", detail, advice)
        elif status.outcome_state == "too_few_rows" or last is None:
            detail = awaited(status.outcome_progress, "outcomes")
            if last:
                detail = f"The first outcomes have set the usual accuracy. {detail}"
            yield Finding("unknown", "Too early to check its accuracy", detail)
        elif status.outcome_state == "suspect":
            detail = "The last check was a little worse than usual. The next will tell if it lasts."
            yield Finding("unknown", "Its accuracy may be dropping", detail, "Nothing yet.")
        elif status.outcome_state == "stable":
            detail = f"{_error(last)} That is for cases up to {self._when(last.end)}."
            if self._now - last.closed > _OLD_OUTCOMES:
                advice = "Ask the model's engineers whether outcomes are still being sent."
                yield Finding("unknown", "Its accuracy has not been checked lately", detail, advice)
            else:
                yield Finding("fine", "It is as accurate as usual", detail)

    def _dated(self, time: float | None) -> str:
        return "" if time is None else f"Since {self._when(time)}"

    def _when(self, time: float) -> str:
        return formats.when(time, self._now)


def _last_run(windows: Sequence[Window], failed: Callable[[Window], bool]) -> list[Window]:
    """The latest failures in a row. A faint fault passes now and then, so one pass is no end."""
    run: list[Window] = []
    passed = 0
    for window in reversed(windows):
        passed = 0 if failed(window) else passed + 1
        if passed > 1:
            break
        if not passed:
            run.append(window)
    return run[::-1]


def _grows(severities: Sequence[float]) -> bool:
    third = len(severities) // 3
    return third > 1 and sum(severities[-third:]) > 2 * sum(severities[:third])


def _error(window: OutcomeWindow) -> str:
    usual = window.loss_baseline
    if window.accuracy is not None:
        rise = window.loss / usual - 1 if usual else 0
        worse = f", and its error is {percent(rise)} above the usual" * (window.severity >= 1)
        return f"It is right in {percent(window.accuracy)} of cases{worse if rise > 0 else ''}."
    against = f", against a usual {formats.number(math.sqrt(usual))}" if usual else ""
    return f"Its typical error is {formats.number(math.sqrt(window.loss))}{against}."
