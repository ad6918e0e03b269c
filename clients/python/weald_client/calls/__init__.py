"""Each call's request and the reading of its reply, apart from how they are sent."""

from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral
from typing import Any, Generic, TypeVar

from google.protobuf.message import Message

from weald_client.errors import InputError

Reply = TypeVar("Reply")
Version = int | str | None


@dataclass(slots=True)
class Exchange(Generic[Reply]):
    """One call, ready to send. A `timeout` of None stands for the client's own."""

    rpc: str
    request: Message
    parse: Callable[[Any], Reply]
    timeout: float | None


def version_text(version: Version) -> str:
    return "" if version is None else str(version)


def count(name: str, value: int, least: int = 1) -> int:
    """A whole-number argument, which protobuf would refuse unclearly or read as "not given"."""
    if not isinstance(value, Integral) or not least <= value < 2**32:
        raise InputError(f"{name} must be a whole number from {least} up")
    return int(value)
