"""The two steps of bulk scoring, which are the same on one machine and on many."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from weald.engine import outcomes
from weald.engine.encoder import Rows
from weald.errors import InputError, NotApplicableError
from weald.forest import Forest
from weald.model import Schema
from weald.model.arrays import Floats, Integers
from weald.tables import FeatureReader, Table
from weald.tables.cells import plain_type
from weald.tables.features import Coded, numbered

_SHAP_CELLS = 2**21


@dataclass(frozen=True, kw_only=True)
class Request:
    """What to write beside the predictions."""

    ids: Sequence[str] = ()
    shap: int = 0  # how many features to name for each row
    outliers: bool = False
    errors: Mapping[str, str] | None = None  # from a feature to its column of errors

    def __post_init__(self) -> None:
        if isinstance(self.ids, str):
            object.__setattr__(self, "ids", (self.ids,))
        if self.shap < 0:
            raise InputError("--shap takes the number of features to name, such as 3")

    @property
    def side_columns(self) -> list[str]:
        """Numeric columns that scoring reads from `Chunk.side`, and that are no features."""
        return list(dict.fromkeys((self.errors or {}).values()))


@dataclass(frozen=True)
class Chunk:
    coded: Coded
    side: dict[str, np.ndarray]


@dataclass(frozen=True)
class Scored:
    table: Any  # Arrow
    done: float
    unseen: dict[str, int]


class ChunkReader:
    def __init__(self, table: Table, schema: Schema, request: Request) -> None:
        self._table, self._request = table, request
        others = [table.find(name) for name in (*request.ids, *request.side_columns)]
        self._reader = FeatureReader(table, schema, others)

    def chunks(self, part: int | None = None) -> Iterator[Chunk]:
        for coded in self._reader.batches(part):
            columns = zip(
                self._request.side_columns, coded.others[len(self._request.ids) :], strict=True
            )
            with self._table.blamed():
                side = {
                    name: self._table.numbers.read(name, column, coded.rows)
                    for name, column in columns
                }
            yield Chunk(coded, side)


class Scorer:
    def __init__(self, forest: Forest, request: Request) -> None:
        self._forest, self._request = forest, request
        nothing = forest.encode(np.empty((0, len(forest.schema.features))))
        self._encoder = nothing.encoder
        # Whatever this model cannot answer is refused now, and not after an hour's reading.
        side = dict.fromkeys(request.side_columns, np.empty(0))
        names = [*request.ids, *(name for name, _ in self._answers(nothing, side))]
        if twice := next((name for name in request.ids if names.count(name) > 1), None):
            raise InputError(f"the output would have two columns named {twice!r}; rename the id")

    def __call__(self, chunk: Chunk) -> Scored:
        coded = chunk.coded
        with numbered(coded.rows):
            rows = Rows(self._encoder.encode(coded.values), self._encoder)
            answers = list(self._answers(rows, chunk.side))
        ids = zip(self._request.ids, map(plain_type, coded.others), strict=False)
        names, columns = zip(*ids, *answers, strict=True)
        return Scored(pa.table(list(columns), list(names)), coded.done, coded.unseen)

    def _answers(self, rows: Rows, side: dict[str, np.ndarray]) -> Iterator[tuple[str, Any]]:
        forest, targets = self._forest, self._forest.schema.targets
        unsupervised = forest.model.real_class is not None
        sigma = {name: side[column] for name, column in (self._request.errors or {}).items()}
        if sigma and (self._request.shap or unsupervised):
            raise InputError("--error applies to predictions, and not to SHAP values or outliers")
        chosen = np.zeros(len(rows), np.int64)
        if sigma:
            for number, (answers, scores) in enumerate(forest.expected(rows, sigma)):
                yield from self._named(number, answers, scores)
        elif not unsupervised:  # whose classes, real and synthetic, answer nobody's question
            margins = forest.margin(rows)
            for number, target in enumerate(targets):
                scores = outcomes.scores(target, margins)
                if target.classes:
                    chosen = (
                        outcomes.choices(target, margins) if target.cutoff else scores.argmax(1)
                    )
                answers = pa.array(target.classes).take(chosen) if target.classes else scores[:, 0]
                yield from self._named(number, answers, scores)
        if self._request.shap:
            yield from self._reasons(rows, chosen)
        if self._request.outliers or unsupervised:
            scores = forest.outlier_score(rows)
            yield "outlier_score", scores
            if forest.model.reference and forest.model.reference.density:
                yield "outlier_percentile", forest.outlier_percentile(scores)

    def _named(self, number: int, answers: Any, scores: Floats) -> Iterator[tuple[str, Any]]:
        """The columns of one target."""
        schema = self._forest.schema
        suffix = f"_{number + 1}" if len(schema.targets) > 1 else ""
        yield f"prediction{suffix}", answers
        if schema.task == "anomaly":  # its score is no probability, and is high for the class -1
            yield f"anomaly_score{suffix}", scores[:, -1]
            return
        for label, column in zip(schema.targets[number].classes, scores.T, strict=False):
            yield f"probability{suffix}_{label}", column

    def _reasons(self, rows: Rows, chosen: Integers) -> Iterator[tuple[str, Any]]:
        """Towards the second of two classes, or else towards the predicted one."""
        schema, outputs = self._forest.schema, self._forest.model.trees.outputs
        if len(schema.targets) > 1 or len(schema.targets[0].heads) > 1:
            raise NotApplicableError(
                "--shap needs a model with one target and one set of margins; use Forest.shap"
            )
        count = min(self._request.shap, len(schema.features))
        output = chosen if outputs > 2 else np.full(len(rows), outputs - 1)
        features, step = np.empty((len(rows), count), np.int64), self._shap_rows()
        values: Floats = np.empty(features.shape)
        for start in range(0, max(len(rows), 1), step):
            part = slice(start, start + step)
            top = self._forest.shap(rows[part]).top(count)
            own = (np.arange(len(top.values)), slice(None), output[part])
            features[part], values[part] = top.features[own], top.values[own]
        names = pa.array(schema.names)
        for rank in range(count):
            yield f"top{rank + 1}_feature", names.take(features[:, rank])
            yield f"top{rank + 1}_shap", values[:, rank]

    def _shap_rows(self) -> int:
        cells = len(self._forest.schema.features) * self._forest.model.trees.outputs
        return max(32, _SHAP_CELLS // cells // 32 * 32)
