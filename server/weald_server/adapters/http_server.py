"""HTTP, on a thread of its own."""

import socket
import threading
from collections.abc import Callable, Sequence
from typing import Protocol

import uvicorn
from prometheus_client.exposition import choose_encoder
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import BaseRoute, Route

from weald_server.adapters import http_dashboard
from weald_server.adapters.address import Address
from weald_server.adapters.http_guard import guarded_config
from weald_server.metrics.counts import Snapshot
from weald_server.metrics.prometheus import registry_of
from weald_server.monitor.views import Viewable
from weald_server.security.guard import Guard
from weald_server.settings import Settings


class Host(Protocol):
    """A server's core, or `weald monitor`."""

    settings: Settings
    guard: Guard
    draining: bool

    @property
    def ready(self) -> bool: ...
    @property
    def monitor(self) -> Viewable: ...


def application(
    host: Host, snapshot: Callable[[], Snapshot], routes: Sequence[BaseRoute]
) -> Starlette:
    collectors = registry_of(snapshot)

    # Not async, so that a large scrape runs on a worker thread and delays no probe.
    def metrics(request: Request) -> Response:
        encode, content_type = choose_encoder(request.headers.get("accept", ""))
        return Response(encode(collectors), headers={"content-type": content_type})

    async def healthz(_: Request) -> Response:
        return PlainTextResponse("alive\n")

    async def readyz(_: Request) -> Response:
        if host.ready:
            return PlainTextResponse("ready\n")
        return PlainTextResponse("stopping\n" if host.draining else "starting\n", 503)

    return Starlette(
        routes=[
            http_dashboard.route(host.monitor),
            Route("/metrics", metrics),
            Route("/healthz", healthz),
            Route("/readyz", readyz),
            *routes,
        ]
    )


class HttpServer:
    def __init__(
        self,
        host: Host,
        snapshot: Callable[[], Snapshot],
        routes: Sequence[BaseRoute] = (),
        shared: bool = False,
    ) -> None:
        wanted = Address.parse(host.settings.http)
        host.guard.permit_listening(wanted.host, "--http")
        listener = wanted.listen("--http", shared)
        # asyncio sets this only on sockets that it made, and without it a reply can wait 40 ms.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.address = Address(wanted.host, listener.getsockname()[1])
        config = guarded_config(
            host.guard,
            application(host, snapshot, routes),
            log_config=None,
            access_log=False,
            server_header=False,
            lifespan="off",
            timeout_graceful_shutdown=round(host.settings.drain_seconds),
        )
        self._server = uvicorn.Server(config)
        self._thread = threading.Thread(
            target=self._server.run, args=([listener],), name="weald-http", daemon=True
        )
        self._thread.start()

    def stop(self) -> None:
        self._server.should_exit = True
        self._thread.join()
