"""weald serve"""

from collections.abc import Callable
from dataclasses import Field, fields
from inspect import Parameter, signature
from pathlib import Path
from typing import Annotated, Any

import typer

from weald_server.settings import Settings

Command = Callable[..., None]


def with_settings(wanted: Callable[[str], bool]) -> Callable[[Command], Command]:
    """typer reads a command's options from its signature, and Settings is the one list of them."""

    def decorate(command: Command) -> Command:
        options = [_option(setting) for setting in fields(Settings) if wanted(setting.name)]
        own = signature(command)
        command.__signature__ = own.replace(  # type: ignore[attr-defined]
            parameters=[own.parameters["registry"], *options]
        )
        return command

    return decorate


def _option(setting: Field[Any]) -> Parameter:
    option = typer.Option(envvar=f"WEALD_{setting.name.upper()}", **setting.metadata)
    annotation = Annotated[setting.type, option]  # type: ignore[name-defined]
    return Parameter(
        setting.name, Parameter.KEYWORD_ONLY, default=setting.default, annotation=annotation
    )


@with_settings(lambda _: True)
def serve(
    registry: Annotated[
        Path, typer.Argument(envvar="WEALD_REGISTRY", help="The registry's directory.")
    ],
    **settings: Any,
) -> None:
    """Serve a registry's models, and follow its changes."""
    from weald_server import logs
    from weald_server.interpreter import stop_signal, tune_interpreter
    from weald_server.server import Server
    from weald_server.supervisor import Supervisor

    logs.to_stderr()
    tune_interpreter()
    chosen = Settings(**settings)
    with stop_signal() as stop:
        if chosen.workers == 1:
            with Server(registry, chosen):
                stop.wait()
        else:
            with Supervisor(registry, chosen, stop) as supervisor:
                supervisor.run()
