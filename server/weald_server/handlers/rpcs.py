"""The table of RPCs, which the handlers' modules fill."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from google.protobuf.message import Message

from weald_server.core.call import Call
from weald_server.core.lanes import LaneName

Handler = TypeVar("Handler", bound=Callable[[Call, Any], Message])


class Rpc(NamedTuple):
    handler: Callable[[Call, Any], Message]
    lane: LaneName


RPCS: dict[str, Rpc] = {}


def rpc(name: str, lane: LaneName) -> Callable[[Handler], Handler]:
    """Make a function the handler of a ForestService method. What can be slow is "analysis"."""

    def register(handler: Handler) -> Handler:
        RPCS[name] = Rpc(handler, lane)
        return handler

    return register
