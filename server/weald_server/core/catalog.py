"""The models that a server holds, kept in step with the registry."""

import logging
import random
import threading
from contextlib import suppress

from weald.engine.threads import check_deadline
from weald.errors import InvalidModelError, NotFoundError
from weald.forest import Forest
from weald.registry import Registry, no_such_model
from weald.rollout import LIVE, no_live_version
from weald_server.core.lanes import standing_aside
from weald_server.core.served import Served, read_model, stamp_of, warmed
from weald_server.core.spares import Spares
from weald_server.core.watch import Route, Watch
from weald_server.logs import log
from weald_server.metrics import families
from weald_server.metrics.counts import Snapshot, merge
from weald_server.settings import Settings


class Catalog:
    def __init__(self, registry: Registry, settings: Settings) -> None:
        self.routes: dict[str, Route] = {}  # replaced, never changed
        self._registry, self._settings = registry, settings
        self._watches: dict[str, Watch] = {}
        self._spares = Spares(settings)
        self._registry_up = True
        self._polling, self._loading = threading.Lock(), threading.Lock()

    def route(self, name: str) -> Route:
        route = self.routes.get(name)
        if route is None:
            self._registry.directory(name)  # refuses what is no name at all
            raise no_such_model(name, sorted(self.routes))
        return route

    def pick(self, name: str, route: Route, version: str) -> Served:
        """The version that answers a call. One that is not in use is loaded if need be."""
        if not version and route.canary and random.random() < route.rollout.canary_share:
            return route.canary
        if version in ("", LIVE) or not route.versions:
            if route.live:
                return route.live
            raise InvalidModelError(route.problems[-1]) if route.problems else no_live_version(name)
        known = sorted({*route.versions, *route.in_use}) if route.problems else route.versions
        number = route.rollout.resolve(name, version, known)
        return (
            route.in_use.get(number) or self._spares.get(name, number) or self._load(name, number)
        )

    def poll(self) -> None:
        """Catch up with the registry. New versions are warm before any call reaches them."""
        with self._polling:
            names = self._names()
            if names is None:
                return
            for name in sorted({*names, *self._watches}):
                self._poll_model(name)
            with suppress(OSError):
                self._spares.keep(self._is_spare)

    def loaded(self) -> set[Served]:
        in_use = (served for route in self.routes.values() for served in route.in_use.values())
        return {*in_use, *self._spares.all()}

    def forest_in_use(self, name: str, version: int) -> Forest | None:
        served = self.routes.get(name, Route()).in_use.get(version)
        return served.forest if served else None

    def snapshot(self) -> Snapshot:
        gauges: Snapshot = {(families.REGISTRY_UP, ()): [self._registry_up]}
        loaded = self.loaded()
        for name, route in self.routes.items():
            roles = route.rollout.aliases | ({LIVE: route.live.version} if route.live else {})
            for role, version in roles.items():
                gauges[families.ROLE, (name, str(version), role)] = [1]
            for version in route.held:
                gauges[families.HELD, (name, str(version))] = [1]
            gauges[families.CANARY_SHARE, (name,)] = [route.rollout.canary_share]
            gauges[families.REFUSED, (name,)] = [len(route.problems)]
            gauges[families.MISSING, (name,)] = [route.files_missing]
        gauges.update({(families.LOADED, served.labels): [1] for served in loaded})
        return merge([gauges, *(served.counts.snapshot() for served in loaded)])

    def _names(self) -> list[str] | None:
        """None if the registry is gone, or empty as a mount point is without its volume."""
        names = None
        with suppress(NotFoundError, OSError):
            names = self._registry.names()
        up = names is not None and (bool(names) or not self.routes)
        if up and not self._registry_up:
            log("the registry is back")
        elif self._registry_up and not up:
            log("the registry is gone; serving from memory", logging.WARNING)
        self._registry_up = up
        return names if up else None

    def _poll_model(self, name: str) -> None:
        watch = self._watches.setdefault(name, Watch(self._registry, name, self._settings))
        old = self.routes.get(name, Route())
        new = watch.poll(
            {spare.version: spare for spare in self._spares.all() if spare.name == name}
        )
        if new is None:
            del self._watches[name]
            self.routes = {other: route for other, route in self.routes.items() if other != name}
            log("retired", model=name)
            return
        for version, served in old.in_use.items():
            if version not in new.in_use:
                self._spares.add(served)
        self.routes = self.routes | {name: new}

    def _is_spare(self, served: Served) -> bool:
        route = self.routes.get(served.name)
        if route is None or served.version in route.in_use:
            return False
        path = self._registry.path(served.name, served.version)
        return route.files_missing or stamp_of(path) == served.stamp

    def _load(self, name: str, version: int) -> Served:
        # One at a time: that bounds memory, and calls for the same version load it once.
        with standing_aside(), self._loading:
            if served := self._spares.get(name, version):
                return served
            check_deadline()
            path = self._registry.path(name, version)
            stamp = stamp_of(path)
            if stamp is None:
                raise NotFoundError(f"version {version} of {name!r} is no longer in the registry")
            served = warmed(name, version, read_model(path, self._settings.max_model_mib), stamp)
            self._spares.add(served)
            return served
