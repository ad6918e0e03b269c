"""The `weald` command. A subcommand imports the library only when it runs, so help is instant."""

import io
import os
import sys
import warnings
from typing import Annotated

import typer

from weald_server.command import (
    demo,
    drift,
    inspect,
    models,
    monitor,
    promote,
    publish,
    remove,
    score,
    serve,
    train,
    verify,
)
from weald_server.command.output import complain, say

app = typer.Typer(
    help="Train decision forests, publish them and serve them.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
app.command()(demo.demo)
app.command()(serve.serve)
app.command()(monitor.monitor)
app.command()(train.train)
app.command()(publish.publish)
app.command()(score.score)
app.command()(verify.verify)
app.command()(drift.drift)
app.command()(models.models)
app.command()(inspect.inspect)
app.command()(promote.promote)
app.command()(remove.remove)


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        say(f"weald {version('weald')}")
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show Weald's version.")
    ] = False,
) -> None:
    pass


def main() -> None:
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")  # its own lines are not JSON
    if isinstance(sys.stdout, io.TextIOWrapper):  # names may not fit the terminal's encoding
        sys.stdout.reconfigure(errors="backslashreplace")
    warnings.showwarning = lambda message, *_, **__: complain("warning", message)
    try:
        app(prog_name="weald")
    except Exception as error:
        from weald.errors import WealdError

        if not isinstance(error, WealdError | OSError):
            raise
        complain("error", error)
        sys.exit(1)
