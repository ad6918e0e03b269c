"""Lengths of time, and work that is repeated."""

import threading
from collections.abc import Callable

from weald_server.logs import log_fault

MINUTE, HOUR, DAY = 60, 3600, 86_400


def repeat(what: str, work: Callable[[], object], seconds: float, stop: threading.Event) -> None:
    while not stop.wait(seconds):
        try:
            work()
        except Exception as error:  # one bad turn must not be the last
            log_fault(f"fault in {what}", error)
