"""The `weald` command. A subcommand imports the library only when it runs, so help is instant."""

import sys
import warnings

import typer

from weald_server.command import demo, inspect, models, promote, publish, remove, serve
from weald_server.command.output import complain

app = typer.Typer(
    help="Publish decision forests and serve them.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
app.command()(demo.demo)
app.command()(serve.serve)
app.command()(publish.publish)
app.command()(models.models)
app.command()(inspect.inspect)
app.command()(promote.promote)
app.command()(remove.remove)


def main() -> None:
    warnings.showwarning = lambda message, *_, **__: complain("warning", message)
    try:
        app(prog_name="weald")
    except Exception as error:
        from weald.errors import WealdError

        if not isinstance(error, WealdError | OSError):
            raise
        complain("error", error)
        sys.exit(1)
