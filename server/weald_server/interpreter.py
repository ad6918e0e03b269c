"""What a process that does nothing but serve sets for itself: its tuning and its signals."""

import gc
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager


def tune_interpreter() -> None:
    # A call takes the GIL several times, and by default waits 5 ms each time behind a reload.
    sys.setswitchinterval(0.001)
    # By default the collector runs every few calls, and finds nearly all of their objects in use.
    gc.set_threshold(20_000)


@contextmanager
def stop_signal() -> Iterator[threading.Event]:
    """An event that SIGTERM or Ctrl-C sets. A second signal ends the process at once."""
    stop, numbers = threading.Event(), (signal.SIGTERM, signal.SIGINT)

    def on_signal(*_: object) -> None:
        for number in numbers:
            signal.signal(number, signal.SIG_DFL)
        stop.set()

    before = [signal.signal(number, on_signal) for number in numbers]
    try:
        yield stop
    finally:
        for number, handler in zip(numbers, before, strict=True):
            signal.signal(number, handler)
