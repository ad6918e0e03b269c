"""Sends a large call in parts that fit, all to one version, and joins their replies."""

import re
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np

from weald_client.arrays import read_array, write_array
from weald_client.calls import Exchange, Reply
from weald_client.connections import Connections
from weald_client.errors import InputError, LimitError, NotFoundError
from weald_client.v1 import data_pb2 as data

# Under the 4 MiB that gRPC proxies allow by default.
_PART_BYTES = 3 << 20

# The RPCs that answer each row by itself, and the fields of the reply that have an entry a row.
BY_ROW = {
    "Predict": ("values", "spread"),
    "PredictProba": ("values", "spread"),
    "Explain": ("values", "rest"),
    "DecisionPath": ("values",),
    "Leaves": ("values",),
    "Similarity": ("values",),
    "Neighbors": ("ids", "similarity", "labels"),
    "OutlierScore": ("values", "percentiles"),
}
# Of a request's other messages, those with an entry a row, and those that allow a split anyway.
_ROW_ARRAYS = ("base_margin", "labels")
_WHOLE = ("rows", "background", "others", "sigma")


async def send_in_parts(
    connections: Connections, exchange: Exchange[Reply], deadline: float
) -> Reply:
    request: Any = exchange.request
    rows, columns = request.rows.matrix.shape
    size = max(1, _PART_BYTES // (8 * max(columns, 1)))
    if rows <= size or not _divisible(exchange, rows):
        try:
            return exchange.parse(await connections.send(exchange.rpc, request, deadline))
        except LimitError:
            if rows < 2 or not _divisible(exchange, rows):
                raise
        size = (rows + 1) // 2

    cutter, start = _Cutter(request), 0
    replies: list[Any] = []
    while start < rows:
        part = cutter.part(slice(start, start + size))
        if replies:
            part.version = str(replies[0].version)
        try:
            # Another replica may not have seen that version yet.
            also = (NotFoundError,) if replies else ()
            replies.append(
                exchange.parse(await connections.send(exchange.rpc, part, deadline, also))
            )
            start += size
        except LimitError:
            if size == 1:
                raise
            size = (size + 1) // 2
        except InputError as error:
            raise InputError(_renumbered(str(error), start)) from None

    fields = BY_ROW[exchange.rpc]
    if exchange.rpc == "Explain":
        fields += ("base",) * request.HasField("labels") + ("features",) * bool(request.top)
    joined: Reply = replace(
        replies[0],
        **{name: _joined([getattr(reply, name) for reply in replies]) for name in fields},
    )
    return joined


def _divisible(exchange: Exchange[Any], rows: int) -> bool:
    request: Any = exchange.request
    if exchange.rpc == "Similarity" and not request.HasField("others"):
        return False
    if _has_sigma_by_row(request) and _length(request.sigma.values) != rows:
        return False
    return all(
        field.name in _WHOLE or (field.name in _ROW_ARRAYS and _length(value) == rows)
        for field, value in request.ListFields()
        if field.message_type
    )


def _has_sigma_by_row(request: Any) -> bool:
    shape = request.sigma.values.shape if hasattr(request, "sigma") else []
    return len(shape) == 2 and shape[0] != 1


def _length(array: data.Array) -> int:
    return array.shape[0] if array.shape else len(array.values.values)


class _Cutter:
    """Takes a request's rows out of it once, and puts any range of them into a copy."""

    def __init__(self, request: Any) -> None:
        self._matrix = read_array(request.rows.matrix)
        self._dictionaries = [
            (each.column, each.texts[:], each.numbers[:]) for each in request.rows.dictionaries
        ]
        self._arrays: dict[str, Any] = {}
        self._rest = {}
        for field, value in request.ListFields():
            if field.name in _ROW_ARRAYS:
                written_out = value.HasField("values")
                self._arrays[field.name] = value.values.values if written_out else read_array(value)
            elif field.name != "rows":
                self._rest[field.name] = value
        self._rest["rows"] = data.Rows(names=request.rows.names, ordered=request.rows.ordered)
        self._sigma = read_array(request.sigma.values) if _has_sigma_by_row(request) else None
        if self._sigma is not None:
            self._rest["sigma"] = {"names": request.sigma.names[:]}
        self._kind = type(request)

    def part(self, which: slice) -> Any:
        part, matrix = self._kind(**self._rest), self._matrix[which].copy()
        for column, texts, numbers in self._dictionaries:
            # Only the values that this part uses, since a column of ids is as long as the table.
            known = matrix[:, column] >= 0
            used, matrix[known, column] = np.unique(matrix[known, column], return_inverse=True)
            codes = used.astype(int).tolist()
            part.rows.dictionaries.add(
                column=column,
                texts=[texts[code] for code in codes if code < len(texts)],
                numbers=[numbers[code - len(texts)] for code in codes if code >= len(texts)],
            )
        write_array(part.rows.matrix, matrix)
        if self._sigma is not None:
            write_array(part.sigma.values, self._sigma[which])
        for name, array in self._arrays.items():
            if isinstance(array, np.ndarray):
                write_array(getattr(part, name), array[which])
            else:
                getattr(part, name).values.values.extend(array[which])
        return part


def _renumbered(message: str, first_row: int) -> str:
    return re.sub(r"^row (\d+)", lambda found: f"row {first_row + int(found[1])}", message)


def _joined(parts: list[Any]) -> Any:
    first = parts[0]
    if first is None:
        return None
    if isinstance(first, np.ndarray):
        return np.concatenate(parts)
    if isinstance(first[0], np.ndarray):  # one for each target
        return [np.concatenate(target) for target in zip(*parts, strict=True)]
    return list(chain.from_iterable(parts))
