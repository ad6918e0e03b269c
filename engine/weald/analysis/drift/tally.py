"""Counts the rows of many calls, at little cost to each."""

import threading

import numpy as np

from weald.analysis.drift.watcher import Watcher
from weald.engine.encoder import Rows
from weald.model.arrays import Integers

_WAITING_ROWS = 64


class Tally:
    """Small calls' rows wait in a fixed buffer and are counted together. Threads may share it."""

    def __init__(self, watcher: Watcher) -> None:
        self._watcher, self._counts = watcher, watcher.new_counts()
        self._buffer = np.zeros((_WAITING_ROWS, len(watcher.reliance)))
        self._waiting = 0
        self._lock = threading.Lock()

    def add(self, rows: Rows) -> None:
        self._watcher.encoder.table(rows)  # refuses another forest's rows
        count = len(rows.values)
        with self._lock:
            if count > _WAITING_ROWS // 2:
                self._watcher.count(rows, self._counts)
                return
            if self._waiting + count > _WAITING_ROWS:
                self._flush()
            self._buffer[self._waiting : self._waiting + count] = rows.values
            self._waiting += count

    def take(self) -> Integers:
        """The counts of every row added since the last `take`."""
        with self._lock:
            self._flush()
            counts, self._counts = self._counts, self._watcher.new_counts()
        return counts

    def _flush(self) -> None:
        waiting = self._buffer[: self._waiting]
        self._watcher.count(Rows(waiting, self._watcher.encoder), self._counts)
        waiting[:] = 0  # request rows are kept no longer than they are needed
        self._waiting = 0
