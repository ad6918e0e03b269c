"""Tells when a kernel is not in the cache, since compiling it is a wait worth explaining."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import cache

from numba.core import event


def on_first_compile(notify: Callable[[], None]) -> AbstractContextManager[object]:
    once = cache(notify)

    class Listener(event.Listener):  # type: ignore[misc]
        def on_start(self, _: object) -> None:
            once()

        def on_end(self, _: object) -> None:
            pass

    listening: AbstractContextManager[object] = event.install_listener("numba:compile", Listener())
    return listening
