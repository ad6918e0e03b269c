"""Tables whose cells have types: Parquet, data frames, JSON Lines and workbooks."""

import datetime
import json
import re
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import groupby, islice
from operator import itemgetter
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from weald.errors import InputError, LimitError
from weald.tables.cells import TRUE_POINT
from weald.tables.grid import HEAD_ROWS, data_rows, find_header
from weald.tables.source import Batch, Format, batch_rows, text_batch
from weald.tables.streams import lines, open_text

MAX_WORKBOOK_BYTES = 2**31
_LIKE_THOUSANDS = re.compile(r"-?\d{1,3}\.\d{3}")


class Parquet:
    """One file, or several with the same columns. A part is a row group."""

    typed = True

    def __init__(self, paths: Sequence[Path]) -> None:
        self._groups: list[tuple[Path, int, int]] = []  # and the number of rows before each
        self._rows, first = 0, None
        for path in paths:
            with _open_parquet(path) as file:
                first = first or file.schema_arrow
                if not file.schema_arrow.equals(first):
                    raise InputError(f"{path.name} and {paths[0].name} differ in their columns")
                self.names: list[str | None] = list(first.names)
                for group in range(file.num_row_groups):
                    self._groups.append((path.absolute(), group, self._rows))
                    self._rows += file.metadata.row_group(group).num_rows
        self.parts = len(self._groups)

    def batches(self, positions: Sequence[int], part: int | None) -> Iterator[Batch]:
        names = [self.names[at] for at in positions]
        groups = self._groups if part is None else self._groups[part : part + 1]
        for path, own in groupby(groups, itemgetter(0)):
            with _open_parquet(path) as file:
                for _, group, before in own:
                    for batch in file.iter_batches(
                        batch_rows(len(names)), [group], list(set(names)), use_threads=False
                    ):
                        rows = np.arange(before + 1, before + 1 + len(batch))
                        before += len(batch)
                        yield Batch([batch[name] for name in names], rows, before / self._rows)


@contextmanager
def _open_parquet(path: Path) -> Iterator[Any]:
    try:
        # With a buffer, a row group of any size is read a page at a time.
        with pq.ParquetFile(path, buffer_size=2**16, pre_buffer=False) as file:
            yield file
    except (pa.ArrowException, OSError):
        raise InputError("the Parquet file is damaged or cut short; copy it again") from None


class Frame:
    """A data frame, a dict of columns or a list of records. Its rows count from 0."""

    typed, parts = True, 1

    def __init__(self, data: Any) -> None:
        if isinstance(data, list) and all(isinstance(record, Mapping) for record in data):
            keys = dict.fromkeys(key for record in data for key in record)
            data = {key: [record.get(key) for record in data] for key in keys}
        if isinstance(data, Mapping) or hasattr(data, "iloc"):
            self._columns = [(str(name), column) for name, column in data.items()]
        elif hasattr(data, "__arrow_c_stream__"):
            table = pa.table(data)
            self._columns = list(zip(table.column_names, table.columns, strict=True))
        else:
            raise InputError(
                "a table must be a path, a data frame, a dict of columns or a list of records, "
                f"not {type(data).__name__}"
            )
        self.names: list[str | None] = [name for name, _ in self._columns]
        if len({len(column) for _, column in self._columns}) > 1:
            raise InputError("the columns differ in length")

    def batches(self, positions: Sequence[int], part: int | None) -> Iterator[Batch]:
        columns = []
        for name, values in (self._columns[at] for at in positions):
            try:
                column = pa.array(values, from_pandas=True)
            except (pa.ArrowException, OverflowError):
                raise InputError(
                    f"column {name!r} mixes text and numbers; make it one or the other"
                ) from None
            columns.append(
                column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
            )
        if self._columns and (rows := len(self._columns[0][1])):
            yield Batch(columns, np.arange(rows), 1.0)


class JsonLines:
    typed, parts = False, 1

    def __init__(self, path: Path, format: Format) -> None:
        self._path, self._format = path, format
        # A record may leave out what is missing, so any of them may bring a new column.
        keys: dict[str, Any] = {}
        for _, record in self._records():
            keys |= record
            batch_rows(len(keys))
        self.names: list[str | None] = list(keys)

    def batches(self, positions: Sequence[int], part: int | None) -> Iterator[Batch]:
        names = [self.names[at] for at in positions]
        rows = (
            (number, [_as_text(record.get(name), self._format) for name in names])
            for number, record in self._records()
        )
        while chunk := list(islice(rows, batch_rows(len(names)) // 4)):
            yield text_batch(chunk, len(names), self._done())

    def _records(self) -> Iterator[tuple[int, dict[Any, Any]]]:
        with open_text(self._path, self._format) as (stream, self._done):
            for number, line in enumerate(lines(stream), 1):
                if not line.strip():
                    continue
                try:
                    record = json.loads(line)
                except (ValueError, RecursionError):
                    record = None
                if not isinstance(record, dict):
                    raise InputError(
                        f"line {number} is not a JSON object; JSON Lines has a whole one a line"
                    )
                yield number, record


class Workbook:
    typed, parts = False, 1

    def __init__(self, path: Path, format: Format) -> None:
        from python_calamine import CalamineError, CalamineWorkbook

        self._format = format
        try:
            with zipfile.ZipFile(path) as archive:
                if sum(entry.file_size for entry in archive.infolist()) > MAX_WORKBOOK_BYTES:
                    raise LimitError("the workbook unpacks to over 2 GiB; save it as CSV")
            with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
                sheets = {
                    name: book.get_sheet_by_name(name, load_merged_cells=False)
                    for name in book.sheet_names
                }
        except (CalamineError, zipfile.BadZipFile):
            raise InputError("this is a zip archive, or a damaged workbook; unpack it") from None
        if format.sheet is not None:
            chosen = [name for name in sheets if name.casefold() == format.sheet.casefold()]
        else:
            # Notes, in one row or one column, are no rival to a table.
            rank = {name: min(sheet.height, sheet.width, 2) for name, sheet in sheets.items()}
            best = max(rank.values(), default=0)
            chosen = [name for name in rank if rank[name] == best][: None if best else 1]
        if len(chosen) != 1:
            raise InputError(
                f"the workbook has the sheets {', '.join(map(repr, sheets))}; choose with --sheet"
            )
        self._cells = sheets[chosen[0]].to_python(skip_empty_area=False)
        self._header = find_header(self._rows(0, HEAD_ROWS))
        self.names = self._header.names

    def batches(self, positions: Sequence[int], part: int | None) -> Iterator[Batch]:
        width, count = len(self.names), len(self._cells)
        size = batch_rows(width)
        batches = (
            text_batch(self._rows(start, start + size), width, min(1, (start + size) / count))
            for start in range(self._header.row, count, size)
        )
        return data_rows(batches, positions)

    def _rows(self, start: int, stop: int) -> list[tuple[int, Sequence[str]]]:
        return [
            (number, [_as_text(cell, self._format) for cell in cells])
            for number, cells in enumerate(self._cells[start:stop], start + 1)
        ]


def _as_text(value: Any, format: Format) -> str:
    """A cell as CSV would hold it, since one column may mix numbers, text and words for a gap."""
    if isinstance(value, str):
        return value.encode(errors="replace").decode()  # JSON can hold half a character
    if isinstance(value, float):
        text = repr(value).removesuffix(".0")
        text += TRUE_POINT if _LIKE_THOUSANDS.fullmatch(text) else ""
        return text.replace(".", format.decimal or ".")
    if isinstance(value, datetime.date | datetime.time | datetime.timedelta):
        return str(value)
    return "" if value is None else json.dumps(value)
