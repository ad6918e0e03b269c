"""Which of a model's versions take traffic. docs/registry.md is the specification."""

import fcntl
import hashlib
import json
import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated

import msgspec

from weald.errors import InputError, InvalidModelError, NotFoundError
from weald.model import Model, Schema, file
from weald.registry import Registry, replace_file

FORMAT = 1
LIVE, LATEST, CANARY, SHADOW = "live", "latest", "canary", "shadow"
_ALIAS = re.compile(r"[A-Za-z][A-Za-z0-9._-]{0,63}")

# A version's interface, or None if its file is refused.
InterfaceOf = Callable[[int], str | None]


class HeldVersionWarning(UserWarning):
    """A version was published, and takes no traffic until it is promoted."""


def interface(schema: Schema) -> str:
    """A digest of what callers rely on: feature names, order and types, and the classes."""
    features = [(f.name, "text" if f.is_text else f.kind) for f in schema.features]
    described = [schema.task, features, [target.classes for target in schema.targets]]
    return hashlib.sha256(json.dumps(described, separators=(",", ":")).encode()).hexdigest()


@dataclass(frozen=True)
class Rollout:
    """The content of REGISTRY/NAME/rollout.json."""

    format: int = FORMAT
    interface: str | None = None
    pinned: int | None = None
    aliases: dict[str, int] = field(default_factory=dict)
    canary_share: Annotated[float, msgspec.Meta(ge=0, le=1)] = 0.0

    def live(self, versions: Sequence[int], interface_of: InterfaceOf) -> int | None:
        """The pinned version, or else the newest with the interface that callers rely on."""
        if self.pinned is not None:
            return self.pinned
        wanted = self.wanted(versions, interface_of)
        return next((v for v in reversed(versions) if wanted and interface_of(v) == wanted), None)

    def wanted(self, versions: Sequence[int], interface_of: InterfaceOf) -> str | None:
        """The interface that callers rely on: as recorded, or else the oldest sound version's."""
        return self.interface or next(filter(None, map(interface_of, versions)), None)

    def held(self, live: int, versions: Sequence[int], interface_of: InterfaceOf) -> list[int]:
        """The versions after the live one whose interface differs from it."""
        newer = (version for version in versions if version > live)
        return [v for v in newer if interface_of(v) not in (None, interface_of(live))]

    def resolve(self, name: str, version: int | str, versions: Sequence[int]) -> int:
        """The number of an existing version, given as a number, an alias or "latest"."""
        text = str(version)
        number = versions[-1] if text == LATEST else self.aliases.get(text)
        if number is None and re.fullmatch("[0-9]{1,9}", text):
            number = int(text)
        if number is None or number not in versions:
            known = ", ".join([*map(str, versions[-20:]), *self.aliases])
            raise NotFoundError(f"model {name!r} has no version {version!r:.80}; it has {known}")
        return number


def read_rollout(path: Path) -> Rollout:
    try:
        stored = msgspec.json.decode(path.read_bytes(), type=dict[str, object])
        if stored.get("format") != FORMAT:
            raise InvalidModelError(f"{path}: this Weald reads only format {FORMAT}; upgrade Weald")
        return msgspec.convert(stored, Rollout)
    except FileNotFoundError:
        return Rollout()
    except (msgspec.MsgspecError, UnicodeDecodeError) as error:
        raise InvalidModelError(
            f"{path}: {error}; restore the file, or delete it and promote again"
        ) from None


def rollout_path(registry: Registry, name: str) -> Path:
    return registry.directory(name) / "rollout.json"


class Rollouts:
    """Reads and changes one model's rollout. Changes are safe between processes."""

    def __init__(self, registry: Registry, name: str) -> None:
        self._registry, self._name = registry, name
        self._path = rollout_path(registry, name)
        self._interfaces: dict[int, str | None] = {}
        self._last_read: tuple[int, Model] | None = None
        self.problems: dict[int, InvalidModelError] = {}
        self._refresh()

    def _refresh(self) -> None:
        self.versions = self._registry.require(self._name)
        self.state = read_rollout(self._path)

    def read(self, version: int) -> Model:
        # Finding the live version reads it, and its caller usually wants it next.
        if self._last_read is None or self._last_read[0] != version:
            self._last_read = version, file.read(self._registry.path(self._name, version))
        return self._last_read[1]

    def interface_of(self, version: int) -> str | None:
        if version not in self._interfaces:
            try:
                self._interfaces[version] = interface(self.read(version).schema)
            except InvalidModelError as error:
                self._interfaces[version], self.problems[version] = None, error
            except FileNotFoundError:
                self._interfaces[version] = None
        return self._interfaces[version]

    def live(self) -> int | None:
        """The version that a server would serve, passing over damaged files as it does."""
        return self.state.live(self.versions, self.interface_of)

    def held(self) -> list[int]:
        live = self.live()
        return self.state.held(live or 0, self.versions, self.interface_of) if live else []

    def resolve(self, version: int | str | None = None) -> int:
        """The number of the live version, or of the one named."""
        if version is None or version == LIVE:
            version = self.live()
            # Unlike a server, a program that loads a model has no log in which this would show.
            if damaged := [number for number in self.problems if number > (version or 0)]:
                raise self.problems[max(damaged)]
            if version is None:
                raise no_live_version(self._name)
        return self.state.resolve(self._name, version, self.versions)

    def admit(self, version: int, schema: Schema) -> bool:
        """Take note of a version just published. Returns whether it is held."""
        self._interfaces[version] = interface(schema)
        if self.state.interface is None:
            with self._changing():
                pass
        return self.state.interface != self._interfaces[version]

    def promote(self, version: int | str, *, pin: bool = True) -> None:
        """Make a version live. Unless pinned, it yields to newer ones with its interface."""
        with self._changing():
            number, digest = self._sound(version)
            ended = [
                role
                for role in (CANARY, SHADOW)
                if (trial := self.state.aliases.get(role))
                and (trial == number or not pin or self.interface_of(trial) != digest)
            ]
            self._drop_aliases(ended)
            self.state = replace(self.state, interface=digest, pinned=number if pin else None)

    def set_alias(self, alias: str, version: int | str, share: float = 0.0) -> None:
        """Name a version. A "shadow", or a "canary" with a `share` of calls, pins the live one."""
        if not _ALIAS.fullmatch(alias) or alias in (LIVE, LATEST):
            raise InputError(
                "an alias is up to 64 letters, digits, dots, hyphens and underscores, begins with "
                f"a letter, and is not {LIVE!r} or {LATEST!r}"
            )
        if not 0 <= share <= 1:
            raise InputError("a canary's share is from 0 to 1; for 10% of calls, give 0.1")
        with self._changing():
            number, digest = self._sound(version)
            if alias == SHADOW or (alias == CANARY and share):
                self._pin_beside(number, digest, alias)
            self.state = replace(
                self.state,
                aliases=self.state.aliases | {alias: number},
                canary_share=share if alias == CANARY else self.state.canary_share,
            )

    def drop_alias(self, alias: str) -> None:
        with self._changing():
            if alias not in self.state.aliases:
                known = ", ".join(self.state.aliases) or "none"
                raise NotFoundError(f"model {self._name!r} has no alias {alias!r}; it has {known}")
            self._drop_aliases([alias])

    def remove(self, version: int | str) -> int:
        """Delete a version that is not in use, and return its number."""
        with self._changing():
            number = self.state.resolve(self._name, version, self.versions)
            about = f"version {number} of {self._name!r}"
            if number == self.live():
                raise InputError(f"{about} is live; promote another version first")
            for alias, named in self.state.aliases.items():
                if named == number:
                    raise InputError(f"{about} is in use as {alias!r}; move or drop that alias")
            self._save()  # the interface may have been known only from this version
            self._registry.remove(self._name, number)
        return number

    def _sound(self, version: int | str) -> tuple[int, str]:
        named = self.resolve() if version == LIVE else version
        number = self.state.resolve(self._name, named, self.versions)
        return number, interface(self.read(number).schema)

    def _pin_beside(self, trial: int, digest: str, role: str) -> None:
        """A version on trial needs another to be compared with, which must not move on."""
        if digest != self.state.interface:
            raise InputError(
                f"version {trial} cannot be the {role}, as its features or classes differ from "
                "the live version's; give it another alias, which callers can ask for"
            )
        live = self.live()
        if live == trial:
            live = self.state.live([v for v in self.versions if v < trial], self.interface_of)
        if live is None or live == trial:
            raise InputError(
                f"version {trial} is live, so it cannot be the {role}; promote another one first"
            )
        self.state = replace(self.state, pinned=live)

    def _drop_aliases(self, dropped: Sequence[str]) -> None:
        kept = {alias: v for alias, v in self.state.aliases.items() if alias not in dropped}
        share = self.state.canary_share if CANARY in kept else 0.0
        self.state = replace(self.state, aliases=kept, canary_share=share)

    @contextmanager
    def _changing(self) -> Iterator[None]:
        with (self._path.parent / ".lock").open("a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            self._refresh()
            wanted = self.state.wanted(self.versions, self.interface_of)
            self.state = replace(self.state, interface=wanted)
            yield
            self._save()

    def _save(self) -> None:
        replace_file(self._path, msgspec.json.format(msgspec.json.encode(self.state)) + b"\n")


def no_live_version(name: str) -> NotFoundError:
    return NotFoundError(
        f"model {name!r} has no live version; choose one of its versions with `weald promote`"
    )


def add_version(registry: Registry, name: str, model: Model) -> int:
    """Store a new version and return its number, with a warning if it is held."""
    read_rollout(rollout_path(registry, name))  # a damaged one must fail before anything is stored
    version = registry.add(name, model)
    rollouts = Rollouts(registry, name)
    if rollouts.admit(version, model.schema):
        live = rollouts.live()
        readable = live and rollouts.interface_of(live)
        how = _difference(rollouts.read(live).schema, model.schema) if live and readable else ""
        warnings.warn(
            f"version {version} of {name!r} differs from the live one{how}, so it takes no traffic "
            f"until `weald promote --version {version}` makes it live",
            HeldVersionWarning,
            stacklevel=3,
        )
    return version


def _difference(live: Schema, new: Schema) -> str:
    if lost := set(live.names) - set(new.names):
        return f" in lacking the feature {min(lost)!r}"
    if added := set(new.names) - set(live.names):
        return f" in having the feature {min(added)!r}"
    if live.names != new.names:
        return " in the order of its features"
    return " in its classes or its features' types"


def read_version(registry: Registry, name: str, version: int | str | None = None) -> Model:
    """The live version, or the one named."""
    rollouts = Rollouts(registry, name)
    return rollouts.read(rollouts.resolve(version))
