"""The file of named tokens. No message quotes a token."""

import base64
import hashlib
import re
import tomllib
from typing import NamedTuple, get_args

from weald.errors import InputError
from weald_server.security.scopes import Scope

_SHORTEST = 16
_SCOPES = get_args(Scope)


class Holder(NamedTuple):
    name: str
    scopes: frozenset[Scope]


class Tokens:
    """Tokens are looked up by digest, so the time that a wrong guess takes says nothing of them."""

    def __init__(self, path: str, content: bytes) -> None:
        try:
            tables = tomllib.loads(content.decode("utf-8-sig"))
        except ValueError as error:
            place = re.search(r"\(at line .*\)$", str(error))
            raise InputError(f"{path} is not TOML in UTF-8 {place[0] if place else ''}") from None
        self._holders: dict[bytes, Holder] = {}
        for name, table in tables.items():
            try:
                self._add(name, table)
            except InputError as error:
                raise InputError(f"{path}, [{name}]: {error}") from None

    def holder(self, authorization: str) -> Holder | None:
        """Who an Authorization header stands for: "Bearer TOKEN", or Basic with NAME:TOKEN."""
        scheme, _, credential = authorization.partition(" ")
        if scheme.lower() == "bearer":
            return self._holders.get(_digest(credential.strip()))
        if scheme.lower() != "basic":
            return None
        try:
            name, _, token = base64.b64decode(credential).decode().partition(":")
        except ValueError:
            return None
        holder = self._holders.get(_digest(token))
        return holder if holder and holder.name == name else None

    def _add(self, name: str, table: object) -> None:
        if not isinstance(table, dict) or table.keys() != {"token", "scopes"}:
            raise InputError("each [name] needs a token and its scopes, and nothing else")
        token, scopes = table["token"], table["scopes"]
        if not isinstance(token, str) or not re.fullmatch(f"[!-~]{{{_SHORTEST},}}", token):
            raise InputError(
                f"a token is {_SHORTEST} or more ASCII characters without spaces; "
                "`openssl rand -hex 24` makes one"
            )
        if not isinstance(scopes, list) or not all(scope in _SCOPES for scope in scopes):
            raise InputError(f"scopes is a list of some of {', '.join(_SCOPES)}")
        if other := self._holders.get(_digest(token)):
            raise InputError(f"[{other.name}] has the same token; give each its own")
        self._holders[_digest(token)] = Holder(
            name, frozenset(_SCOPES if "admin" in scopes else scopes)
        )


def _digest(token: str) -> bytes:
    return hashlib.sha256(token.encode(errors="replace")).digest()
