"""What the monitor shows: plain data, which `msgspec.json.encode` takes as it is.

Times are seconds since 1970, and series run from old to new. Every name and label is users' text.
A severity of 1 or more means that a test has failed, whatever the size of the window.
"""

from dataclasses import dataclass
from typing import Literal, Protocol

# The worst that applies, in this order.
State = Literal[
    "not_serving", "degraded", "drifted", "unmonitored", "too_few_rows", "idle", "healthy"
]
# "suspect" is one window that failed mildly. It becomes an alarm if the next one fails too.
DriftState = Literal["unmonitored", "too_few_rows", "stable", "suspect", "drifted"]
OutcomeState = Literal["no_outcomes", "too_few_rows", "stable", "suspect", "degraded"]


@dataclass(frozen=True)
class Version:
    """A version in use, and where its baselines come from."""

    number: int
    published: str  # RFC 3339, or empty
    task: Literal["regression", "classification", "anomaly"]
    features: int
    reference_rows: int  # 0 if it is unmonitored
    prediction_baseline: Literal["held_out", "cut_trees"] | None
    loss_baseline: Literal["held_out", "first_feedback"] | None  # None if it has no loss


@dataclass(frozen=True)
class Serving:
    """How a model is served."""

    live: Version | None
    aliases: dict[str, int]
    canary_share: float
    held: tuple[int, ...]
    problems: tuple[str, ...]  # a sentence for each file that was refused


@dataclass(frozen=True)
class Progress:
    """How far the open window has come."""

    rows: int
    rows_needed: int


@dataclass(frozen=True)
class Traffic:
    """The scoring calls of `seconds` from `time`. Latencies are seconds, or None with no calls."""

    time: float
    seconds: float
    calls: int
    rows: int
    errors: int
    p50: float | None
    p99: float | None


@dataclass(frozen=True)
class Bin:
    label: str
    reference: float  # the share of the reference's rows
    current: float  # and of the window's


@dataclass(frozen=True)
class Distribution:
    """A feature or a column of predictions: the reference beside one window."""

    name: str
    kind: Literal["feature", "prediction"]
    severity: float
    distance: float
    reliance: float  # its share of the model's importance
    bins: tuple[Bin, ...]
    moved_most: Bin


@dataclass(frozen=True)
class DriftWindow:
    start: float
    end: float
    version: int
    live: bool  # whether the version was live; only such windows set the model's state
    rows: int
    state: Literal["stable", "suspect", "drifted"]
    severity: float  # the worst of all its tests
    moved: tuple[str, ...]  # worst first
    features: dict[str, float]  # severities; of a wide model, the 100 worst or most relied on
    predictions: float  # severities too
    joint: float
    distributions: tuple[Distribution, ...]  # of up to five that moved


@dataclass(frozen=True)
class CalibrationPoint:
    """A group of rows with like predictions."""

    predicted: float
    observed: float
    rows: int


@dataclass(frozen=True)
class Share:
    """A feature's part in the mean loss. A negative share helps."""

    share: float | None  # None where the model has no SHAP values
    baseline: float | None
    severity: float  # from 1 up, the feature has begun to hurt


@dataclass(frozen=True)
class OutcomeWindow:
    """`start`, `time` and `end` are the first, mean and last time of the predictions."""

    start: float
    time: float
    end: float
    closed: float  # when its outcomes had arrived
    versions: tuple[int, ...]
    rows: int
    state: Literal["baseline", "stable", "suspect", "degraded"]
    severity: float  # the worst of the loss's and the features'
    loss_kind: Literal["log_loss", "squared_error"]
    loss: float
    loss_baseline: float | None
    baseline_source: Literal["held_out", "first_feedback"]
    accuracy: float | None  # for classifiers
    auc: float | None  # for two classes, if both occur
    rmse: float | None  # for regressions
    calibration: tuple[CalibrationPoint, ...]
    calibration_error: float  # the mean gap between predicted and observed
    hurting: tuple[str, ...]  # worst first
    shares: dict[str, Share]  # of a wide model, the 100 worst or largest


@dataclass(frozen=True)
class VersionChange:
    time: float
    role: str  # "live" or an alias
    version: int | None  # None when the role ended
    previous: int | None


@dataclass(frozen=True)
class ModelStatus:
    name: str
    state: State
    serving: Serving
    last_day: Traffic

    drift_state: DriftState
    drift: DriftWindow | None  # the latest that was live
    drift_since: float | None  # the start of the present run of failed windows
    drift_progress: Progress

    outcome_state: OutcomeState
    outcomes: OutcomeWindow | None  # the latest
    outcomes_since: float | None
    outcome_progress: Progress
    lost_outcomes: int  # taken, too few to be stored, and gone with a restart


@dataclass(frozen=True)
class Overview:
    time: float
    models: tuple[ModelStatus, ...]  # by name
    servers: int  # the workers and replicas that are reporting
    history_problem: str | None  # why the history is not being saved
    retention_days: float


@dataclass(frozen=True)
class ModelHistory:
    """Where there are more windows than points, each span of time shows its worst."""

    start: float
    end: float
    status: ModelStatus
    traffic: tuple[Traffic, ...]  # evenly spaced, with zeros where there were no calls
    drift: tuple[DriftWindow, ...]
    # Those of `status.drift`: its predictions, then its features, worst first.
    distributions: tuple[Distribution, ...]
    outcomes: tuple[OutcomeWindow, ...]
    changes: tuple[VersionChange, ...]


class Viewable(Protocol):
    """`core.monitor`, in this process or another. Calls block, and may raise MonitorDownError."""

    def overview(self) -> Overview: ...

    def history(self, name: str, seconds: float | None = None, points: int = 300) -> ModelHistory:
        """The last `seconds`, or all that is kept. NotFoundError if there is no such model."""
        ...
