"""Follows one model's directory, and works out which versions take its traffic."""

import logging
import time
from dataclasses import dataclass, field, replace

from weald.errors import InvalidModelError
from weald.model import Model
from weald.registry import Registry
from weald.rollout import CANARY, SHADOW, Rollout, interface, read_rollout, rollout_path
from weald_server.core.served import Served, Stamp, read_model, stamp_of, warmed
from weald_server.logs import log
from weald_server.settings import Settings

# A refused file is read again when its stamp changes, and this often in case stamps are coarse.
_RETRY_SECONDS = 30.0


@dataclass(frozen=True, slots=True)
class Route:
    """Where a model's calls go. It is replaced whole, so a call needs no lock."""

    versions: tuple[int, ...] = ()
    rollout: Rollout = field(default_factory=Rollout)
    live: Served | None = None
    canary: Served | None = None
    shadow: Served | None = None
    in_use: dict[int, Served] = field(default_factory=dict)  # the live and the aliased versions
    held: tuple[int, ...] = ()
    problems: tuple[str, ...] = ()
    files_missing: bool = False


@dataclass(slots=True)
class _Seen:
    stamp: Stamp
    when: float
    interface: str | None = None
    problem: str | None = None


class Watch:
    """Only the catalog's one polling thread uses this."""

    def __init__(self, registry: Registry, name: str, settings: Settings) -> None:
        self._registry, self._name, self._settings = registry, name, settings
        self._seen: dict[int, _Seen] = {}
        self._last_read: tuple[int, Model] | None = None
        self._had_rollout = False
        self._missing_since: float | None = None
        self._route = Route()

    def poll(self, spare: dict[int, Served]) -> Route | None:
        """The route as it now stands, or None once the model has been gone for long enough."""
        old, path = self._route, rollout_path(self._registry, self._name)
        try:
            # In this order, the rollout names no version that is too new to be listed.
            has_rollout, rollout = path.exists(), read_rollout(path)
            versions = tuple(self._registry.versions(self._name))
            lost_live = old.live and old.live.version not in versions and rollout == old.rollout
            if self._waiting(not versions or bool(lost_live) or self._had_rollout > has_rollout):
                return self._adopt(replace(old, files_missing=True))
            if not versions:
                return None
            self._had_rollout = has_rollout
            return self._adopt(self._plan(versions, rollout, spare | old.in_use))
        except (InvalidModelError, OSError) as error:
            return self._adopt(replace(old, problems=(str(error),)))
        finally:
            self._last_read = None

    def _waiting(self, missing: bool) -> bool:
        """Files that Weald never deletes are gone. A volume may be on its way back."""
        if not missing:
            self._missing_since = None
            return False
        self._missing_since = self._missing_since or time.monotonic()
        return time.monotonic() - self._missing_since < self._settings.absence_seconds

    def _plan(
        self, versions: tuple[int, ...], rollout: Rollout, loaded: dict[int, Served]
    ) -> Route:
        self._seen = {version: self._seen[version] for version in self._seen.keys() & versions}

        def interface_of(version: int) -> str | None:
            # What is in memory stays good when its file is damaged.
            digest = self._look(version)
            if digest is None and version in loaded and version in versions:
                return interface(loaded[version].forest.schema)
            return digest

        chosen = rollout.live(versions, interface_of)
        in_use = {}
        for version in dict.fromkeys(filter(None, [chosen, *rollout.aliases.values()])):
            if served := self._serve(version, loaded.get(version)):
                in_use[version] = served
        live = in_use.get(chosen or 0) or self._route.live
        if live:
            in_use[live.version] = live
        held = rollout.held(live.version, versions, interface_of) if live else []

        named = {rollout.pinned, *rollout.aliases.values()}
        problems = [seen.problem for _, seen in sorted(self._seen.items()) if seen.problem] + [
            f"{self._registry.path(self._name, version)}: the file is in use, and is not there"
            for version in sorted(filter(None, named.difference(versions)))
        ]
        canary, shadow = (in_use.get(rollout.aliases.get(role, 0)) for role in (CANARY, SHADOW))
        return Route(
            versions,
            rollout,
            live,
            canary if rollout.canary_share else None,
            shadow,
            in_use,
            tuple(held),
            tuple(problems),
        )

    def _look(self, version: int) -> str | None:
        """A version's interface, or None. The file is read only if that might have changed."""
        stamp = stamp_of(self._registry.path(self._name, version))
        if stamp is None:
            return None
        seen, now = self._seen.get(version), time.monotonic()
        if not seen or seen.stamp != stamp or (seen.problem and now - seen.when > _RETRY_SECONDS):
            seen = self._seen[version] = _Seen(stamp, now)
            self._last_read = None
            try:
                seen.interface = interface(self._read(version).schema)
            except InvalidModelError as error:
                seen.problem = str(error)
        return seen.interface

    def _read(self, version: int) -> Model:
        if self._last_read is None or self._last_read[0] != version:
            path = self._registry.path(self._name, version)
            self._last_read = version, read_model(path, self._settings.max_model_mib)
        return self._last_read[1]

    def _serve(self, version: int, loaded: Served | None) -> Served | None:
        if self._look(version) is None:
            return loaded
        seen = self._seen[version]
        if loaded and loaded.stamp == seen.stamp:
            return loaded
        try:
            return warmed(self._name, version, self._read(version), seen.stamp)
        except InvalidModelError as error:
            seen.interface, seen.problem = None, str(error)
            return loaded

    def _adopt(self, new: Route) -> Route:
        old, name = self._route, self._name
        for problem in new.problems:
            if problem not in old.problems:
                log("refused a file", logging.ERROR, model=name, problem=problem)
        for version in new.held:
            if version not in old.held:
                log("held until promoted", logging.WARNING, model=name, version=version)
        if new.files_missing and not old.files_missing:
            log("files are missing; serving from memory", logging.WARNING, model=name)
        if new.live and (new.live is not old.live or new.rollout.aliases != old.rollout.aliases):
            log("serving", model=name, version=new.live.version, aliases=new.rollout.aliases)
        self._route = new
        return new
