"""weald models"""

from typing import TYPE_CHECKING

from weald_server.command.options import RegistryOption
from weald_server.command.output import complain, listed, say, show_table

if TYPE_CHECKING:
    from weald.rollout import Rollouts


def models(registry: RegistryOption) -> None:
    """List a registry's models, and which versions take traffic."""
    from weald.errors import InvalidModelError
    from weald.registry import Registry
    from weald.rollout import Rollouts

    store, rows = Registry(registry), []
    for name in store.names():
        try:
            rollouts = Rollouts(store, name)
            versions = listed(rollouts.versions[::-1], 5)
            rows.append([name, versions, traffic(rollouts), *_about_live(rollouts)])
            for problem in rollouts.problems.values():
                complain("warning", problem)
        except InvalidModelError as error:
            rows.append([name, listed(store.versions(name)[::-1], 5), "unknown"])
            complain("warning", error)
    if rows:
        show_table(rows, ["model", "versions", "traffic", "task", "source", "published"])
    else:
        say(f"{registry} holds no models.")


def traffic(rollouts: "Rollouts") -> str:
    """Such as "live 2 (pinned), canary 3 (10%), held 4"."""
    state = rollouts.state
    parts = [f"live {rollouts.live() or 'none'}" + (" (pinned)" if state.pinned else "")]
    for alias, version in state.aliases.items():
        share = f" ({100 * state.canary_share:g}%)" if alias == "canary" else ""
        parts.append(f"{alias} {version}{share}")
    return ", ".join(parts + [f"held {version}" for version in rollouts.held()])


def _about_live(rollouts: "Rollouts") -> list[str]:
    live = rollouts.live()
    if live is None or rollouts.interface_of(live) is None:
        return []
    model = rollouts.read(live)
    return [model.schema.task, model.origin.library, model.origin.published]
