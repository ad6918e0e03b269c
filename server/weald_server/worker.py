"""One of a supervisor's workers. Its orders are a line on standard input."""

import logging
import os
import sys
import threading

import msgspec

from weald.errors import WealdError
from weald_server import logs
from weald_server.server import Server, Worker, stop_signal, tune_interpreter
from weald_server.settings import Settings


def main() -> None:
    orders = sys.stdin.buffer.readline()
    registry, settings, worker = msgspec.json.decode(orders, type=tuple[str, Settings, Worker])
    logs.to_stderr()
    tune_interpreter()
    with stop_signal() as stop:
        threading.Thread(target=_follow_supervisor, args=(stop,), daemon=True).start()
        try:
            with Server(registry, settings, worker=worker):
                stop.wait()
        except WealdError as error:
            logs.log("a worker cannot start", logging.ERROR, problem=str(error))
            sys.exit(1)


def _follow_supervisor(stop: threading.Event) -> None:
    """The pipe closes when the supervisor ends, however it does, so no worker is left behind."""
    os.read(sys.stdin.fileno(), 1)
    stop.set()


if __name__ == "__main__":
    main()
