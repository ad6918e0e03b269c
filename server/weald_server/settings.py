"""What can be set about a server. Each field is a flag of `weald serve`, and a WEALD_ variable."""

from dataclasses import dataclass, field
from typing import Any, TypeVar

Value = TypeVar("Value")
MIB = 1 << 20


def _setting(default: Value, meaning: str, **bounds: Any) -> Value:
    return field(default=default, metadata={"help": meaning, **bounds})


@dataclass(frozen=True)
class Settings:
    grpc: str = _setting("127.0.0.1:8500", "Where gRPC listens. Port 0 takes any free port.")
    http: str = _setting("127.0.0.1:8501", "Where HTTP listens.")
    connection_seconds: float = _setting(
        60.0, "When a gRPC client is asked to reconnect, which spreads it anew.", min=0.1, max=1e6
    )

    tokens: str = _setting("", "A TOML file of named tokens and their scopes.")
    tls_cert: str = _setting("", "A PEM certificate chain, which puts both ports on TLS.")
    tls_key: str = _setting("", "That certificate's key.")
    tls_client_ca: str = _setting("", "The authorities whose certificates callers must show.")
    allow_anonymous: bool = _setting(False, "Listen beyond loopback with no authentication.")

    poll_seconds: float = _setting(1.0, "How often the registry is read.", min=0.01)
    absence_seconds: float = _setting(
        300.0, "How long files must be missing from a registry before that counts.", min=0
    )
    spare_versions: int = _setting(8, "Versions kept loaded besides those in use.", min=1)
    spare_mib: int = _setting(512, "The total size of those versions' files.", min=0)

    scoring_threads: int = _setting(8, "Quick calls that run at once.", min=1)
    scoring_queue: int = _setting(512, "Quick calls that may wait.", min=1)
    analysis_threads: int = _setting(2, "Slow calls that run at once.", min=1)
    analysis_queue: int = _setting(32, "Slow calls that may wait.", min=1)
    max_streams: int = _setting(256, "Streams that are open at once.", min=1)

    workers: int = _setting(1, "Processes that share the ports.", min=1, max=1024)
    hung_seconds: float = _setting(60.0, "How long a worker may show no sign of life.", min=1)
    monitor: str = _setting("", "The gRPC address of `weald monitor`. By default one is built in.")
    monitor_token_file: str = _setting("", "A file that holds this server's token for it.")
    monitor_ca: str = _setting("", "The authorities of its certificate; this turns TLS on.")

    state: str = _setting("", "The monitor's directory. By default, one in ~/.local/state/weald.")
    retention_days: float = _setting(730.0, "How long the history is kept.", min=1)
    report_seconds: float = _setting(1.0, "How often counts go to the monitor.", min=0.01)
    drift_window_rows: int = _setting(250, "The fewest rows in a window of traffic.", min=50)
    drift_window_seconds: float = _setting(900.0, "The least time that it is open.", min=0)
    outcome_window_rows: int = _setting(500, "The fewest rows in a window of outcomes.", min=50)
    outcome_window_seconds: float = _setting(3600.0, "The least time that it covers.", min=0)
    feedback_queue: int = _setting(64, "Feedback calls that may wait.", min=1)

    max_message_mib: int = _setting(256, "The largest request or reply.", min=1, max=2047)
    max_rows: int = _setting(1_000_000, "The most rows in a call.", min=1)
    max_cpu_seconds: float = _setting(60.0, "The most estimated CPU time for a call.", min=0)
    max_model_mib: int = _setting(4096, "The largest model file.", min=1)

    drain_delay_seconds: float = _setting(
        0.0, "After SIGTERM, how long new calls are still taken while not ready.", min=0
    )
    drain_seconds: float = _setting(25.0, "How long calls then have to finish.", min=0)
