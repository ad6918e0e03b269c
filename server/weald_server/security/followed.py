"""Secrets that are replaced while a server runs."""

import logging
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Generic, TypeVar

from weald.errors import InputError
from weald_server.logs import log

Value = TypeVar("Value")


class Followed(Generic[Value]):
    """What `parse` makes of some files' contents. After a bad change, the last good value stays."""

    def __init__(self, paths: list[str], parse: Callable[..., Value], seconds: float) -> None:
        self._paths, self._parse, self._seconds = paths, parse, seconds
        self._contents = self._read()
        self._value = parse(*self._contents)
        self._due, self._problem = time.monotonic() + seconds, ""
        self._lock = threading.Lock()

    def get(self) -> Value:
        if time.monotonic() > self._due:
            with self._lock:
                self._refresh()
                self._due = time.monotonic() + self._seconds
        return self._value

    def _read(self) -> list[bytes]:
        try:
            return [Path(path).read_bytes() for path in self._paths]
        except OSError as error:
            raise InputError(f"{error.filename}: {error.strerror}") from None

    def _refresh(self) -> None:
        try:
            if (contents := self._read()) != self._contents:
                self._value, self._contents = self._parse(*contents), contents
                log("read new secrets", files=self._paths)
            self._problem = ""
        except InputError as error:
            if str(error) != self._problem:
                log("kept the old secrets", logging.ERROR, problem=str(error))
            self._problem = str(error)
