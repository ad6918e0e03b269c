"""weald promote"""

from typing import Annotated

import typer

from weald_server.command.models import traffic
from weald_server.command.options import NameOption, RegistryOption
from weald_server.command.output import say


def promote(
    registry: RegistryOption,
    name: NameOption,
    version: Annotated[
        str | None, typer.Option(help='A number, an alias or "latest". Alone, it pins that live.')
    ] = None,
    follow: Annotated[
        bool, typer.Option("--follow", help="Pin nothing: the newest compatible version is live.")
    ] = False,
    canary: Annotated[
        float | None, typer.Option(help="Give the version this share of calls, from 0 to 1.")
    ] = None,
    shadow: Annotated[
        bool, typer.Option("--shadow", help="Compare the version with the live one, unseen.")
    ] = False,
    alias: Annotated[str | None, typer.Option(help="Give the version this name.")] = None,
    drop: Annotated[
        str | None, typer.Option(help='Drop an alias, such as "canary" or "shadow".')
    ] = None,
) -> None:
    """Choose the live version, a canary, a shadow or an alias."""
    from weald.errors import InputError
    from weald.registry import Registry
    from weald.rollout import CANARY, LIVE, SHADOW, Rollouts

    if sum([follow, canary is not None, shadow, alias is not None, drop is not None]) > 1:
        raise InputError("give only one of --follow, --canary, --shadow, --alias and --drop")
    rollouts = Rollouts(Registry(registry), name)
    if drop is not None:
        rollouts.drop_alias(drop)
    elif follow:
        rollouts.promote(version or LIVE, pin=False)
    elif version is None:
        raise InputError(f"say which version with --version; {name} has {traffic(rollouts)}")
    elif canary is not None:
        rollouts.set_alias(CANARY, version, canary)
    elif shadow or alias is not None:
        rollouts.set_alias(SHADOW if alias is None else alias, version)
    else:
        rollouts.promote(version)
    say(f"{name}: {traffic(rollouts)}")
