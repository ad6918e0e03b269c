"""The Python client of a Weald server."""

from weald_client.client import AsyncClient, Client
from weald_client.credentials import Tls
from weald_client.errors import (
    ClientError,
    DeadlineError,
    ForbiddenError,
    InputError,
    LimitError,
    NotApplicableError,
    NotFoundError,
    OverloadedError,
    UnauthenticatedError,
    UnavailableError,
)

__all__ = [
    "AsyncClient",
    "Client",
    "ClientError",
    "DeadlineError",
    "ForbiddenError",
    "InputError",
    "LimitError",
    "NotApplicableError",
    "NotFoundError",
    "OverloadedError",
    "Tls",
    "UnauthenticatedError",
    "UnavailableError",
]
