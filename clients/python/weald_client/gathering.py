"""Sends one-row calls that wait at the same moment as one message. Nothing waits on a timer."""

import copy
import threading
from collections import deque
from collections.abc import Hashable
from concurrent.futures import InvalidStateError
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from weald_client.arrays import read_array, write_array
from weald_client.calls import Exchange, Reply
from weald_client.connections import Connections
from weald_client.errors import ClientError, InputError, LimitError
from weald_client.runtimes import Runtime, remaining
from weald_client.splitting import BY_ROW

GATHERED = ("Predict", "PredictProba")

# A call with any other field goes alone.
_PLAIN_FIELDS = frozenset({"model", "version", "rows", "spread", "test_call"})
_MOST_ROWS = 512
_MOST_MESSAGES = 4  # in flight for calls of one kind


class _Caller(NamedTuple):
    exchange: Exchange[Any]
    deadline: float
    future: Any


@dataclass(slots=True)
class _Line:
    waiting: deque[_Caller] = field(default_factory=deque)
    senders: int = 0


class Gatherer:
    def __init__(self, runtime: Runtime, connections: Connections) -> None:
        self._runtime, self._connections = runtime, connections
        self._lines: dict[Hashable, _Line] = {}
        self._calls = 0
        self._lock = threading.Lock()

    async def send(self, exchange: Exchange[Reply], deadline: float) -> Reply:
        with self._lock:
            self._calls += 1
            crowded = self._calls > 1
        try:
            kind = _kind(exchange) if crowded else None
            if kind is None:
                response = await self._connections.send(exchange.rpc, exchange.request, deadline)
                return exchange.parse(response)
            future = self._join(kind, _Caller(exchange, deadline, self._runtime.future()))
            reply: Reply = await self._runtime.wait(future, remaining(deadline))
            return reply
        finally:
            with self._lock:
                self._calls -= 1

    def _join(self, kind: Hashable, caller: _Caller) -> Any:
        with self._lock:
            line = self._lines.get(kind) or self._lines.setdefault(kind, _Line())
            line.waiting.append(caller)
            has_room = line.senders < _MOST_MESSAGES
            line.senders += has_room
        if has_room:
            self._runtime.spawn(self._serve(kind, line))
        return caller.future

    async def _serve(self, kind: Hashable, line: _Line) -> None:
        while True:
            with self._lock:
                if not line.waiting:
                    line.senders -= 1
                    if not line.senders:
                        del self._lines[kind]
                    return
                count = min(len(line.waiting), _MOST_ROWS)
                callers = [line.waiting.popleft() for _ in range(count)]
            await self._answer(callers)

    async def _answer(self, callers: list[_Caller]) -> None:
        callers = [caller for caller in callers if not caller.future.done()]
        if not callers:
            return
        exchange, deadline = callers[0].exchange, max(caller.deadline for caller in callers)
        try:
            request = _merged([caller.exchange.request for caller in callers])
            reply = exchange.parse(await self._connections.send(exchange.rpc, request, deadline))
        except Exception as error:
            if len(callers) > 1 and type(error) in (InputError, LimitError, ClientError):
                # It may be one caller's fault, which halving finds in a few calls.
                await self._answer(callers[: len(callers) // 2])
                await self._answer(callers[len(callers) // 2 :])
            else:
                for caller in callers:
                    _settle(caller.future, caller.future.set_exception, copy.copy(error))
            return
        shared = vars(reply)
        own = [(name, shared[name]) for name in BY_ROW[exchange.rpc] if shared[name] is not None]
        for row, (_, _, future) in enumerate(callers):
            fields = shared | {name: _row(values, row) for name, values in own}
            _settle(future, future.set_result, type(reply)(**fields))


def _kind(exchange: Exchange[Any]) -> Hashable | None:
    """What calls must have in common to share a message, or None if this one cannot."""
    request: Any = exchange.request
    if not _PLAIN_FIELDS.issuperset([field.name for field, _ in request.ListFields()]):
        return None
    rows = request.rows
    matrix, dictionaries = rows.matrix, rows.dictionaries
    if dictionaries and not all(each.texts for each in dictionaries):
        return None
    return (
        (exchange.rpc, request.model, request.version, request.spread, request.test_call),
        (matrix.type, matrix.shape[1], rows.ordered, *rows.names[:]),
        tuple([each.column for each in dictionaries[:]]),
    )


def _merged(requests: list[Any]) -> Any:
    merged = copy.copy(requests[0])
    each_rows = [request.rows for request in requests]
    matrix = merged.rows.matrix
    matrix.shape[0] = len(requests)
    matrix.data = b"".join([rows.matrix.data for rows in each_rows])
    if merged.rows.dictionaries:
        cells = read_array(matrix).copy()
        for index, dictionary in enumerate(merged.rows.dictionaries):
            texts = [rows.dictionaries[index].texts[0] for rows in each_rows]
            codes = {text: code for code, text in enumerate(dict.fromkeys(texts))}
            dictionary.texts[:] = codes
            cells[:, dictionary.column] = [codes[text] for text in texts]
        matrix.Clear()
        write_array(matrix, cells)
    return merged


def _row(values: Any, row: int) -> Any:
    if type(values) is np.ndarray:
        return values[row : row + 1]
    return [target[row : row + 1] for target in values]


def _settle(future: Any, setter: Any, outcome: object) -> None:
    try:
        if not future.done():
            setter(outcome)
    except InvalidStateError:  # its thread gave up just now
        pass
