"""The Python client of a Weald server."""

from weald_client.client import Client
from weald_client.errors import (
    ClientError,
    DeadlineError,
    InputError,
    LimitError,
    NotApplicableError,
    NotFoundError,
    OverloadedError,
    UnavailableError,
)

__all__ = [
    "Client",
    "ClientError",
    "DeadlineError",
    "InputError",
    "LimitError",
    "NotApplicableError",
    "NotFoundError",
    "OverloadedError",
    "UnavailableError",
]
