"""weald remove"""

from typing import Annotated

import typer

from weald_server.command.options import NameOption, RegistryOption
from weald_server.command.output import say


def remove(
    registry: RegistryOption,
    name: NameOption,
    version: Annotated[str, typer.Option(help="The version's number.")],
) -> None:
    """Delete a version that is not in use. Its number is never used again."""
    from weald.registry import Registry
    from weald.rollout import Rollouts

    say(f"Removed {name} version {Rollouts(Registry(registry), name).remove(version)}.")
