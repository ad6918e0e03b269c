"""Finds the table in a grid of text: below its title, and without its empty rows."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow.compute as pc

from weald.errors import InputError
from weald.tables.cells import NUMBER_LIKE
from weald.tables.source import Batch, Column

HEAD_ROWS = 200
_MOST_TITLE_ROWS = 30
_BLANKS = " \t\u00a0-"  # a row of dashes is a rule
_TOTAL = re.compile(r"\s*((grand )?totals?|sum):?\s*", re.IGNORECASE)

Row = tuple[int, Sequence[str]]


@dataclass(frozen=True)
class Header:
    row: int
    names: list[str | None]


def find_header(head: Iterable[Row]) -> Header:
    rows = [(number, [cell.strip() for cell in cells]) for number, cells in head]
    rows = [row for row in rows if any(row[1])]
    if not rows:
        raise InputError("the table is empty; export it again")
    width = usual_width([cells for _, cells in rows])
    used = {at for _, cells in rows if len(cells) == width for at in _filled(cells)}
    # An index that pandas or R wrote has no name.
    named = used - {0} or used

    def is_wide(cells: list[str]) -> bool:
        return 2 * len(_filled(cells)) > len(used) or _filled(cells) >= named

    at = next((at for at, (_, cells) in enumerate(rows) if is_wide(cells)), 0)
    if not _filled(rows[at][1]) >= named:
        # Details of an export, or names of groups, may stand above the last row of only words.
        numeric = (at for at, (_, cells) in enumerate(rows) if _is_data(cells, named))
        above = next(numeric, 0) - 1
        if at < above < _MOST_TITLE_ROWS and _filled(rows[above][1]) >= named:
            at = above
    number, cells = rows[at]
    if len(cells) == width - 1 and width - 1 in used:
        cells = ["", *cells]
    if any(cells[width:]):
        raise InputError(
            f"the header, in row {number}, has {len(cells)} fields and most rows have {width}; "
            "give every row a field for each column"
        )
    words = [cell for cell in cells if cell]
    if all(map(NUMBER_LIKE.fullmatch, words)) and words != list(map(str, range(len(words)))):
        raise InputError(f"row {number} holds numbers and not names; add a header above it")
    cells = [*cells, *[""] * width][:width]
    return Header(number, [cell if cell or at in used else None for at, cell in enumerate(cells)])


def usual_width(rows: Sequence[Sequence[str]]) -> int:
    """The number of fields that the rows with most of the cells have."""
    counts = Counter(map(len, rows))
    return max(counts, key=lambda width: counts[width] * min(width, 2) + width / 1e9)


def _filled(cells: Sequence[str]) -> set[int]:
    return {at for at, cell in enumerate(cells) if cell}


def _is_data(cells: Sequence[str], named: set[int]) -> bool:
    return _filled(cells) >= named and any(map(NUMBER_LIKE.fullmatch, cells))


def data_rows(batches: Iterable[Batch], positions: Sequence[int]) -> Iterator[Batch]:
    """The chosen columns, without the rows that are empty in every column."""
    held: Batch | None = None  # a batch waits until it is known whether it is the last
    for batch in batches:
        columns, rows = batch.columns, batch.rows
        empty = np.ones(len(batch), np.bool_)
        for column in columns:
            length = pc.binary_length(pc.utf8_trim(column, _BLANKS))
            empty &= pc.fill_null(length, 0).to_numpy() == 0
            if not empty.any():
                break
        else:
            columns, rows = [column.filter(~empty) for column in columns], rows[~empty]
        if len(rows):
            if held:
                yield _chosen(held, positions)
            held = Batch(columns, rows, batch.done)
    if held:
        if _ends_in_total(held.columns):
            raise InputError(f"row {held.rows[-1]}, the last, is a row of totals; delete it")
        yield _chosen(held, positions)


def _chosen(batch: Batch, positions: Sequence[int]) -> Batch:
    return Batch([batch.columns[at] for at in positions], batch.rows, batch.done)


def _ends_in_total(columns: Sequence[Column]) -> bool:
    for column in columns:
        if cell := column[-1].as_py():
            return bool(_TOTAL.fullmatch(cell)) and pc.sum(pc.equal(column, cell)).as_py() == 1
    return False
