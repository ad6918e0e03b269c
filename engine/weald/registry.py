"""The registry: a directory of REGISTRY/NAME/VERSION.weald files that never change."""

import os
import re
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from weald.errors import InputError, NotFoundError
from weald.model import Model, file

_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,127}")
_NUMBER = "([1-9][0-9]{0,8})"
_VERSION_FILE = re.compile(_NUMBER + r"\.weald")
# One empty file for each number ever given out. They outlive the versions, so none is reused.
_CLAIMS = ".claims"


class Registry:
    def __init__(self, root: str | os.PathLike[str]) -> None:
        self.root = Path(root)

    def names(self) -> list[str]:
        """The models that have at least one version."""
        if not self.root.is_dir():
            raise NotFoundError(f"there is no registry at {self.root}; publish a model to make one")
        found = (entry.name for entry in self.root.iterdir())
        return sorted(name for name in found if _NAME.fullmatch(name) and self.versions(name))

    def versions(self, name: str) -> list[int]:
        """Oldest first."""
        return _numbers_in(self.directory(name), _VERSION_FILE)

    def directory(self, name: str) -> Path:
        if not _NAME.fullmatch(name):
            raise InputError(
                "a model name is 1 to 128 letters, digits, dots, hyphens and underscores, "
                "and begins with a letter or digit"
            )
        return self.root / name

    def path(self, name: str, version: int) -> Path:
        return self.directory(name) / f"{version}.weald"

    def require(self, name: str) -> list[int]:
        """The versions of a model that must exist."""
        versions = self.versions(name)
        if not versions:
            raise no_such_model(name, self.names())
        return versions

    def add(self, name: str, model: Model) -> int:
        """Store a new version, atomically and durably, and return its number."""
        directory = self.directory(name)
        content = file.to_bytes(model)
        _make_directories(directory / _CLAIMS)
        with _draft(directory, content) as draft:
            claimed = _numbers_in(directory / _CLAIMS, re.compile(_NUMBER))
            version = max([0, *claimed, *self.versions(name)]) + 1
            while not _claim(directory, version):
                version += 1
            draft.rename(self.path(name, version))
        return version

    def remove(self, name: str, version: int) -> None:
        """Delete a version, in use or not. `Rollouts.remove` checks first."""
        path = self.path(name, version)
        _claim(path.parent, version)  # a file that was copied in by hand has no claim yet
        path.unlink()
        _sync(path.parent)


def no_such_model(name: str, known: Sequence[str]) -> NotFoundError:
    listed = ", ".join(known[:20]) + (" and more" if len(known) > 20 else "")
    return NotFoundError(
        f"there is no model {name!r:.130}; the registry holds {listed or 'no models'}"
    )


def replace_file(path: Path, content: bytes) -> None:
    """Write a file atomically and durably."""
    with _draft(path.parent, content) as draft:
        draft.replace(path)


@contextmanager
def _draft(directory: Path, content: bytes) -> Iterator[Path]:
    """A hidden file that is whole on disk, for the block to rename."""
    draft = directory / f".{uuid.uuid4().hex}.draft"
    try:
        with draft.open("xb") as stream:
            stream.write(content)
            stream.flush()
            os.fsync(stream.fileno())
        yield draft
    finally:
        draft.unlink(missing_ok=True)
    _sync(directory)


def _numbers_in(directory: Path, pattern: re.Pattern[str]) -> list[int]:
    entries = directory.iterdir() if directory.is_dir() else ()
    return sorted(int(match[1]) for entry in entries if (match := pattern.fullmatch(entry.name)))


def _claim(directory: Path, version: int) -> bool:
    """Take a number. Exclusive creation is atomic, on network file systems too."""
    _make_directories(directory / _CLAIMS)
    try:
        (directory / _CLAIMS / str(version)).touch(exist_ok=False)
    except FileExistsError:
        return False
    _sync(directory / _CLAIMS)
    return True


def _make_directories(path: Path) -> None:
    if not path.is_dir():
        _make_directories(path.parent)
        path.mkdir(exist_ok=True)
        _sync(path.parent)


def _sync(directory: Path) -> None:
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
