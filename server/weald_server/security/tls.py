"""A server's certificate, in the form that each port needs."""

import ssl
from typing import NoReturn

from weald.errors import InputError
from weald_server.settings import Settings


class Certificate:
    def __init__(
        self, settings: Settings, chain: bytes, key: bytes, client_ca: bytes | None = None
    ) -> None:
        self.chain, self.key, self.client_ca = chain, key, client_ca
        self.context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        try:
            self.context.load_cert_chain(settings.tls_cert, settings.tls_key, _no_password)
        except OSError:
            raise InputError(
                f"{settings.tls_cert} and {settings.tls_key} must be a certificate and its key, "
                "in PEM"
            ) from None
        if client_ca is not None:
            try:
                self.context.load_verify_locations(settings.tls_client_ca)
            except OSError:
                raise InputError(f"{settings.tls_client_ca} must be certificates in PEM") from None
            # A probe has no certificate. The guard asks for one on every other route.
            self.context.verify_mode = ssl.CERT_OPTIONAL


def _no_password() -> NoReturn:
    raise InputError("the key of --tls-key is encrypted; `openssl pkey` writes it without")
