"""Printing. Names come from files and users, so none may act as markup or a terminal's codes."""

import sys
from collections.abc import Iterable, Sequence


def plain(value: object) -> str:
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(value))


def say(line: object = "") -> None:
    print(plain(line), flush=True)


def complain(kind: str, message: object) -> None:
    print(f"{kind}: {plain(message)}", file=sys.stderr)


def show_table(rows: Iterable[Sequence[object]], headings: Sequence[str] = ()) -> None:
    from rich.console import Console
    from rich.table import Table

    table = Table(*headings, box=None, pad_edge=False, show_header=bool(headings))
    for row in rows:
        table.add_row(*map(plain, row))
    # A pipe gets each row on one line.
    width = None if sys.stdout.isatty() else 10_000
    Console(markup=False, emoji=False, highlight=False, width=width).print(table)


def listed(values: Sequence[object], most: int = 8) -> str:
    shown = ", ".join(map(str, values[:most]))
    return shown if len(values) <= most else f"{shown} and {len(values) - most:,} more"
