"""Options that are given once for each feature or class, as NAME=VALUE."""

from typing import Annotated

import typer

ErrorsOption = Annotated[
    list[str] | None,
    typer.Option(
        "--error",
        metavar="FEATURE=COLUMN",
        help="The column with a feature's standard deviations. Repeat for more.",
    ),
]
RADIUS_HELP = "How far values may move: one number, or FEATURE=NUMBER, repeated for more."


def read_pairs(option: str, given: list[str] | None) -> dict[str, str] | None:
    from weald.errors import InputError

    pairs = {name: value for name, _, value in (each.rpartition("=") for each in given or ())}
    if "" in pairs or len(pairs) < len(given or ()):
        raise InputError(f"{option} takes NAME=VALUE, once for each name")
    return pairs or None


def read_radius(given: list[str] | None) -> float | dict[str, float] | None:
    from weald.errors import InputError

    try:
        if given and len(given) == 1 and "=" not in given[0]:
            return float(given[0])
        pairs = read_pairs("--radius", given)
        return None if pairs is None else {name: float(value) for name, value in pairs.items()}
    except ValueError:
        raise InputError(
            "--radius takes one number, such as 0.1, or FEATURE=NUMBER once for each feature"
        ) from None
