"""weald serve"""

from dataclasses import Field, fields
from inspect import Parameter, signature
from pathlib import Path
from typing import Annotated, Any

import typer

from weald_server.settings import Settings


def serve(
    registry: Annotated[
        Path, typer.Argument(envvar="WEALD_REGISTRY", help="The registry's directory.")
    ],
    **settings: Any,
) -> None:
    """Serve a registry's models, and follow its changes."""
    from weald_server import logs
    from weald_server.server import Server, stop_signal

    logs.to_stderr()
    with stop_signal() as stop, Server(registry, Settings(**settings)):
        stop.wait()


def _option(setting: Field[Any]) -> Parameter:
    option = typer.Option(envvar=f"WEALD_{setting.name.upper()}", **setting.metadata)
    annotation = Annotated[setting.type, option]  # type: ignore[name-defined]
    return Parameter(
        setting.name, Parameter.KEYWORD_ONLY, default=setting.default, annotation=annotation
    )


# typer reads a command's options from its signature, and Settings is the one list of them.
serve.__signature__ = signature(serve).replace(  # type: ignore[attr-defined]
    parameters=[signature(serve).parameters["registry"], *map(_option, fields(Settings))]
)
