"""CSV and its kin. DuckDB finds the separator, and Arrow splits the rows."""

import csv
import re
import tempfile
from collections.abc import Iterator, Sequence
from itertools import count, islice
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import pyarrow as pa
import pyarrow.csv

from weald.errors import InputError
from weald.tables.grid import HEAD_ROWS, Row, data_rows, find_header, usual_width
from weald.tables.source import Batch, Column, Format, batch_rows, text_batch
from weald.tables.streams import MAX_LINE, lines, open_bytes, open_text

_SEPARATORS = ",;\t|"
_BROKEN_QUOTE = "has a quotation mark that is not closed, or not doubled inside a text; mend it"


class Delimited:
    typed, parts = False, 1

    def __init__(self, path: Path, format: Format) -> None:
        self._path, self._format = path, format
        csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE))  # by default it is 128 KiB
        with open_text(path, format) as (stream, _):
            head = list(islice(lines(stream), HEAD_ROWS))
        self.separator = _separator(head)
        # Arrow takes neither runs of spaces nor a space before a quotation mark.
        self._padded = self.separator == " " or any(f'{self.separator} "' in line for line in head)
        self._header = find_header(islice(self._rows(), HEAD_ROWS))
        self.names = self._header.names

    def batches(self, positions: Sequence[int], part: int | None) -> Iterator[Batch]:
        batches = self._padded_batches() if self._padded else self._batches()
        return data_rows(self._with_quotes_checked(batches), positions)

    def _with_quotes_checked(self, batches: Iterator[Batch]) -> Iterator[Batch]:
        """A quotation mark that is left open swallows the rows below it, up to the next one."""
        checked = False
        for batch in batches:
            if not checked and any(map(_has_line_ends, batch.columns)):
                self._check_quotes()
                checked = True
            yield batch

    def _check_quotes(self) -> None:
        with open_text(self._path, self._format) as (stream, _):
            reader = self._reader(stream, strict=True)
            for number in count(1):
                first_line = reader.line_num + 1
                try:
                    if next(reader, None) is None:
                        return
                except csv.Error:
                    if reader.line_num > first_line:  # within one line, it loses no row
                        raise InputError(f"row {number} {_BROKEN_QUOTE}") from None

    def _reader(self, stream: TextIO, strict: bool = False) -> Any:
        text = lines(stream)
        if self.separator == " ":
            text = (line.strip(" \r\n") + "\n" for line in text)
        return csv.reader(
            text, delimiter=self.separator, skipinitialspace=self._padded, strict=strict
        )

    def _rows(self) -> Iterator[Row]:
        with open_text(self._path, self._format) as (stream, self._done):
            number = 0
            try:
                for number, cells in enumerate(self._reader(stream), 1):
                    yield number, cells
            except csv.Error:
                raise InputError(f"row {number + 1} {_BROKEN_QUOTE}") from None

    def _padded_batches(self) -> Iterator[Batch]:
        width = len(self.names)
        rows = (
            row for row in self._rows() if row[0] > self._header.row and "".join(row[1]).strip()
        )
        while chunk := list(islice(rows, batch_rows(width) // 4)):
            for number, cells in chunk:
                if len(cells) != width:
                    raise self._ragged(number, len(cells))
            yield text_batch(chunk, width, self._done())

    def _batches(self) -> Iterator[Batch]:
        names = list(map(str, range(len(self.names))))
        blank: list[int] = []
        ragged: list[InputError] = []

        def on_odd_row(row: Any) -> str:
            if row.text.strip(f" \t\x1a{self.separator}"):
                ragged.append(self._ragged(row.number, row.actual_columns))
                return "error"
            blank.append(row.number)
            return "skip"

        with open_bytes(self._path) as (stream, done):
            try:
                reader = pyarrow.csv.open_csv(
                    stream,
                    pyarrow.csv.ReadOptions(
                        use_threads=False,  # or else rows have no numbers
                        block_size=int(np.clip(2**14 * len(names), 2**20, MAX_LINE)),
                        column_names=names,
                        skip_rows_after_names=self._header.row,
                        encoding=self._format.encoding,
                    ),
                    pyarrow.csv.ParseOptions(
                        delimiter=self.separator,
                        newlines_in_values=True,
                        ignore_empty_lines=False,
                        invalid_row_handler=on_odd_row,
                    ),
                    pyarrow.csv.ConvertOptions(
                        column_types=dict.fromkeys(names, pa.string()),
                        null_values=[""],
                        strings_can_be_null=True,
                    ),
                )
                last = self._header.row
                for batch in filter(len, reader):
                    blank[:] = [number for number in blank if number > last]
                    numbers = np.arange(last + 1, last + 1 + len(batch) + len(blank))
                    numbers = numbers[~np.isin(numbers, blank)][: len(batch)]
                    last = int(numbers[-1])
                    yield Batch(batch.columns, numbers, done())
            except pa.ArrowInvalid:
                # Arrow's own message quotes the row. The slower reader finds the cause.
                if ragged:
                    raise ragged[0] from None
                if sum(map(len, self._padded_batches())):
                    raise InputError(f"a row {_BROKEN_QUOTE}") from None

    def _ragged(self, row: int, fields: int) -> InputError:
        return InputError(
            f"row {row} has {fields} field{'s' * (fields != 1)} where the header has "
            f"{len(self.names)}; delete it if it is not data, or quote text that holds "
            f"{self.separator!r}"
        )


def _has_line_ends(column: Column) -> bool:
    text = column.buffers()[2].to_pybytes()
    return b"\n" in text or b"\r" in text


def _separator(head: list[str]) -> str:
    import duckdb

    # The sniffer reads only files, so it is shown the rows' shape and none of their values.
    shapes = [re.sub(f'[^{_SEPARATORS}"]+', "x", line.strip(" \r\n")) for line in head]
    shapes = [shape for shape in shapes if shape]
    with tempfile.NamedTemporaryFile("w", suffix=".csv") as sample:
        sample.write("\n".join(shapes) + "\n")
        sample.flush()
        try:
            with duckdb.connect(config={"autoinstall_known_extensions": False}) as connection:
                sniffed = connection.execute(
                    "SELECT Delimiter FROM sniff_csv(?, all_varchar = true, ignore_errors = true)",
                    [sample.name],
                ).fetchall()[0][0]
        except duckdb.Error:
            sniffed = ","

    def fit(separator: str) -> float:
        text = (line.strip(" \r\n") for line in head if line.strip())
        try:
            rows = list(csv.reader(text, delimiter=separator, skipinitialspace=True))
        except csv.Error:
            return 0
        width = usual_width(rows) if rows else 0
        agreeing = sum(len(row) == width for row in rows)
        return agreeing if width > 1 and 2 * agreeing > len(rows) else 0

    # It knows nothing of spaces, and can take decimal commas for separators. Semicolons and tabs
    # are rarely there by chance, so they win a tie.
    separator: str = max(["\t", ";", sniffed], key=fit)
    if not fit(separator):
        return " " if fit(" ") else sniffed if sniffed in "".join(head[:1]) else ","
    in_header = sum(separator in line for line in [line for line in head if line.strip()][:1])
    return " " if not in_header and fit(" ") > fit(separator) else separator
