"""`Table`: any table that a user brings, with its columns found by name."""

import os
import re
import unicodedata
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from weald.errors import InputError, LimitError
from weald.tables import cells
from weald.tables.delimited import Delimited
from weald.tables.source import Batch, Column, Format, Source
from weald.tables.streams import open_text
from weald.tables.structured import Frame, JsonLines, Parquet, Workbook

# An object within the first lines, so that a stray line above it is refused by its number.
_JSON = re.compile(r'\s*(.*\n)?(\[\s*)?\{\s*"')


class Table:
    """A file, a directory of Parquet files, or rows in memory as `Frame` takes them."""

    def __init__(self, table: Any, format: Format | None = None) -> None:
        self.format = format or Format()
        self.path = Path(table) if isinstance(table, str | os.PathLike) else None
        with self.blamed():
            self._source = _open(self.path, self.format) if self.path else Frame(table)
        self._positions: dict[str, list[int]] = {}
        for at, name in enumerate(self._source.names):
            if name is not None:
                name = cells.tidy(name.lstrip("\ufeff")) or f"column {at + 1}"
                self._positions.setdefault(name, []).append(at)
        self.names = list(self._positions)
        self.parts, self.typed = self._source.parts, self._source.typed
        self._alike: dict[str, list[str]] = {}
        for name in self.names:
            self._alike.setdefault(_folded(name), []).append(name)
        # Semicolons are the separator of the countries that write 1.234,5.
        usual = None if getattr(self._source, "separator", "") == ";" else "."
        self.numbers = cells.Numbers(self.format.decimal, usual, self._sample)

    def match(self, name: str) -> str | None:
        """The table's spelling of `name`, despite letter case, spaces and underscores."""
        if cells.tidy(name) in self._positions:
            return cells.tidy(name)
        alike = self._alike.get(_folded(name), [])
        if len(alike) > 1:
            with self.blamed():
                raise InputError(f"{name!r} may be {alike[0]!r} or {alike[1]!r}; rename one")
        return alike[0] if alike else None

    def find(self, name: str) -> str:
        if (found := self.match(name)) is not None:
            return found
        close = get_close_matches(name[:100], self.names[:5000], n=1, cutoff=0.7)
        # A table without a header has a patient's values for names, so they are not listed.
        cure = f"did you mean {close[0]!r}?" if close else "check the header's spelling"
        if "," in name and all(map(self.match, name.split(","))):
            cure = "repeat the option for each column"
        with self.blamed():
            raise InputError(f"none of its {len(self.names)} columns is {name!r}; {cure}")

    def batches(self, names: Sequence[str], part: int | None = None) -> Iterator[Batch]:
        """The cells of the columns that have exactly these names, as the file holds them."""
        with self.blamed():
            for name in names:
                if len(self._positions[name]) > 1:
                    raise InputError(f"two columns are named {name!r}; rename one")
            yield from self._source.batches([self._positions[name][0] for name in names], part)

    def read(
        self, names: Sequence[str], *, text: Collection[str] = (), numbers: Collection[str] = ()
    ) -> tuple[dict[str, np.ndarray], np.ndarray]:
        """Whole columns, and the rows' numbers.

        Unless it is named in `text` or `numbers`, a column is what its cells show: floats with
        NaN for a gap, text with None for a gap, or booleans if it is all true and false.
        """
        batches = list(self.batches(names))
        with self.blamed():
            if not batches:
                raise InputError("the table has a header but no rows; export it again")
            rows = np.concatenate([batch.rows for batch in batches])
            columns = {}
            for name in names:
                column = pa.concat_arrays([batch.columns.pop(0) for batch in batches])
                kind = "text" if name in text else "number" if name in numbers else None
                columns[name] = self._values(name, column, rows, kind)
        return columns, rows

    def _values(self, name: str, column: Column, rows: np.ndarray, kind: str | None) -> np.ndarray:
        stated, kind = kind, kind or cells.kind_of(column, self.typed)
        if kind == "text":
            codes, values = cells.text_codes(name, column, self.typed)
            return np.array(values, object)[codes]  # type: ignore[no-any-return]
        try:
            numbers = self.numbers.read(name, column, rows).astype(np.float64)
        except InputError as error:
            cure = "" if stated else ". If the column holds codes, train with --category"
            raise InputError(f"{error}{cure}") from None
        return numbers == 1 if kind == "flag" and not np.isnan(numbers).any() else numbers

    def _sample(self) -> list[Column]:
        positions = [at for each in self._positions.values() for at in each]
        first = next(self._source.batches(positions, None), None)
        return [cells.plain_type(column[:5000]) for column in first.columns] if first else []

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Put the file's name before the refusals in this block."""
        try:
            yield
        except (InputError, LimitError) as error:
            if self.path is None or str(error).startswith(f"{self.path}: "):
                raise
            kind = LimitError if isinstance(error, LimitError) else InputError
            raise kind(f"{self.path}: {error}") from None


def _folded(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).casefold().replace("_", " ").split())


def _open(path: Path, format: Format) -> Source:
    """By content, since names lie."""
    if path.is_dir():
        if nested := next(path.glob("[!._]*/**/*.parquet"), None):
            raise InputError(
                f"there are Parquet files in its folder {nested.relative_to(path).parts[0]!r}; "
                "give one folder at a time, with the files directly in it"
            )
        if not (files := sorted(path.glob("[!._]*.parquet"))):
            raise InputError("the directory holds no Parquet files")
        return Parquet(files)
    if not path.is_file():
        raise InputError("this is not a regular file" if path.exists() else "there is no such file")
    with path.open("rb") as file:
        magic = file.read(4)
    if magic == b"PAR1":
        return Parquet([path])
    if magic == b"PK\x03\x04":
        return Workbook(path, format)
    if magic == b"\xd0\xcf\x11\xe0":
        raise InputError("the workbook is an old .xls, or has a password; save it as plain .xlsx")
    with open_text(path, format) as (stream, _):
        is_json = _JSON.match(stream.read(4096))
    return (JsonLines if is_json else Delimited)(path, format)
