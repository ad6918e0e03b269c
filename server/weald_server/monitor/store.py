"""The history, in SQLite. It is given only aggregates. One thread uses it at a time."""

import fcntl
import logging
import sqlite3
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import TypeVar

from weald_server.errors import MonitorDownError
from weald_server.logs import log
from weald_server.metrics.families import DURATION
from weald_server.monitor.messages import decode, encode
from weald_server.timing import DAY, HOUR, MINUTE

Value = TypeVar("Value")

MINUTES_KEPT = 2 * DAY  # older traffic is kept by the hour
IDS_KEPT = 30 * DAY
TRAFFIC_COLUMNS = ["rows", "errors", *(f"calls{n}" for n in range(len(DURATION.buckets) + 1))]

_FORMAT = 1
_SCHEMA = f"""
    pragma journal_mode = wal;
    create table if not exists states (model, key, time, body, primary key (model, key));
    create table if not exists events (model, kind, time, severity, body);
    create index if not exists events_by_time on events (model, kind, time, severity);
    create table if not exists traffic (
        model, step, time, {", ".join(TRAFFIC_COLUMNS)}, primary key (model, step, time)
    ) without rowid;
    create table if not exists calls (
        model, digest, time, rows, waiting_in, primary key (model, digest)
    ) without rowid;
    create index if not exists waiting on calls (model, waiting_in) where waiting_in not null;
    pragma user_version = {_FORMAT};
"""
_ADD_TRAFFIC = f"""
    insert into traffic values (?, ?, ?{", ?" * len(TRAFFIC_COLUMNS)}) on conflict do update
    set {", ".join(f"{name} = {name} + excluded.{name}" for name in TRAFFIC_COLUMNS)}
"""
_SUM_TRAFFIC = f"""
    select time / ?1 * ?1, {", ".join(f"sum({name})" for name in TRAFFIC_COLUMNS)} from traffic
    where model = ?2 and step = ?3 and time >= ?4 group by 1
"""
_WORST_EVENTS = """
    select body from events where rowid in (
        select id from (
            select rowid as id, max(severity) from events
            where model = ?1 and kind = ?2 and time >= ?3
            group by iif(?4, cast((time - ?3) / ?4 as integer), rowid)
        )
    ) order by time, rowid
"""


class Store:
    """With no directory, it is kept in memory."""

    def __init__(self, directory: Path | None) -> None:
        self.problem: str | None = None
        with ExitStack() as stack:
            if directory:
                directory.mkdir(0o700, parents=True, exist_ok=True)
                lock = stack.enter_context((directory / "lock").open("a"))
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            path = directory / "history.sqlite" if directory else ":memory:"
            self._db = stack.enter_context(closing(sqlite3.connect(path, check_same_thread=False)))
            self._db.execute("pragma secure_delete = on")
            (found,) = self._db.execute("pragma user_version").fetchone()
            if not found:
                self._db.executescript(_SCHEMA)
            elif found != _FORMAT:
                raise sqlite3.DatabaseError("it was written by a later Weald")
            self.close = stack.pop_all().close

    @contextmanager
    def writing(self) -> Iterator[None]:
        """All of the block's writes are on the disk, or none is and it raises MonitorDownError."""
        changes = self._db.total_changes
        try:
            with self._db:
                yield
        except sqlite3.Error as error:
            if self.problem is None:
                log("cannot save the history", logging.ERROR, problem=str(error))
            self.problem = f"the history cannot be saved: {error}"
            raise MonitorDownError(f"{self.problem}; try again later") from None
        if self.problem and self._db.total_changes > changes:
            self.problem = None
            log("the history is saved again")

    def put(self, model: str, key: str, time: float, value: object) -> None:
        self._db.execute(
            "replace into states values (?, ?, ?, ?)", (model, key, time, _packed(value))
        )

    def drop(self, model: str, key: str) -> None:
        self._db.execute("delete from states where model = ? and key = ?", (model, key))

    def states(self, prefix: str, kind: type[Value]) -> list[tuple[str, Value]]:
        query = "select model, body from states where key like ? || '%' order by time"
        return [(model, _unpacked(body, kind)) for model, body in self._db.execute(query, [prefix])]

    def add_event(self, model: str, time: float, severity: float, event: object) -> None:
        row = model, type(event).__name__, time, severity, _packed(event)
        self._db.execute("insert into events values (?, ?, ?, ?, ?)", row)

    def events(self, model: str, kind: type[Value], start: float, most: int) -> list[Value]:
        """Those from `start` on or, if there are over `most`, the worst of each span of time."""
        where = model, kind.__name__, start
        count, last = self._db.execute(
            "select count(*), max(time) from events where model = ? and kind = ? and time >= ?",
            where,
        ).fetchone()
        span = (last - start + 1) / most if count > most else 0
        return [
            _unpacked(body, kind) for (body,) in self._db.execute(_WORST_EVENTS, (*where, span))
        ]

    def first_time(self, model: str) -> float | None:
        query = """select min(time) from (
            select min(time) as time from events where model = ?1
            union select min(time) from traffic where model = ?1 and step = ?2)"""
        time: float | None = self._db.execute(query, (model, HOUR)).fetchone()[0]
        return time

    def add_traffic(self, model: str, time: float, counts: list[int]) -> None:
        for step in (MINUTE, HOUR):
            self._db.execute(_ADD_TRAFFIC, (model, step, int(time // step * step), *counts))

    def traffic(self, model: str, start: int, step: int) -> dict[int, list[int]]:
        """Sums of `TRAFFIC_COLUMNS` by time. `step` is whole minutes or whole hours."""
        found = self._db.execute(
            _SUM_TRAFFIC, (step, model, MINUTE if step % HOUR else HOUR, start)
        )
        return {time: counts for time, *counts in found}

    def rows_of_call(self, model: str, digest: bytes) -> int | None:
        query = "select rows from calls where model = ? and digest = ?"
        return next((rows for (rows,) in self._db.execute(query, (model, digest))), None)

    def add_call(self, model: str, digest: bytes, time: float, rows: int, ledger: str) -> None:
        """A Feedback call, whose outcomes wait in memory until `settle_calls`."""
        row = model, digest, time, rows, ledger
        self._db.execute("insert into calls values (?, ?, ?, ?, ?)", row)

    def settle_calls(self, model: str, ledger: str) -> None:
        query = "update calls set waiting_in = null where model = ? and waiting_in = ?"
        self._db.execute(query, (model, ledger))

    def forget_waiting_calls(self) -> dict[str, int]:
        """The outcomes by model that were never saved. Their calls may now be sent again."""
        query = "select model, sum(rows) from calls where waiting_in not null group by model"
        lost = dict(self._db.execute(query).fetchall())
        self._db.execute("delete from calls where waiting_in not null")
        return lost

    def prune(self, now: float, kept: float) -> None:
        for table in ("states", "events", "traffic"):
            self._db.execute(f"delete from {table} where time < ?", [now - kept])
        query = "delete from traffic where step = ? and time < ?"
        self._db.execute(query, (MINUTE, now - MINUTES_KEPT - HOUR))
        query = "delete from calls where time < ? and waiting_in is null"
        self._db.execute(query, [now - IDS_KEPT])


def _packed(value: object) -> bytes:
    return zlib.compress(encode(value), 1)


def _unpacked(body: bytes, kind: type[Value]) -> Value:
    return decode(zlib.decompress(body), kind)
