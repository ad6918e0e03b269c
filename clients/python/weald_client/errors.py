"""What a call can raise. Messages name the cause and never quote a row's values."""

from typing import Any

import grpc

# The trailer by which a server tells a full queue, which is worth a retry, from a passed limit.
OVERLOADED_TRAILER = ("weald-overloaded", "1")


class ClientError(Exception):
    """A call failed. `code` is its gRPC status."""

    code = grpc.StatusCode.UNKNOWN


class InputError(ClientError, ValueError):
    """The rows or arguments are wrong."""

    code = grpc.StatusCode.INVALID_ARGUMENT


class NotFoundError(ClientError, LookupError):
    """The server has no such model or version."""

    code = grpc.StatusCode.NOT_FOUND


class NotApplicableError(ClientError):
    """The method is not defined for this model, or the version's file was refused."""

    code = grpc.StatusCode.FAILED_PRECONDITION


class LimitError(ClientError):
    """The call is past a limit of size or cost, and would be again."""

    code = grpc.StatusCode.RESOURCE_EXHAUSTED


class OverloadedError(ClientError):
    """The server's queue is full. The call was not started."""

    code = grpc.StatusCode.RESOURCE_EXHAUSTED


class DeadlineError(ClientError, TimeoutError):
    """The timeout passed."""

    code = grpc.StatusCode.DEADLINE_EXCEEDED


class UnavailableError(ClientError, ConnectionError):
    """The server cannot be reached, or is starting or stopping."""

    code = grpc.StatusCode.UNAVAILABLE


class UnauthenticatedError(ClientError, PermissionError):
    """The token is missing, or the server does not know it."""

    code = grpc.StatusCode.UNAUTHENTICATED


class ForbiddenError(ClientError, PermissionError):
    """The token lacks the call's scope."""

    code = grpc.StatusCode.PERMISSION_DENIED


_BY_CODE = {
    kind.code: kind
    for kind in (
        InputError,
        NotFoundError,
        NotApplicableError,
        LimitError,
        DeadlineError,
        UnavailableError,
        UnauthenticatedError,
        ForbiddenError,
    )
}
# A server that stops cancels the calls that it had not begun.
_BY_CODE[grpc.StatusCode.CANCELLED] = UnavailableError
_CODES = {code.value[0]: code for code in grpc.StatusCode}


def from_rpc_error(failure: grpc.RpcError) -> ClientError:
    trailers: Any = failure.trailing_metadata() or ()
    if OVERLOADED_TRAILER in map(tuple, trailers):
        return OverloadedError(failure.details())
    details = failure.details() or ""
    if "last error:" in details:  # how grpcio tells that it could not connect
        details += "; is that the server's gRPC port, and do both sides or neither use TLS?"
    return from_status(failure.code().value[0], details)


def from_status(number: int, details: str | None) -> ClientError:
    code = _CODES.get(number, grpc.StatusCode.UNKNOWN)
    error = _BY_CODE.get(code, ClientError)(details)
    error.code = code
    return error
