"""weald monitor"""

from pathlib import Path
from typing import Annotated, Any

import typer

from weald_server.command.serve import with_settings
from weald_server.settings import Settings

_SETTINGS = """
    grpc http tokens tls_cert tls_key tls_client_ca allow_anonymous state retention_days
    drift_window_rows drift_window_seconds outcome_window_rows outcome_window_seconds
"""


@with_settings(lambda name: name in _SETTINGS.split())
def monitor(
    registry: Annotated[
        Path, typer.Argument(envvar="WEALD_REGISTRY", help="The registry that the replicas serve.")
    ],
    **settings: Any,
) -> None:
    """Run the one monitor of several servers. They name its gRPC port with --monitor."""
    from weald_server import logs
    from weald_server.interpreter import stop_signal
    from weald_server.monitor_server import MonitorServer

    logs.to_stderr()
    with stop_signal() as stop, MonitorServer(registry, Settings(**settings)):
        stop.wait()
