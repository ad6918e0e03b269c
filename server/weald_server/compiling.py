"""Notices that numba compiles, which it does only for what is not in its cache."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import cache

from numba.core import event


def on_first_compile(notice: Callable[[], None]) -> AbstractContextManager[object]:
    once = cache(notice)

    class Listener(event.Listener):  # type: ignore[misc]
        def on_start(self, _: object) -> None:
            once()

        def on_end(self, _: object) -> None:
            pass

    listening: AbstractContextManager[object] = event.install_listener("numba:compile", Listener())
    return listening
