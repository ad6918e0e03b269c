"""weald drift"""

from typing import TYPE_CHECKING

import typer

from weald_server.command.options import NameOption, RegistryOption, VersionOption
from weald_server.command.output import listed, say, show_table
from weald_server.command.tables import DecimalOption, EncodingOption, SheetOption, TableArgument

if TYPE_CHECKING:
    from weald.analysis.drift import Finding

# 1 is an error and 2 a mistyped command.
_EXIT_STATUS = {"stable": 0, "drifted": 3, "too_few_rows": 4}
_LEAST_SHOWN = 10


def drift(
    table: TableArgument,
    registry: RegistryOption,
    name: NameOption,
    version: VersionOption = None,
    decimal: DecimalOption = None,
    encoding: EncodingOption = "utf-8",
    sheet: SheetOption = None,
) -> None:
    """Say whether a table has moved away from the reference rows.

    The exit status is 0 if they have not, 3 if they have, and 4 if there are too few to tell.
    """
    import weald
    from weald.analysis.drift import MIN_ROWS
    from weald.tables import Format, read_table

    forest = weald.load(registry, name, version)
    report = forest.drift(read_table(table, forest.schema, format=Format(decimal, encoding, sheet)))
    if report.state == "too_few_rows":
        say(f"Too few rows to tell: the table has {report.rows}, and {MIN_ROWS} are needed.")
    else:
        if report.alarm:
            say(f"Drift in {report.rows:,} rows: {listed(report.features) or 'the predictions'}.")
        else:
            say(f"No drift in {report.rows:,} rows.")
        if report.joint and report.joint.drifted:
            say(f"The combinations of {listed(report.joint.features)} have changed.")
        say()
        shown = max(_LEAST_SHOWN, sum(each.drifted for each in report.by_drift))
        show_table(
            [
                *(_row(each, f"{each.reliance:.0%}") for each in report.by_drift[:shown]),
                *(_row(each, "") for each in report.predictions),
            ],
            ["", "state", "distance", "reliance", "moved most", "reference", "now"],
        )
    raise typer.Exit(_EXIT_STATUS[report.state])


def _row(finding: "Finding", reliance: str) -> list[str]:
    label, reference, current = finding.moved_most
    state = "DRIFTED" if finding.drifted else "stable"
    shares = [f"{reference:.1%}", f"{current:.1%}"]
    return [finding.name, state, f"{finding.distance:.2f}", reliance, label, *shares]
