"""The reference rows that are most like given rows."""

from dataclasses import dataclass
from numbers import Integral

import numpy as np

from weald.analysis.similarity import LeafIndex
from weald.engine.encoder import Rows
from weald.engine.threads import map_slices
from weald.engine.traversal import Traversal
from weald.errors import InputError, NotApplicableError
from weald.kernels.sweep import BLOCK
from weald.model import Label, Model
from weald.model.arrays import Floats, Integers


@dataclass(frozen=True, eq=False)
class Neighbors:
    """Each is (rows, k): the most similar first, and among equals the earliest reference row."""

    ids: np.ndarray  # as given at publish, or else the same as `rows`
    similarity: Floats  # 0 where fewer than k reference rows share any leaf with the row
    labels: np.ndarray | None  # with a last axis if there are several targets
    rows: Integers  # places in the reference


class NeighborSearch:
    def __init__(self, model: Model, traversal: Traversal) -> None:
        if not (model.reference and (records := model.reference.records)):
            raise NotApplicableError(
                "this model has no reference rows to search; "
                "publish it with reference=X and keep_rows=True"
            )
        self._traversal, self._rows = traversal, model.reference.rows
        self.index = LeafIndex(
            records.leaves, model.trees.topology.leaf_start, model.counted_leaves
        )
        self._ids = None if records.ids is None else _as_array(records.ids)
        columns = [_as_array(column) for column in records.labels]
        if len({column.dtype for column in columns}) > 1:
            columns = [column.astype(object) for column in columns]
        self._labels = np.column_stack(columns) if len(columns) > 1 else next(iter(columns), None)

    def find(self, rows: Rows, k: int) -> Neighbors:
        if not isinstance(k, Integral) or not 1 <= k <= self._rows:
            raise InputError(
                f"k must be a whole number from 1 to {self._rows}, the number of reference rows"
            )
        parts = map_slices(
            lambda part: self.index.nearest(self._traversal.leaves(rows.values[part]), int(k)),
            len(rows),
            self._traversal.row_cost + self.index.row_cost + 200 * k,
            BLOCK,
        )
        found, shares = (
            parts[0] if len(parts) == 1 else map(np.concatenate, zip(*parts, strict=True))
        )
        return Neighbors(
            found if self._ids is None else self._ids[found],
            shares,
            None if self._labels is None else self._labels[found],
            found,
        )


def _as_array(column: tuple[Label, ...]) -> np.ndarray:
    # An array of text would make every entry as wide as the longest.
    return np.array(column, object if isinstance(column[0], str) else None)
