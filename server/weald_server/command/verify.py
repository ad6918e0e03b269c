"""weald verify"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from weald_server.command.options import NameOption, RegistryOption, VersionOption
from weald_server.command.output import say, show_table
from weald_server.command.pairs import RADIUS_HELP, read_radius
from weald_server.command.tables import DecimalOption, EncodingOption, SheetOption, TableArgument

if TYPE_CHECKING:
    from weald.analysis.verification import Verification


def verify(
    table: TableArgument,
    registry: RegistryOption,
    name: NameOption,
    radius: Annotated[list[str], typer.Option(help=RADIUS_HELP)],
    version: VersionOption = None,
    tolerance: Annotated[
        float | None, typer.Option(help="How far a regression's answer may move.")
    ] = None,
    output: Annotated[
        Path | None, typer.Option(help="A table for each row's verdict and counterexample.")
    ] = None,
    smallest_radius: Annotated[
        bool, typer.Option("--smallest-radius", help="Find the least radius that changes each.")
    ] = False,
    time_limit: Annotated[float, typer.Option(help="Seconds of search, for all rows.")] = 60,
    decimal: DecimalOption = None,
    encoding: EncodingOption = "utf-8",
    sheet: SheetOption = None,
) -> None:
    """Prove which rows' answers a small change cannot alter."""
    import numpy as np

    import weald
    from weald.errors import InputError
    from weald.tables import Format, read_table

    if output and output.exists() and table.exists() and output.samefile(table):
        raise InputError(f"{output} would replace the table that is read; name another file")
    radii, forest = read_radius(radius), weald.load(registry, name, version)
    result = forest.verify(
        read_table(table, forest.schema, format=Format(decimal, encoding, sheet)),
        radii,
        tolerance=tolerance,
        time_limit=time_limit,
        smallest_radius=smallest_radius,
    )
    counts = {"robust": result.robust, "not robust": result.refuted, "undecided": result.undecided}
    show_table([(what, f"{rows.sum():,}", f"{rows.mean():.1%}") for what, rows in counts.items()])
    if result.undecided.any():
        say("A longer --time-limit may decide more rows.")
    if result.smallest_radius is not None:
        say(
            f"The median smallest radius is at least {np.median(result.smallest_radius[:, 0]):.4g}."
        )
    if output:
        _write(output, result, forest.schema.names)
        say(f"The verdicts are in {output}.")


def _write(output: Path, result: "Verification", features: tuple[str, ...]) -> None:
    import numpy as np
    import pyarrow as pa

    from weald.tables import write_table

    verdicts = np.select([result.robust, result.undecided], ["robust", "undecided"], "not robust")
    columns = {"verdict": pa.array(verdicts)}
    if result.smallest_radius is not None:
        columns["radius_at_least"], columns["radius_at_most"] = result.smallest_radius.T.copy()
    for feature, values in zip(features, result.changes.T, strict=True):
        if not np.isnan(values).all():
            columns[f"new_{feature}"] = pa.array(values, mask=np.isnan(values))
    write_table(output, iter([pa.table(columns)]))
