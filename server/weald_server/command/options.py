"""Options that several subcommands share."""

from pathlib import Path
from typing import Annotated

import typer

RegistryOption = Annotated[
    Path, typer.Option("--registry", envvar="WEALD_REGISTRY", help="The registry's directory.")
]
NameOption = Annotated[str, typer.Option("--name", help="The model's name.")]
VersionOption = Annotated[
    str | None,
    typer.Option("--version", help="A version's number or alias. By default, the live version."),
]
