"""A version in memory, and the loading of one."""

import time
from dataclasses import dataclass, field
from pathlib import Path

from weald.analysis.drift import Tally
from weald.analysis.feedback import Grader
from weald.errors import InvalidModelError
from weald.forest import Forest
from weald.model import Model, file
from weald_server.logs import log, log_fault
from weald_server.metrics.counts import Counts, Labels
from weald_server.settings import MIB

# A file's size and time of change, which tell when to read it again.
Stamp = tuple[int, int]


@dataclass(slots=True, eq=False)
class Served:
    """A call keeps the one it began with. Its counts go when it is unloaded."""

    name: str
    version: int
    forest: Forest
    stamp: Stamp
    labels: Labels
    tally: Tally | None = None  # None if it is unmonitored
    counts: Counts = field(default_factory=Counts)
    reply_heads: dict[bool, bytes] = field(default_factory=dict)
    _grader: Grader | None = None

    @property
    def grader(self) -> Grader:
        self._grader = self._grader or Grader(self.forest)
        return self._grader


def stamp_of(path: Path) -> Stamp | None:
    try:
        status = path.stat()
    except FileNotFoundError:
        return None
    return status.st_size, status.st_mtime_ns


def read_model(path: Path, max_mib: int) -> Model:
    """Whatever is wrong with the file, the error is InvalidModelError."""
    try:
        if path.stat().st_size > max_mib * MIB:
            raise InvalidModelError(
                f"{path}: the file is over {max_mib} MiB; raise --max-model-mib"
            )
        return file.read(path)
    except OSError as error:
        raise InvalidModelError(f"{path}: {error.strerror}") from None
    except InvalidModelError:
        raise
    except Exception as error:
        raise _unloadable(str(path), error) from None


def warmed(name: str, version: int, model: Model, stamp: Stamp) -> Served:
    started = time.monotonic()
    try:
        forest = Forest(model)
        forest.warm()
    except Exception as error:
        raise _unloadable(f"version {version} of {name!r}", error) from None
    log("loaded", model=name, version=version, seconds=round(time.monotonic() - started, 3))
    tally = Tally(forest.watcher) if model.reference and model.reference.profile else None
    return Served(name, version, forest, stamp, (name, str(version)), tally)


def _unloadable(what: str, error: Exception) -> InvalidModelError:
    log_fault("fault in loading", error, file=what)
    return InvalidModelError(f"{what}: loading failed with {type(error).__name__}; see the log")
