"""One of a supervisor's workers. Its orders come on standard input, and its pulse goes out."""

import logging
import os
import sys
import threading
import time
from contextlib import suppress

import msgspec

from weald.errors import WealdError
from weald_server import logs
from weald_server.interpreter import stop_signal, tune_interpreter
from weald_server.server import Server, Worker
from weald_server.settings import Settings

_BEAT_SECONDS = 0.25


def main() -> None:
    orders = sys.stdin.buffer.readline()
    registry, settings, worker = msgspec.json.decode(orders, type=tuple[str, Settings, Worker])
    logs.to_stderr()
    tune_interpreter()
    with stop_signal() as stop:
        threading.Thread(target=_beat, args=(stop,), daemon=True).start()
        try:
            with Server(registry, settings, worker=worker):
                stop.wait()
        except WealdError as error:
            logs.log("a worker cannot start", logging.ERROR, problem=str(error))
            sys.exit(1)


def _beat(stop: threading.Event) -> None:
    """The pipe breaks when the supervisor ends, however it does, so no worker is left behind."""
    with suppress(BrokenPipeError):
        while True:
            os.write(sys.stdout.fileno(), b".")
            time.sleep(_BEAT_SECONDS)
    stop.set()


if __name__ == "__main__":
    main()
