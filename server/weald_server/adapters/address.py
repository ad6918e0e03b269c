"""Addresses to listen on."""

import socket
from typing import NamedTuple, Self

from weald.errors import InputError


class Address(NamedTuple):
    host: str
    port: int

    @classmethod
    def parse(cls, text: str) -> Self:
        host, _, port = text.rpartition(":")
        if not host or not port.isdecimal() or int(port) > 65535:
            raise InputError(f"an address is HOST:PORT, such as 127.0.0.1:8500, not {text!r}")
        return cls(host.strip("[]"), int(port))

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    def listen(self, flag: str, shared: bool = False) -> socket.socket:
        family = socket.AF_INET6 if ":" in self.host else socket.AF_INET
        try:
            return socket.create_server(self, family=family, reuse_port=shared)
        except OSError:
            raise self.unavailable(flag) from None

    def unavailable(self, flag: str) -> InputError:
        return InputError(
            f"cannot listen on {self}, which is in use or is not this machine's; "
            f"choose another address with {flag}"
        )
