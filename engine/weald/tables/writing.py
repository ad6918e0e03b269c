"""Writes a table a batch at a time. Text stays text, and the file appears only when it is whole."""

import gzip
import os
import shutil
import tempfile
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO

import msgspec
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from weald.errors import InputError, LimitError
from weald.tables.cells import plain_type
from weald.tables.source import Column

MAX_SHEET_ROWS, MAX_SHEET_COLUMNS = 2**20 - 1, 2**14
_FORMULA = "^(\\s*[-=+@\uff1d\uff0b\uff0d\uff20]|[\t\r\n])"
_SIGNED_NUMBER = r"^[-+]\d+([.,]\d+)?$"

Writer = Callable[[Any, Any, Iterable[Any]], None]  # a stream, an Arrow schema, Arrow tables


def write_table(path: str | os.PathLike[str], batches: Iterable[Any]) -> None:
    """Write one or more Arrow tables of the same columns, in the format that the suffix names."""
    path = Path(path)
    name = path.name.lower()
    suffix = Path(name.removesuffix(".gz")).suffix
    if suffix not in _WRITERS or name.endswith((".parquet.gz", ".xlsx.gz")):
        raise InputError(
            f"{path} names no format; end it in .csv, .tsv or .jsonl (each may add .gz), "
            ".parquet or .xlsx"
        )
    with whole_file(path) as file:
        rest = iter(batches)
        first = next(rest)
        with gzip.GzipFile("", "wb", 3, file) if name.endswith(".gz") else nullcontext(file) as out:
            _WRITERS[suffix](out, first.schema, chain([first], rest))


@contextmanager
def whole_file(path: Path) -> Iterator[BinaryIO]:
    """A hidden draft, which takes the place of `path` if the block ends well."""
    if not path.parent.is_dir() or (path.exists() and not path.is_file()):
        raise InputError(f"{path} cannot be written; name a file in a directory that exists")
    path = path.resolve()
    draft = path.with_name(f".{uuid.uuid4().hex}.draft")
    try:
        with draft.open("xb") as file:
            if path.exists():
                shutil.copymode(path, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _parquet(stream: Any, schema: Any, batches: Iterable[Any]) -> None:
    # Scores hardly repeat, and looking for repeats among them takes longer than all the rest.
    repeating = [field.name for field in schema if pa.types.is_string(field.type)]
    with pq.ParquetWriter(stream, schema, use_dictionary=repeating) as writer:
        for batch in batches:
            writer.write_table(batch)


def _delimited(separator: str) -> Writer:
    def write(stream: Any, schema: Any, batches: Iterable[Any]) -> None:
        names = _inert(pa.array(schema.names)).to_pylist()
        for number, batch in enumerate(batches):
            table = pa.table([_inert(column) for column in batch.columns], names)
            options = pyarrow.csv.WriteOptions(include_header=not number, delimiter=separator)
            try:
                pyarrow.csv.write_csv(table, stream, options)
            except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
                raise InputError("a column holds lists or bytes; write Parquet instead") from None

    return write


def _inert(column: Column) -> Column:
    """With an apostrophe before each text that a spreadsheet would run as a formula."""
    column = plain_type(column)
    if pa.types.is_binary(column.type) or pa.types.is_large_binary(column.type):
        raise InputError("a column holds bytes; write Parquet instead")
    if not pa.types.is_string(column.type):
        return column
    risky = pc.match_substring_regex(column, _FORMULA)
    if not pc.any(risky).as_py():
        return column
    risky = pc.and_not(risky, pc.match_substring_regex(column, _SIGNED_NUMBER))
    return pc.if_else(risky, pc.binary_join_element_wise("'", column, ""), column)


def _json_lines(stream: Any, schema: Any, batches: Iterable[Any]) -> None:
    encoder = msgspec.json.Encoder(enc_hook=str)
    for batch in batches:
        stream.write(encoder.encode_lines(batch.to_pylist()))


def _workbook(stream: Any, schema: Any, batches: Iterable[Any]) -> None:
    import xlsxwriter

    with (
        tempfile.TemporaryDirectory() as scratch,  # so that no rows stay behind after an error
        xlsxwriter.Workbook(stream, {"constant_memory": True, "tmpdir": scratch}) as book,
    ):
        sheet = book.add_worksheet()
        sheet.freeze_panes(1, 0)
        columns = ([column.to_pylist() for column in batch.columns] for batch in batches)
        rows = chain([schema.names], (row for each in columns for row in zip(*each, strict=True)))
        for number, row in enumerate(rows):
            if number > MAX_SHEET_ROWS or len(row) > MAX_SHEET_COLUMNS:
                raise LimitError(
                    f"a sheet holds {MAX_SHEET_ROWS:,} rows of {MAX_SHEET_COLUMNS:,} columns; "
                    "write CSV or Parquet instead"
                )
            for at, value in enumerate(row):
                if isinstance(value, bool):
                    sheet.write_boolean(number, at, value)
                elif isinstance(value, int | float) and abs(value) < 1e15:  # a sheet's 15 digits
                    sheet.write_number(number, at, value)
                elif value is not None:
                    sheet.write_string(number, at, str(value))


_WRITERS: dict[str, Writer] = {
    ".csv": _delimited(","),
    ".tsv": _delimited("\t"),
    ".jsonl": _json_lines,
    ".parquet": _parquet,
    ".xlsx": _workbook,
}
