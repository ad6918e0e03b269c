"""The blocking client and the asyncio client, and the one list of their calls."""

import asyncio
import math
import time
from collections.abc import (
    AsyncIterable,
    AsyncIterator,
    Callable,
    Coroutine,
    Iterable,
    Iterator,
    Sequence,
)
from functools import wraps
from typing import Any, ClassVar, ParamSpec, Protocol, Self, TypeVar, cast, overload

import grpc

from weald_client.calls import Exchange, Reply, Version, count
from weald_client.calls import explanation as explanation_calls
from weald_client.calls import importance as importance_calls
from weald_client.calls import models as models_calls
from weald_client.calls import monitoring as monitoring_calls
from weald_client.calls import prediction as prediction_calls
from weald_client.calls import similarity as similarity_calls
from weald_client.calls import verification as verification_calls
from weald_client.connections import Connections
from weald_client.credentials import Tls
from weald_client.errors import from_rpc_error
from weald_client.gathering import GATHERED, Gatherer
from weald_client.runtimes import Asyncio, Runtime, Threads, finish
from weald_client.splitting import BY_ROW, send_in_parts
from weald_client.streaming import Outcome, Stream

Arguments = ParamSpec("Arguments")
Answer = TypeVar("Answer", covariant=True)


class _Method(Protocol[Arguments, Answer]):
    """To a type checker, a method that blocks on one client and is awaited on the other."""

    @overload
    def __get__(self, client: "Client", _: type) -> Callable[Arguments, Answer]: ...
    @overload
    def __get__(
        self, client: "AsyncClient", _: type
    ) -> Callable[Arguments, Coroutine[Any, Any, Answer]]: ...


def _method(build: Callable[Arguments, Exchange[Reply]]) -> _Method[Arguments, Reply]:
    @wraps(build, assigned=("__name__", "__doc__"))
    def method(client: "_Calls", /, *args: Any, **kwargs: Any) -> Any:
        return client._finish(client._call(build, args, kwargs))

    return cast("_Method[Arguments, Reply]", method)


class _Calls:
    predict = _method(prediction_calls.predict)
    predict_proba = _method(prediction_calls.predict_proba)

    importance = _method(importance_calls.importance)
    explain = _method(explanation_calls.explain)
    decision_path = _method(explanation_calls.decision_path)
    leaves = _method(explanation_calls.leaves)

    verify = _method(verification_calls.verify)
    similarity = _method(similarity_calls.similarity)
    neighbors = _method(similarity_calls.neighbors)
    outlier_score = _method(similarity_calls.outlier_score)

    drift = _method(monitoring_calls.drift)
    feedback = _method(monitoring_calls.feedback)

    models = _method(models_calls.models)
    describe = _method(models_calls.describe)

    _runtime_type: ClassVar[type[Runtime]]
    _finish: Any

    def __init__(
        self,
        address: str | Sequence[str] = "127.0.0.1:8500",
        *,
        timeout: float | None = 60.0,
        token: str | None = None,
        tls: Tls | bool | None = None,
        retries: int = 8,
        connections: int = 4,
        gather: bool = True,
    ) -> None:
        """`timeout` is in seconds, for the whole of each call that does not give its own.

        Calls take turns on `connections` sockets to each address, which spreads them over workers.
        """
        self._timeout = math.inf if timeout is None else timeout
        self._runtime: Any = self._runtime_type()
        self._connections = Connections(
            self._runtime,
            [address] if isinstance(address, str) else address,
            count("connections", connections),
            count("retries", retries, least=0),
            token,
            Tls() if tls is True else tls or None,
        )
        self._gatherer = Gatherer(self._runtime, self._connections) if gather else None

    def send(self, exchange: Exchange[Any]) -> Any:
        """Make a call whose request was built by hand. It is retried, but not split or gathered."""
        return self._finish(self._send(exchange, self._deadline(exchange.timeout)))

    def _deadline(self, timeout: float | None) -> float:
        return time.monotonic() + (self._timeout if timeout is None else timeout)

    async def _send(self, exchange: Exchange[Reply], deadline: float) -> Reply:
        return exchange.parse(
            await self._connections.send(exchange.rpc, exchange.request, deadline)
        )

    async def _call(self, build: Callable[..., Exchange[Reply]], args: Any, kwargs: Any) -> Reply:
        gatherer = self._gatherer if build in GATHERED else None
        deadline = self._deadline(kwargs.get("timeout"))
        if gatherer and (sending := gatherer.send_array(build, args, kwargs, deadline)):
            return await sending
        exchange = build(*args, **kwargs)
        request: Any = exchange.request
        if exchange.rpc not in BY_ROW:
            return await self._send(exchange, deadline)
        if gatherer and request.rows.matrix.shape[0] == 1:
            return await gatherer.send(exchange, deadline)
        return await send_in_parts(self._connections, exchange, deadline)

    def _open_stream(self, requests: Any, timeout: float | None) -> Any:
        method = self._connections.stub().PredictStream
        return method(requests, timeout=timeout, metadata=self._connections.metadata)


class Client(_Calls):
    """Connections to one or more Weald servers. Safe to share between threads.

    Rows are an array, a data frame (pandas, Polars, Arrow), a dict of columns or a list of records.
    """

    _runtime_type = Threads
    _finish = staticmethod(finish)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Calls that are still in flight fail."""
        for channel in self._connections.close():
            channel.close()
        self._runtime.close()

    def predict_stream(
        self,
        model: str,
        batches: Iterable[Any],
        *,
        proba: bool = False,
        version: Version = None,
        timeout: float | None = None,
    ) -> Iterator[Outcome]:
        """For each batch of rows in turn, its reply or, without raising it, its error."""
        stream = Stream(model, proba, version)

        def requests() -> Iterator[Any]:
            try:
                yield from map(stream.request, batches)
            except Exception as error:
                stream.interruption = error

        call = self._open_stream(requests(), timeout)
        try:
            yield from map(stream.outcome, call)
        except grpc.RpcError as failure:
            raise from_rpc_error(failure) from None
        finally:
            call.cancel()
        if stream.interruption:
            raise stream.interruption


class AsyncClient(_Calls):
    """As `Client`, for asyncio. It belongs to the loop in which it is first called."""

    _runtime_type = Asyncio
    _finish = staticmethod(lambda call: call)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        """Calls that are still in flight fail."""
        for channel in self._connections.close():
            await channel.close()
        await asyncio.gather(*self._runtime.tasks)

    async def predict_stream(
        self,
        model: str,
        batches: Iterable[Any] | AsyncIterable[Any],
        *,
        proba: bool = False,
        version: Version = None,
        timeout: float | None = None,
    ) -> AsyncIterator[Outcome]:
        """For each batch of rows in turn, its reply or, without raising it, its error."""
        stream = Stream(model, proba, version)

        async def requests() -> AsyncIterator[Any]:
            try:
                if isinstance(batches, AsyncIterable):
                    async for X in batches:
                        yield stream.request(X)
                else:
                    for X in batches:
                        yield stream.request(X)
            except Exception as error:
                stream.interruption = error

        call = self._open_stream(requests(), timeout)
        try:
            async for response in call:
                yield stream.outcome(response)
        except grpc.RpcError as failure:
            raise from_rpc_error(failure) from None
        finally:
            call.cancel()
        if stream.interruption:
            raise stream.interruption
