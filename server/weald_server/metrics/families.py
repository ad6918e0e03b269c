"""The metrics of serving. docs/metrics.md describes them."""

from weald_server.metrics.counts import Family

_VERSION = ("model", "version")
_CALL = (*_VERSION, "rpc")
_SHADOW = (*_VERSION, "against")
_SECONDS = (
    50e-6,
    100e-6,
    250e-6,
    500e-6,
    0.001,
    0.0025,
    0.005,
    0.01,
    0.025,
    0.05,
    0.1,
    0.25,
    1,
    10,
)

CALLS = Family("weald_calls_total", "counter", "Calls, failed ones included.", _CALL)
ERRORS = Family("weald_errors_total", "counter", "Failed calls, by status.", (*_CALL, "code"))
ROWS = Family("weald_rows_total", "counter", "Rows in calls that succeeded.", _CALL)
DURATION = Family(
    "weald_call_duration_seconds", "histogram", "Time spent answering a call.", _CALL, _SECONDS
)
QUEUED = Family(
    "weald_queued_calls", "gauge", "Calls that wait for a thread.", ("lane",), adds=True
)
OVERLOADED = Family(
    "weald_overloaded_calls_total", "counter", "Calls refused by a full queue.", ("lane",)
)
DENIED = Family("weald_denied_calls_total", "counter", "Calls that were not let in.", ("reason",))

LOADED = Family("weald_model_loaded", "gauge", "1 for each version in memory.", _VERSION)
ROLE = Family("weald_model_role", "gauge", "1 for live and for each alias.", (*_VERSION, "role"))
CANARY_SHARE = Family("weald_canary_ratio", "gauge", "The canary's share of calls.", ("model",))
HELD = Family("weald_model_held", "gauge", "1 for a version that awaits promotion.", _VERSION)
REFUSED = Family("weald_model_refused_files", "gauge", "Files that cannot be loaded.", ("model",))
MISSING = Family(
    "weald_model_files_missing", "gauge", "1 while served from files that are gone.", ("model",)
)
REGISTRY_UP = Family("weald_registry_up", "gauge", "Whether the registry could be read.")
READY = Family("weald_ready", "gauge", "Whether the server is ready for calls.")
MONITOR_UP = Family("weald_monitor_up", "gauge", "Whether counts reach the monitor.")
WORKERS = Family("weald_workers", "gauge", "Workers that are ready.")
WORKER_DEATHS = Family("weald_worker_deaths_total", "counter", "Workers that had to be replaced.")
BUILD = Family(
    "weald_build_info", "gauge", "What is running.", ("weald", "python", "numba", "grpcio", "cpu")
)

SHADOW_ROWS = Family("weald_shadow_rows_total", "counter", "Rows compared.", _SHADOW)
SHADOW_DISAGREEMENTS = Family(
    "weald_shadow_disagreements_total", "counter", "Rows given another class.", _SHADOW
)
SHADOW_DIFFERENCE = Family(
    "weald_shadow_difference_total",
    "counter",
    "The sum over rows of the largest absolute difference in a probability or value.",
    _SHADOW,
)
SHADOW_SKIPPED = Family(
    "weald_shadow_skipped_rows_total", "counter", "Rows not compared.", (*_SHADOW, "reason")
)
