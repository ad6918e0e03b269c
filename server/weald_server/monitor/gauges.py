"""The monitor's metrics. docs/metrics.md describes them."""

from collections.abc import Iterator
from typing import get_args

from weald_server.metrics.counts import Family, Labels, Snapshot
from weald_server.monitor import views
from weald_server.monitor.watched import Watched

Series = Iterator[tuple[Family, Labels, float | None]]


def _gauge(name: str, meaning: str, *labels: str) -> Family:
    return Family(f"weald_{name}", "gauge", meaning, ("model", *labels))


SERVERS = Family("weald_monitor_servers", "gauge", "Workers and replicas that are reporting.")
HISTORY_UP = Family("weald_history_up", "gauge", "Whether the history is being saved.")
STATE = _gauge("model_state", "1 for the model's state, and 0 for the others.", "state")
TOTALS = {
    name: Family(f"weald_{name}_total", "counter", meaning, ("model",))
    for name, meaning in {
        "drift_windows": "Windows of traffic that were judged.",
        "outcome_windows": "Windows of outcomes that were judged.",
        "outcomes": "Outcomes that were counted.",
        "repeated_calls": "Feedback calls that had been counted before.",
    }.items()
}
LOST = Family("weald_lost_outcomes_total", "counter", "Too few to save at a restart.", ("model",))

DRIFT_ALARM = _gauge("drift_alarm", "1 while the traffic has drifted.")
DRIFT_BLAME = _gauge("drift_blame_info", "The feature that moved most.", "feature")
DRIFT = _gauge("drift_severity", "The latest window's worst; 1 or more fails.", "of")
FEATURE_DRIFT = _gauge("feature_drift_severity", "1 or more if the feature moved.", "feature")
VERSION_DRIFT = _gauge("version_drift_severity", "Of each version in use.", "version")
WINDOW_ROWS = _gauge("window_rows", "Rows in the latest window.", "kind")
OPEN_ROWS = _gauge("open_window_rows", "Rows in the open window.", "kind")
WINDOW_CLOSED = _gauge("window_closed_timestamp_seconds", "When the latest window closed.", "kind")

LOSS_ALARM = _gauge("loss_alarm", "1 while the loss has risen or a feature hurts.")
LOSS_BLAME = _gauge("loss_blame_info", "The feature that hurts most clearly.", "feature")
LOSS = _gauge("loss", "The mean log loss or squared error of the latest window of outcomes.")
LOSS_BASELINE = _gauge("loss_baseline", "What the loss is compared with.", "source")
ACCURACY = _gauge("accuracy_ratio", "The share of rows given their true class.")
AUC = _gauge("auc_ratio", "The area under the ROC curve.")
RMSE = _gauge("rmse", "The root of the mean squared error.")
CALIBRATION = _gauge("calibration_error", "The mean gap between predicted and observed.")
SHARE = _gauge("feature_loss_share", "A feature's part in the loss; negative helps.", "feature")
FEATURE_LOSS = _gauge("feature_loss_severity", "1 or more if the feature hurts.", "feature")


def snapshot(overview: views.Overview, models: dict[str, Watched]) -> Snapshot:
    series: Snapshot = {
        (SERVERS, ()): [overview.servers],
        (HISTORY_UP, ()): [overview.history_problem is None],
    }
    for status in overview.models:
        model = models[status.name]
        for family, labels, value in (*_state(status, model), *_drift(status), *_loss(status)):
            if value is not None:
                series[family, (status.name, *labels)] = [value]
    return series


def _state(status: views.ModelStatus, model: Watched) -> Series:
    for state in get_args(views.State):
        yield STATE, (state,), status.state == state
    for name, family in TOTALS.items():
        yield family, (), model.totals[name]
    yield LOST, (), status.lost_outcomes
    for version, severity in model.severities.items():
        yield VERSION_DRIFT, (str(version),), severity


def _drift(status: views.ModelStatus) -> Series:
    yield DRIFT_ALARM, (), status.drift_state == "drifted"
    yield OPEN_ROWS, ("drift",), status.drift_progress.rows
    window = status.drift
    if window is None or status.drift_state in ("unmonitored", "too_few_rows"):
        return
    yield WINDOW_ROWS, ("drift",), window.rows
    yield WINDOW_CLOSED, ("drift",), window.end
    yield DRIFT, ("features",), max(window.features.values(), default=0)
    yield DRIFT, ("predictions",), window.predictions
    yield DRIFT, ("joint",), window.joint
    for feature in window.moved[:1]:
        yield DRIFT_BLAME, (feature,), 1
    for feature, severity in window.features.items():
        yield FEATURE_DRIFT, (feature,), severity


def _loss(status: views.ModelStatus) -> Series:
    yield LOSS_ALARM, (), status.outcome_state == "degraded"
    yield OPEN_ROWS, ("outcomes",), status.outcome_progress.rows
    if (window := status.outcomes) is None:
        return
    yield WINDOW_ROWS, ("outcomes",), window.rows
    yield WINDOW_CLOSED, ("outcomes",), window.closed
    yield LOSS, (), window.loss
    yield LOSS_BASELINE, (window.baseline_source,), window.loss_baseline
    yield ACCURACY, (), window.accuracy
    yield AUC, (), window.auc
    yield RMSE, (), window.rmse
    yield CALIBRATION, (), window.calibration_error
    for feature in window.hurting[:1]:
        yield LOSS_BLAME, (feature,), 1
    for feature, share in window.shares.items():
        yield SHARE, (feature,), share.share
        yield FEATURE_LOSS, (feature,), share.severity
