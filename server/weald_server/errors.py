"""The server's own refusals, and the one table from error to status."""

from typing import NamedTuple

import weald_client.errors
from weald import errors


class OverloadedError(errors.WealdError):
    """A queue is full."""


class NotReadyError(errors.WealdError):
    """The server has not loaded its models yet."""


class MonitorDownError(errors.WealdError):
    """The monitor is out of reach, or cannot save what it is given."""


class UnauthenticatedError(errors.WealdError):
    """The caller showed no token or certificate that the server knows."""


class ForbiddenError(errors.WealdError):
    """The caller may not make this call."""


class InternalError(errors.WealdError):
    """A fault in Weald. It stands in for an exception whose message might quote a row."""


class Status(NamedTuple):
    code: str  # as gRPC names it
    http: int


_STATUSES: dict[type, Status] = {
    errors.InputError: Status("INVALID_ARGUMENT", 400),
    weald_client.errors.InputError: Status("INVALID_ARGUMENT", 400),
    errors.NotFoundError: Status("NOT_FOUND", 404),
    errors.NotApplicableError: Status("FAILED_PRECONDITION", 400),
    errors.InvalidModelError: Status("FAILED_PRECONDITION", 409),
    errors.LimitError: Status("RESOURCE_EXHAUSTED", 413),
    errors.DeadlineError: Status("DEADLINE_EXCEEDED", 504),
    OverloadedError: Status("RESOURCE_EXHAUSTED", 429),
    NotReadyError: Status("UNAVAILABLE", 503),
    MonitorDownError: Status("UNAVAILABLE", 503),
    UnauthenticatedError: Status("UNAUTHENTICATED", 401),
    ForbiddenError: Status("PERMISSION_DENIED", 403),
}
INTERNAL = Status("INTERNAL", 500)

# Errors whose messages are written for the caller.
REFUSALS = (errors.WealdError, weald_client.errors.InputError)


def status_of(error: BaseException) -> Status:
    return next((_STATUSES[kind] for kind in type(error).__mro__ if kind in _STATUSES), INTERNAL)


def details_of(error: BaseException) -> str:
    # gRPC clients drop trailers past 8 KiB, and a message's bytes may treble on the way.
    return str(error).encode(errors="replace")[:2000].decode(errors="ignore")
