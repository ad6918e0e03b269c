"""What the subcommands that read a table share: its options, and a display of progress."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

TableArgument = Annotated[
    Path, typer.Argument(help="CSV, TSV, Parquet, JSON Lines or xlsx. Text may be gzipped.")
]
DecimalOption = Annotated[
    str | None, typer.Option(help="The decimal mark, . or , if the table's numbers do not show it.")
]
EncodingOption = Annotated[str, typer.Option(help="The text's encoding, such as cp1252.")]
SheetOption = Annotated[str | None, typer.Option(help="The sheet, if a workbook has several.")]


@contextmanager
def progress_bar() -> Iterator[Callable[[str, float], None]]:
    """Takes a caption and the share that is done. A log gets lines in place of a bar."""
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    if not sys.stderr.isatty():
        yield _Lines()
        return
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TimeElapsedColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True) as progress:
        task = progress.add_task("Starting", total=None)

        def show(caption: str, done: float) -> None:
            progress.tasks[0].total = 1 if done else None  # a bar without a total pulses
            progress.update(task, description=caption, completed=min(done, 0.999))

        yield show


class _Lines:
    """Silent for a short job, and then a line now and then."""

    SECONDS = 10

    def __init__(self) -> None:
        self._last = time.monotonic()

    def __call__(self, caption: str, done: float) -> None:
        if time.monotonic() - self._last >= self.SECONDS:
            self._last = time.monotonic()
            print(f"{caption}: {done:.0%}" if done else caption, file=sys.stderr, flush=True)
