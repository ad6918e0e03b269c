"""Sends one-row calls that wait at the same moment as one message. Nothing waits on a timer."""

import copy
import threading
from collections import deque
from collections.abc import Awaitable, Callable, Hashable, Iterable
from concurrent.futures import InvalidStateError
from dataclasses import dataclass, field, replace
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np

from weald_client.arrays import read_array, write_array
from weald_client.calls import Exchange, Reply, prediction, version_text
from weald_client.connections import Connections
from weald_client.errors import ClientError, InputError, LimitError
from weald_client.runtimes import Runtime, remaining
from weald_client.splitting import BY_ROW

GATHERED = (prediction.predict, prediction.predict_proba)

# A call with any other field goes alone.
_PLAIN_FIELDS = frozenset({"model", "version", "rows", "spread", "test_call"})
_PLAIN_OPTIONS = frozenset({"version", "spread", "test_call", "timeout"})
_MOST_ROWS = 512
_MOST_MESSAGES = 4  # in flight for calls of one kind

# Makes one call of the callers' parts.
_Merge = Callable[[list[Any]], Exchange[Any]]


class _Caller(NamedTuple):
    part: Any
    deadline: float
    future: Any


@dataclass(slots=True)
class _Line:
    merge: _Merge
    waiting: deque[_Caller] = field(default_factory=deque)
    senders: int = 0


class Gatherer:
    def __init__(self, runtime: Runtime, connections: Connections) -> None:
        self._runtime, self._connections = runtime, connections
        self._lines: dict[Hashable, _Line] = {}
        self._calls = 0
        self._lock = threading.Lock()

    async def send(self, exchange: Exchange[Reply], deadline: float) -> Reply:
        kind = _kind(exchange) if self._calls else None
        reply: Reply = await self._send(kind, _merged, exchange, deadline)
        return reply

    def send_array(
        self, build: Callable[..., Exchange[Reply]], args: Any, options: Any, deadline: float
    ) -> Awaitable[Reply] | None:
        """As `send`, for a call not yet built, which is most of its cost. None if it must be."""
        if not (self._calls and len(args) == 2 and _PLAIN_OPTIONS.issuperset(options)):
            return None
        model, X = args
        if type(X) is not np.ndarray or X.ndim != 2 or len(X) != 1 or X.dtype.kind != "f":
            return None
        kind: Hashable = build, model, X.dtype, X.size
        if options:  # the version as it is sent, since 1 and 1.0 are equal only here
            version = version_text(options.get("version"))
            kind = kind, version, options.get("spread"), options.get("test_call")

        def merge(rows: list[Any]) -> Exchange[Reply]:
            return build(model, np.concatenate(rows), **options)

        return self._send(kind, merge, X.copy(), deadline)

    async def _send(self, kind: Hashable | None, merge: _Merge, part: Any, deadline: float) -> Any:
        with self._lock:
            self._calls += 1
        try:
            if kind is None:
                return part.parse(await self._connections.send(part.rpc, part.request, deadline))
            future = self._join(kind, merge, _Caller(part, deadline, self._runtime.future()))
            return await self._runtime.wait(future, remaining(deadline))
        finally:
            with self._lock:
                self._calls -= 1

    def _join(self, kind: Hashable, merge: _Merge, caller: _Caller) -> Any:
        with self._lock:
            line = self._lines.get(kind) or self._lines.setdefault(kind, _Line(merge))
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
            await self._answer(line.merge, callers)

    async def _answer(self, merge: _Merge, callers: list[_Caller]) -> None:
        callers = [caller for caller in callers if not caller.future.done()]
        if not callers:
            return
        deadline = max(caller.deadline for caller in callers)
        try:
            exchange = merge([caller.part for caller in callers])
            response = await self._connections.send(exchange.rpc, exchange.request, deadline)
            reply = exchange.parse(response)
        except Exception as error:
            if len(callers) > 1 and type(error) in (InputError, LimitError, ClientError):
                # It may be one caller's fault, which halving finds in a few calls.
                await self._answer(merge, callers[: len(callers) // 2])
                await self._answer(merge, callers[len(callers) // 2 :])
            else:
                for caller in callers:
                    _settle(caller.future, caller.future.set_exception, copy.copy(error))
            return
        by_row = BY_ROW[exchange.rpc]
        fields = [
            _rows(values) if name in by_row and values is not None else repeat(values)
            for name, values in vars(reply).items()
        ]
        for (_, _, future), own in zip(callers, map(type(reply), *fields), strict=True):
            _settle(future, future.set_result, own)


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


def _merged(exchanges: list[Exchange[Any]]) -> Exchange[Any]:
    requests: list[Any] = [exchange.request for exchange in exchanges]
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
    return replace(exchanges[0], request=merged)


def _rows(values: Any) -> Iterable[Any]:
    """Each row's part of an array, or of a list with an array for each target."""
    if type(values) is np.ndarray:
        return values[:, None]
    return map(list, zip(*map(_rows, values), strict=True))


def _settle(future: Any, setter: Any, outcome: object) -> None:
    try:
        if not future.done():
            setter(outcome)
    except InvalidStateError:  # its thread gave up just now
        pass
