"""A table's columns as one model's features."""

import warnings
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow.compute as pc

from weald.engine.encoder import Encoder
from weald.errors import InputError, RowError
from weald.model import Feature, Schema
from weald.tables import cells
from weald.tables.reading import Table
from weald.tables.source import Batch, Column, Format


@dataclass(frozen=True)
class Coded:
    """A batch of rows, ready for the schema's `Encoder`."""

    values: np.ndarray  # (rows, features): numbers, codes of text categories, NaN for gaps
    others: list[Column]  # the other columns that were asked for, not interpreted
    rows: np.ndarray
    done: float
    unseen: dict[str, int]  # for each feature, how many of its texts are no category of the model


class FeatureReader:
    def __init__(self, table: Table, schema: Schema, others: Sequence[str] = ()) -> None:
        """`others` are further columns to read, in the table's spelling."""
        self.table, self._features, self._others = table, schema.features, list(others)
        self.names = _columns_of(table, schema, others)
        self._codes = {
            at: _codes(f, table.typed) for at, f in enumerate(schema.features) if f.is_text
        }

    def batches(self, part: int | None = None) -> Iterator[Coded]:
        for batch in self.table.batches([*self.names.values(), *self._others], part):
            with self.table.blamed():
                yield self._coded(batch)

    def _coded(self, batch: Batch) -> Coded:
        values, unseen = np.empty((len(self._features), len(batch))), {}
        values[[at for at in range(len(values)) if at not in self.names]] = np.nan
        for (at, name), column in zip(self.names.items(), batch.columns, strict=False):
            if (known := self._codes.get(at)) is None:
                values[at] = self.table.numbers.read(name, column, batch.rows)
                continue
            index, texts = cells.text_codes(name, column, self.table.typed, known)
            other = len(self._features[at].categories)
            codes = [np.nan if text is None else self._code(text, known, other) for text in texts]
            values[at] = np.array(codes)[index]
            if count := int((values[at] == other).sum()):
                unseen[name] = count
        others = batch.columns[len(self.names) :]
        if not self.table.typed:
            others = list(map(pc.utf8_trim_whitespace, others))
        return Coded(values.T, others, batch.rows, batch.done, unseen)

    def _code(self, text: str, known: dict[str, int], other: int) -> int:
        if text in known or self.table.typed:
            return known.get(text, other)
        return known.get(_plain_spaces(text), other)


def _plain_spaces(text: str) -> str:
    return text.replace("\u00a0", " ")


def _codes(feature: Feature, typed: bool) -> dict[str, int]:
    exact = {str(text): code for code, text in enumerate(feature.categories)}
    if typed:
        return exact
    tidied = {cells.tidy(text): code for text, code in exact.items()}
    return {_plain_spaces(text): code for text, code in tidied.items()} | tidied | exact


def _columns_of(table: Table, schema: Schema, others: Collection[str]) -> dict[int, str]:
    """The column of each feature that the model uses."""
    used = {at: f.name for at, f in enumerate(schema.features) if f.kind != "ignored"}
    with table.blamed():
        if schema.naming == "generated" and not any(map(table.match, schema.names)):
            free = [name for name in table.names if name not in others]
            if len(free) != len(schema.names):
                raise InputError(
                    f"the model's {len(schema.names)} features have no names, and the table has "
                    f"{len(free)} columns; keep only the features, or name them x0, x1, ..."
                )
            return {at: free[at] for at in used}
        names = {at: table.find(name) for at, name in used.items()}
        if len(set(names.values())) < len(names):
            raise InputError("two features match one column; name the columns as the model does")
    return names


@contextmanager
def numbered(rows: np.ndarray) -> Iterator[None]:
    """Give a refused cell's row as the file numbers it."""
    try:
        yield
    except RowError as error:
        where = f"column {error.feature!r}, row {rows[error.row]}"
        raise InputError(f"{where}: {error.problem}") from None


def warn_of_unseen(unseen: dict[str, int]) -> None:
    for name, count in unseen.items():
        warnings.warn(
            f"column {name!r} has a category that the model has not seen in {count:,} "
            f"row{'s' * (count > 1)}; check its spelling and letter case",
            stacklevel=3,
        )


def read_table(
    table: Any,
    schema: Schema | None = None,
    *,
    also: Sequence[str] = (),
    format: Format | None = None,
) -> dict[str, np.ndarray]:
    """A table's columns, with NaN or None for what is missing. docs/tables.md has the rules.

    With a `schema`, they are that model's features under its names, checked against it, and then
    the columns in `also`.
    """
    opened = Table(table, format)
    if schema is None:
        return opened.read(opened.names)[0]
    return _features_of(opened, schema, also)


def _features_of(table: Table, schema: Schema, also: Sequence[str]) -> dict[str, np.ndarray]:
    others = [table.find(name) for name in also]
    reader, encoder = FeatureReader(table, schema, others), Encoder(schema)
    parts: list[np.ndarray] = []
    unseen: Counter[str] = Counter()
    for batch in reader.batches():
        with table.blamed(), numbered(batch.rows):
            encoder.encode(batch.values)
        parts.append(batch.values)
        unseen.update(batch.unseen)
    warn_of_unseen(unseen)
    with table.blamed():
        if not parts:
            raise InputError("the table has a header but no rows; export it again")
    values = np.concatenate(parts)
    columns = {schema.names[at]: decoded(schema.features[at], values[:, at]) for at in reader.names}
    if others:
        has_text_classes = any(isinstance(c, str) for t in schema.targets for c in t.classes)
        read, _ = table.read(list(dict.fromkeys(others)), text=others if has_text_classes else ())
        columns |= {name: read[found] for name, found in zip(also, others, strict=True)}
    return columns


def decoded(feature: Feature, values: np.ndarray) -> np.ndarray:
    """A coded column as callers give it. Every unseen category becomes the same unseen text."""
    return feature.decoded(values, None) if feature.is_text else values
