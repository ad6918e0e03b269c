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
        self._unencoded: list[np.ndarray] = []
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

    def add_row(self, row: np.ndarray) -> None:
        """A matrix of one row of floats, which the forest has accepted."""
        with self._lock:
            self._unencoded.append(row.copy())
            if len(self._unencoded) >= _WAITING_ROWS:
                self._flush_unencoded()

    def take(self) -> Integers:
        """The counts of every row added since the last `take`."""
        with self._lock:
            self._flush()
            self._flush_unencoded()
            counts, self._counts = self._counts, self._watcher.new_counts()
        return counts

    def _flush_unencoded(self) -> None:
        rows, self._unencoded, encoder = self._unencoded, [], self._watcher.encoder
        if rows:
            values = encoder.encode(encoder.table(np.concatenate(rows)))
            self._watcher.count(Rows(values, encoder), self._counts)

    def _flush(self) -> None:
        waiting = self._buffer[: self._waiting]
        self._watcher.count(Rows(waiting, self._watcher.encoder), self._counts)
        waiting[:] = 0  # request rows are kept no longer than they are needed
        self._waiting = 0
