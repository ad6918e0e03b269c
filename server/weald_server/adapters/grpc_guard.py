"""A gRPC server with the guard in front of every service that is ever added to it."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import grpc

from weald.errors import WealdError
from weald_server.adapters.address import Address
from weald_server.adapters.grpc_status import refusal
from weald_server.security.guard import Guard
from weald_server.security.scopes import rpc_need


def guarded_server(
    guard: Guard, wanted: Address, pool: ThreadPoolExecutor, options: Sequence[tuple[str, Any]]
) -> tuple[grpc.Server, Address]:
    """The server, not yet started, and the address that it took."""
    guard.permit_listening(wanted.host, "--grpc")
    server = grpc.server(pool, None, [_Doorman(guard)] if guard.tokens else None, options)
    try:
        if followed := guard.certificate:

            def current() -> grpc.ServerCertificateConfiguration:
                now = followed.get()
                return grpc.ssl_server_certificate_configuration(
                    [(now.key, now.chain)], now.client_ca
                )

            credentials = grpc.dynamic_ssl_server_credentials(current(), current, guard.mutual)
            port = server.add_secure_port(str(wanted), credentials)
        else:
            port = server.add_insecure_port(str(wanted))
    except RuntimeError:
        raise wanted.unavailable("--grpc") from None
    return server, Address(wanted.host, port)


def authorization(metadata: Any) -> str:
    return next((value for key, value in metadata if key == "authorization"), "")


class _Doorman(grpc.ServerInterceptor):
    """Runs before a call is queued or its request is read. It wraps no handler."""

    def __init__(self, guard: Guard) -> None:
        self._guard = guard

    def intercept_service(
        self, continuation: Callable[[Any], Any], handler_call_details: grpc.HandlerCallDetails
    ) -> Any:
        call = handler_call_details
        try:
            self._guard.check(rpc_need(call.method), authorization(call.invocation_metadata))
        except WealdError as error:
            denial = error.with_traceback(None)
            return refusal(lambda: denial)
        return continuation(call)
