"""Finds the reference that a version's counts are judged against."""

from collections.abc import Callable

from weald.analysis.drift import Watcher
from weald.errors import NotFoundError
from weald.forest import Forest
from weald.model import file
from weald.registry import Registry

Key = tuple[str, int]


class Watchers:
    def __init__(self, registry: Registry) -> None:
        self._registry = registry
        self._read: dict[Key, Forest] = {}
        # A monitor inside a server uses the server's copy of a model.
        self.in_memory: Callable[[str, int], Forest | None] = lambda *_: None

    def get(self, name: str, version: int, published: str) -> Watcher:
        for forest in (self.in_memory(name, version), self._read.get((name, version))):
            if forest and forest.model.origin.published == published:
                return forest.watcher
        model = file.read(self._registry.path(name, version))
        if model.origin.published != published:
            raise NotFoundError(f"the registry holds another version {version} of {name!r}")
        self._read[name, version] = forest = Forest(model)
        return forest.watcher

    def keep(self, wanted: set[Key]) -> None:
        self._read = {key: forest for key, forest in self._read.items() if key in wanted}
