"""HTTP, on a thread of its own."""

import socket
import threading
from collections.abc import Callable

import uvicorn
from prometheus_client.exposition import choose_encoder
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route

from weald_server.adapters import http_dashboard, http_inference
from weald_server.adapters.address import Address
from weald_server.adapters.http_guard import guarded_config
from weald_server.core.core import Core
from weald_server.metrics.counts import Snapshot
from weald_server.metrics.prometheus import registry_of


def application(core: Core, snapshot: Callable[[], Snapshot]) -> Starlette:
    collectors = registry_of(snapshot)

    # Not async, so that a large scrape runs on a worker thread and delays no probe.
    def metrics(request: Request) -> Response:
        encode, content_type = choose_encoder(request.headers.get("accept", ""))
        return Response(encode(collectors), headers={"content-type": content_type})

    async def healthz(_: Request) -> Response:
        return PlainTextResponse("alive\n")

    async def readyz(_: Request) -> Response:
        if core.ready:
            return PlainTextResponse("ready\n")
        return PlainTextResponse("stopping\n" if core.draining else "starting\n", 503)

    return Starlette(
        routes=[
            http_dashboard.route(core.monitor),
            Route("/metrics", metrics),
            Route("/healthz", healthz),
            Route("/readyz", readyz),
            *http_inference.routes(core),
        ]
    )


class HttpServer:
    def __init__(self, core: Core, snapshot: Callable[[], Snapshot]) -> None:
        wanted = Address.parse(core.settings.http)
        core.guard.permit_listening(wanted.host, "--http")
        family = socket.AF_INET6 if ":" in wanted.host else socket.AF_INET
        try:
            listener = socket.create_server(wanted, family=family)
        except OSError:
            raise wanted.unavailable("--http") from None
        # asyncio sets this only on sockets that it made, and without it a reply can wait 40 ms.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.address = Address(wanted.host, listener.getsockname()[1])
        config = guarded_config(
            core.guard,
            application(core, snapshot),
            log_config=None,
            access_log=False,
            server_header=False,
            lifespan="off",
            timeout_graceful_shutdown=round(core.settings.drain_seconds),
        )
        self._server = uvicorn.Server(config)
        self._thread = threading.Thread(
            target=self._server.run, args=([listener],), name="weald-http", daemon=True
        )
        self._thread.start()

    def stop(self) -> None:
        self._server.should_exit = True
        self._thread.join()
