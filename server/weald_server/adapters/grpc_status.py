"""How a gRPC handler gets its thread, and how it fails."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NoReturn

import grpc

from weald_client.errors import OVERLOADED_TRAILER
from weald_server.errors import OverloadedError, details_of, status_of


def on(pool: ThreadPoolExecutor, behaviour: Any) -> Any:
    behaviour.experimental_thread_pool = pool
    return behaviour


def abort(context: grpc.ServicerContext, error: Exception) -> NoReturn:
    if isinstance(error, OverloadedError):
        context.set_trailing_metadata((OVERLOADED_TRAILER,))
    context.abort(grpc.StatusCode[status_of(error).code], details_of(error))


def refusal(pool: ThreadPoolExecutor, error: Callable[[], Exception]) -> Any:
    """A handler for any kind of method. It is a stream, so it does not wait for the request."""
    return grpc.stream_unary_rpc_method_handler(on(pool, lambda _, call: abort(call, error())))
