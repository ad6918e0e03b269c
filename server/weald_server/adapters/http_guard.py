"""An HTTP server with the guard in front of every route that is ever added to it."""

import asyncio
import ssl
from typing import Any

import uvicorn
from starlette.datastructures import Headers
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from weald.errors import WealdError
from weald_server.errors import ForbiddenError, UnauthenticatedError, details_of, status_of
from weald_server.security.guard import Guard, is_loopback
from weald_server.security.scopes import route_need


def guarded_config(guard: Guard, app: ASGIApp, **options: Any) -> uvicorn.Config:
    config = uvicorn.Config(_Doorman(guard, app), http=_Protocol, ws="none", **options)
    config.load()
    if followed := guard.certificate:

        def use_current(connection: ssl.SSLObject | ssl.SSLSocket, *_: object) -> None:
            connection.context = followed.get().context

        config.ssl = followed.get().context
        config.ssl.sni_callback = use_current
    return config


def error_response(error: Exception) -> Response:
    reply = JSONResponse({"error": details_of(error)}, status_of(error).http)
    if isinstance(error, UnauthenticatedError):
        reply.headers["www-authenticate"] = 'Basic realm="Weald", charset="UTF-8"'
    return reply


class _Protocol(HttpToolsProtocol):
    """uvicorn does not tell an application whether the client showed a certificate."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self.app_state = {"certified": bool(transport.get_extra_info("peercert"))}


class _Doorman:
    def __init__(self, guard: Guard, app: ASGIApp) -> None:
        self._guard, self._app = guard, app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app, need = self._app, route_need(scope["method"], scope["path"])
        if need != "open":
            headers = Headers(scope=scope)
            try:
                self._refuse_other_sites(scope["method"], headers)
                certified = scope["state"]["certified"]
                self._guard.check(need, headers.get("authorization", ""), certified)
            except WealdError as error:
                app = error_response(error)
        await app(scope, receive, send)

    def _refuse_other_sites(self, method: str, headers: Headers) -> None:
        """A browser lends its password, and its place on this machine, to any page it shows."""
        host = headers.get("host", "localhost")
        name = host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]
        if self._guard.local_only and not is_loopback(name):
            raise ForbiddenError(
                "without authentication, this server answers only to localhost; "
                "add --tokens or --allow-anonymous"
            )
        origin = headers.get("origin")
        # The second test holds behind a proxy that changes the host.
        ours = origin is None or origin.partition("://")[2] == host
        if not (
            method in ("GET", "HEAD") or ours or headers.get("sec-fetch-site") == "same-origin"
        ):
            raise ForbiddenError("a page from another site may not post here")
