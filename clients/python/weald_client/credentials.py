"""How a client proves who it is, and knows its server."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

import grpc

from weald_client.errors import InputError

File = str | os.PathLike[str] | None


@dataclass(frozen=True)
class Tls:
    """PEM files. Without `ca` the public authorities are trusted. Mutual TLS needs the others."""

    ca: File = None
    cert: File = None
    key: File = None

    def credentials(self) -> grpc.ChannelCredentials:
        if bool(self.cert) != bool(self.key):
            raise InputError("mutual TLS needs both cert and key")
        files = self.ca, self.key, self.cert
        return grpc.ssl_channel_credentials(*(Path(f).read_bytes() if f else None for f in files))


def token_metadata(token: str | None) -> tuple[tuple[str, str], ...]:
    if token is None:
        return ()
    # grpcio's own refusal would quote it. One that was read from a file ends in a newline.
    if not re.fullmatch(r"\s*[!-~]+\s*", token):
        raise InputError("a token is ASCII characters without spaces")
    return (("authorization", f"Bearer {token.strip()}"),)
