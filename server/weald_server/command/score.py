"""weald score"""

import signal
import sys
from pathlib import Path
from typing import Annotated

import typer

from weald_server.command.options import NameOption, RegistryOption, VersionOption
from weald_server.command.output import say
from weald_server.command.pairs import ErrorsOption, read_pairs
from weald_server.command.tables import (
    DecimalOption,
    EncodingOption,
    SheetOption,
    TableArgument,
    progress_bar,
)


def score(
    table: TableArgument,
    registry: RegistryOption,
    name: NameOption,
    output: Annotated[Path, typer.Option(help="A .csv, .tsv, .jsonl, .parquet or .xlsx file.")],
    version: VersionOption = None,
    ids: Annotated[
        list[str] | None,
        typer.Option(
            "--id", metavar="COLUMN", help="Copy a column to the output. Repeat for more."
        ),
    ] = None,
    shap: Annotated[int, typer.Option(help="Add each row's so many largest SHAP values.")] = 0,
    outliers: Annotated[bool, typer.Option("--outliers", help="Add outlier scores.")] = False,
    errors: ErrorsOption = None,
    ray: Annotated[
        str | None,
        typer.Option(metavar="ADDRESS", help="Score on a Ray cluster: HOST:PORT, auto or local."),
    ] = None,
    decimal: DecimalOption = None,
    encoding: EncodingOption = "utf-8",
    sheet: SheetOption = None,
) -> None:
    """Write a prediction for every row of a table, in order."""
    import weald
    from weald.tables import Format

    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))  # so that the draft is deleted
    forest = weald.load(registry, name, version)
    with progress_bar() as progress:
        rows = weald.score(
            forest,
            table,
            output,
            ids=ids or (),
            shap=shap,
            outliers=outliers,
            errors=read_pairs("--error", errors),
            ray=ray,
            format=Format(decimal, encoding, sheet),
            progress=lambda rows, done: progress(f"{rows:,} rows", done),
        )
    say(f"Wrote {rows:,} row{'s' * (rows > 1)} to {output}.")
