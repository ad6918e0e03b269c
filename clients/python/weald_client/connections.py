"""Sends one message: over the next connection, and again if that is safe."""

import random
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import cycle
from typing import Any

import grpc

from weald_client.credentials import Tls, token_metadata
from weald_client.errors import (
    ClientError,
    InputError,
    OverloadedError,
    UnavailableError,
    from_rpc_error,
)
from weald_client.runtimes import Runtime, remaining
from weald_client.v1.service_pb2_grpc import ForestServiceStub

CHANNEL_OPTIONS = (
    ("grpc.max_receive_message_length", -1),  # the server limits its replies
    ("grpc.use_local_subchannel_pool", 1),  # a socket of its own, which may reach another worker
    ("grpc.lb_policy_name", "round_robin"),  # every address of a name
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 1000),
    ("grpc.min_reconnect_backoff_ms", 5000),  # despite its name, the time allowed for connecting
    ("grpc.dns_min_time_between_resolutions_ms", 1000),
)

_FIRST_PAUSE, _LONGEST_PAUSE = 0.025, 1.0
_AVOID_SECONDS = 1.0
_BUDGET, _EARNED_BY_A_SUCCESS = 200.0, 0.1


@dataclass(slots=True)
class _Connection:
    address: str
    channel: Any = None
    stub: Any = None
    avoid_until: float = 0.0


class Connections:
    def __init__(
        self,
        runtime: Runtime,
        addresses: Sequence[str],
        each: int,
        retries: int,
        token: str | None,
        tls: Tls | None,
    ) -> None:
        if not addresses:
            raise InputError("give at least one address")
        if any(address.startswith(("http://", "https://")) for address in addresses):
            raise InputError("an address is HOST:PORT, not a URL; for TLS, give tls=True")
        self.metadata = token_metadata(token)
        self._runtime, self._retries = runtime, retries
        self._credentials = tls.credentials() if tls else None
        self._all = [_Connection(address) for _ in range(each) for address in addresses]
        # Clients that start together should not all call the first address.
        first = random.randrange(len(self._all))
        self._turns = cycle(self._all[first:] + self._all[:first])
        self._budget = _BUDGET
        self._closed = False
        self._lock = threading.Lock()

    def stub(self) -> Any:
        return self._next().stub

    def close(self) -> list[Any]:
        """Refuse further calls, and give the channels that need closing."""
        with self._lock:
            self._closed = True
            return [each.channel for each in self._all if each.channel]

    async def send(
        self, rpc: str, request: Any, deadline: float, also: tuple[type[ClientError], ...] = ()
    ) -> Any:
        """The response. `also` names more errors that are worth a retry."""
        pauses, detours = 0, len(self._all) if self._retries else 0
        while True:
            connection = self._next()
            try:
                method = getattr(connection.stub, rpc)
                call = method(request, timeout=remaining(deadline), metadata=self.metadata)
                response = await self._runtime.result(call)
            except grpc.RpcError as failure:
                error = from_rpc_error(failure)
            else:
                self._budget = min(_BUDGET, self._budget + _EARNED_BY_A_SUCCESS)
                return response

            now = time.monotonic()
            if isinstance(error, UnavailableError):
                connection.avoid_until = now + _AVOID_SECONDS
                # A call that moves to a sound connection adds no load, so it costs no budget.
                if detours and any(each.avoid_until <= now for each in self._all):
                    detours -= 1
                    continue
            pause = min(_LONGEST_PAUSE, _FIRST_PAUSE * 2 ** min(pauses, 16)) * random.uniform(
                0.5, 1
            )
            if (
                not isinstance(error, (UnavailableError, OverloadedError, *also))
                or pauses >= self._retries
                or now + pause >= deadline
                or self._budget < 1
            ):
                raise error
            self._budget -= 1
            pauses += 1
            await self._runtime.sleep(pause)

    def _next(self) -> _Connection:
        now = time.monotonic()
        with self._lock:
            if self._closed:
                raise ClientError("the client is closed")
            # One more than there are, so that the turn moves on even if all are avoided.
            for _ in range(len(self._all) + 1):
                if (connection := next(self._turns)).avoid_until <= now:
                    break
            if connection.stub is None:  # only now, since an asyncio channel belongs to a loop
                channels, address = self._runtime.channels, connection.address
                connection.channel = (
                    channels.secure_channel(address, self._credentials, CHANNEL_OPTIONS)
                    if self._credentials
                    else channels.insecure_channel(address, CHANNEL_OPTIONS)
                )
                connection.stub = ForestServiceStub(connection.channel)
            return connection
