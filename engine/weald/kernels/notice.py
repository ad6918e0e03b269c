"""Notices that a kernel is being compiled, which numba does only for what is not in its cache."""

import logging
import os
from collections.abc import Callable
from functools import cache
from typing import Any

from numba.core import event

COMPILING = "numba:compile"


class OnFirstCompile(event.Listener):  # type: ignore[misc]
    def __init__(self, act: Callable[[], object]) -> None:
        self._act_once = cache(act)

    def on_start(self, started: Any) -> None:
        if started.data["dispatcher"].py_func.__module__.startswith("weald."):
            self._act_once()

    def on_end(self, _: Any) -> None:
        pass


def announce_compiling() -> None:
    # A warning reaches a person who is waiting at a terminal and has set up no logging.
    level = logging.WARNING if os.isatty(2) else logging.INFO
    message = "compiling the kernels for this CPU; later runs skip this"
    event.register(
        COMPILING, OnFirstCompile(lambda: logging.getLogger("weald").log(level, message))
    )
