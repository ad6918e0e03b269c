"""Versions that are loaded though not in use: lately replaced, or asked for by number."""

import threading
import time
from collections.abc import Callable

from weald_server.core.served import Served
from weald_server.logs import log
from weald_server.settings import MIB, Settings

_IDLE_SECONDS = 600.0


class Spares:
    """Bounded in number and size, the least recently used going first. One always fits."""

    def __init__(self, settings: Settings) -> None:
        self._most, self._most_bytes = settings.spare_versions, settings.spare_mib * MIB
        self._used: dict[tuple[str, int], tuple[Served, float]] = {}
        self._lock = threading.Lock()

    def all(self) -> list[Served]:
        with self._lock:
            return [served for served, _ in self._used.values()]

    def get(self, name: str, version: int) -> Served | None:
        with self._lock:
            if (name, version) not in self._used:
                return None
            served, _ = self._used.pop((name, version))
            self._used[name, version] = served, time.monotonic()
            return served

    def add(self, served: Served) -> None:
        with self._lock:
            self._used[served.name, served.version] = served, time.monotonic()
            while len(self._used) > self._most or (
                len(self._used) > 1
                and sum(kept.stamp[0] for kept, _ in self._used.values()) > self._most_bytes
            ):
                name, version = next(iter(self._used))
                del self._used[name, version]
                log("unloaded", model=name, version=version)

    def keep(self, wanted: Callable[[Served], bool]) -> None:
        """Drop the versions that are idle or not `wanted`."""
        unwanted = {served for served in self.all() if not wanted(served)}
        oldest = time.monotonic() - _IDLE_SECONDS
        with self._lock:
            self._used = {
                key: (served, used)
                for key, (served, used) in self._used.items()
                if used > oldest and served not in unwanted
            }
