"""How a gRPC handler gets its thread and its request, and how it fails."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import Any, NoReturn, TypeVar

import grpc
from google.protobuf.message import DecodeError, Message

from weald.errors import InputError
from weald_client.errors import OVERLOADED_TRAILER
from weald_server.core.lanes import Lane
from weald_server.errors import OverloadedError, details_of, status_of

Request = TypeVar("Request", bound=Message)


class _Done(Future[Any]):
    def add_done_callback(self, fn: Callable[[Future[Any]], object]) -> None:
        fn(self)


class _Pool(ThreadPoolExecutor):
    """A way to start jobs, in the only form that grpcio takes. It reads no future's result."""

    def __init__(self, start: Callable[[Callable[[], object]], object]) -> None:
        self._start, self._done = start, _Done()
        self._done.set_result(None)

    def submit(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        self._start(partial(fn, *args, **kwargs))
        return self._done


def on(pool: ThreadPoolExecutor | Lane, behaviour: Any) -> Any:
    behaviour.experimental_thread_pool = (
        _Pool(pool.start_unread) if isinstance(pool, Lane) else pool
    )
    return behaviour


def parsed(kind: type[Request], content: bytes) -> Request:
    """grpcio's own parsing would answer a malformed request with INTERNAL."""
    try:
        return kind.FromString(content)
    except DecodeError:
        raise InputError(f"the request is not a {kind.DESCRIPTOR.full_name}") from None


def abort(context: grpc.ServicerContext, error: Exception) -> NoReturn:
    if isinstance(error, OverloadedError):
        context.set_trailing_metadata((OVERLOADED_TRAILER,))
    context.abort(grpc.StatusCode[status_of(error).code], details_of(error))


def refusal(error: Callable[[], Exception]) -> Any:
    """A handler for any kind of method.

    As a stream it does not wait for the request, so it can run at once on the polling thread,
    and refusals form no queue of their own.
    """
    behaviour = on(_Pool(lambda job: job()), lambda _, context: abort(context, error()))
    return grpc.stream_unary_rpc_method_handler(behaviour)
