"""What every kind of table file gives: names, and batches of cells that are not yet interpreted."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import pyarrow as pa

from weald.errors import InputError, LimitError

Column = Any  # an Arrow array

MAX_COLUMNS = 100_000
_BATCH_CELLS = 1_000_000


@dataclass(frozen=True)
class Format:
    """What a file may not say about itself."""

    decimal: str | None = None  # "." or ","; by default, the one that the numbers show
    encoding: str = "utf-8"
    sheet: str | None = None  # by default, the only one that holds a table

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise InputError("the decimal mark must be '.' or ','")
        try:
            "text".encode(self.encoding)
        except LookupError:
            raise InputError(
                f"there is no encoding {self.encoding!r}; use one such as utf-8, utf-16 or cp1252"
            ) from None


@dataclass(frozen=True)
class Batch:
    columns: list[Column]
    rows: np.ndarray  # each row's number, as the user's spreadsheet or editor shows it
    done: float  # the share of the file that has been read

    def __len__(self) -> int:
        return len(self.rows)


class Source(Protocol):
    names: list[str | None]  # None for a column that has neither a name nor values
    typed: bool  # whether text is text by the file's own word, even where it looks like a number
    parts: int  # how many stretches of rows can be read each on its own

    def batches(self, positions: Sequence[int], part: int | None) -> Iterator[Batch]: ...


def batch_rows(columns: int) -> int:
    if columns > MAX_COLUMNS:
        raise LimitError(f"the table has over {MAX_COLUMNS:,} columns; leave some out")
    return int(np.clip(_BATCH_CELLS // max(columns, 1), 128, 65_536))


def text_batch(rows: Sequence[tuple[int, Sequence[str]]], width: int, done: float) -> Batch:
    """From numbered rows of `width` cells each."""
    columns = list(zip(*(cells for _, cells in rows), strict=True)) or [()] * width
    return Batch(
        [pa.array(column, pa.string()) for column in columns],
        np.array([number for number, _ in rows], np.int64),
        done,
    )
