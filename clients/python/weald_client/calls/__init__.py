"""Each call's request and the reading of its reply, apart from how they are sent."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from google.protobuf.message import Message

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
