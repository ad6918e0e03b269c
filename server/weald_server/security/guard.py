"""The one decision, for both ports, of whether a caller may make a call."""

import ipaddress
import logging
from functools import partial

from weald.errors import InputError
from weald_server.errors import ForbiddenError, UnauthenticatedError
from weald_server.logs import log
from weald_server.metrics import families
from weald_server.metrics.counts import Counts
from weald_server.security.followed import Followed
from weald_server.security.scopes import Need
from weald_server.security.tls import Certificate
from weald_server.security.tokens import Tokens
from weald_server.settings import Settings


class Guard:
    def __init__(self, settings: Settings, counts: Counts) -> None:
        self._counts = counts
        self._logged: set[tuple[str, Need]] = set()
        self.mutual = bool(settings.tls_client_ca)
        self.tokens: Followed[Tokens] | None = None
        self.certificate: Followed[Certificate] | None = None
        # Nobody is asked who they are, so only this machine may call.
        self.local_only = not (settings.tokens or self.mutual or settings.allow_anonymous)

        if path := settings.tokens:
            self.tokens = Followed([path], partial(Tokens, path), settings.poll_seconds)
        if files := [*filter(None, (settings.tls_cert, settings.tls_key, settings.tls_client_ca))]:
            if not (settings.tls_cert and settings.tls_key):
                raise InputError("TLS needs both --tls-cert and --tls-key")
            self.certificate = Followed(
                files, partial(Certificate, settings), settings.poll_seconds
            )
        for reason in ("unauthenticated", "forbidden"):
            counts.add(families.DENIED, (reason,), 0)

    def permit_listening(self, host: str, flag: str) -> None:
        if is_loopback(host):
            return
        if self.local_only:
            raise InputError(
                f"{flag} on {host} would let in anyone who can reach this machine; "
                "add --tokens or --tls-client-ca, or else --allow-anonymous"
            )
        if self.tokens and not self.certificate:
            log("tokens and rows travel unencrypted without --tls-cert", logging.WARNING, flag=flag)

    def check(self, need: Need, authorization: str, certified: bool = True) -> None:
        """Refuse a call, given its Authorization header and whether it showed a certificate."""
        if need == "open":
            return
        if self.mutual and not certified:
            raise self._unknown("this server needs a client certificate")
        if self.tokens is None:
            return
        holder = self.tokens.get().holder(authorization)
        if holder is None:
            raise self._unknown(
                "the token is not one of this server's"
                if authorization
                else 'this server needs a token; send the header "authorization: Bearer TOKEN"'
            )
        if need not in holder.scopes:
            self._counts.add(families.DENIED, ("forbidden",))
            if (holder.name, need) not in self._logged:
                self._logged.add((holder.name, need))
                log("a token lacks a scope", logging.WARNING, token=holder.name, scope=need)
            raise ForbiddenError(f"the token {holder.name!r} lacks the scope {need!r}")

    def _unknown(self, message: str) -> UnauthenticatedError:
        self._counts.add(families.DENIED, ("unauthenticated",))
        return UnauthenticatedError(message)


def is_loopback(host: str) -> bool:
    """Any name but localhost could point anywhere."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"
