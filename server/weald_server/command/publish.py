"""weald publish"""

from pathlib import Path
from typing import Annotated, get_args

import typer

from weald_server.command.options import NameOption, RegistryOption
from weald_server.command.output import listed, say


def publish(
    model_file: Annotated[Path, typer.Argument(help="A model that a training library saved.")],
    registry: RegistryOption,
    name: NameOption,
    reference: Annotated[
        Path | None, typer.Option(help="A CSV or Parquet table of typical rows.")
    ] = None,
    target: Annotated[
        str | None, typer.Option(help="The reference table's column of true outcomes.")
    ] = None,
    held_out: Annotated[
        bool, typer.Option("--held-out", help="The model was not trained on the reference rows.")
    ] = False,
    keep_rows: Annotated[
        bool, typer.Option("--keep-rows", help="Store records of the rows, not only aggregates.")
    ] = False,
    trust_pickle: Annotated[
        bool, typer.Option("--trust-pickle", help="Open a pickle, which can run any code.")
    ] = False,
    link: Annotated[
        str | None, typer.Option(help="The link function of a custom objective.")
    ] = None,
) -> None:
    """Convert a saved model, and store it as the next version."""
    import weald
    from weald.errors import InputError
    from weald.model.schema import Link
    from weald.registry import Registry
    from weald.rollout import Rollouts
    from weald.tables import read_table

    links = {known: known for known in get_args(Link)}
    if link is not None and link not in links:
        raise InputError(f"there is no link {link!r}; use one of {listed(list(links))}")
    rows = read_table(reference) if reference else None
    labels = None
    if target is not None:
        if rows is None:
            raise InputError("--target names a column of the reference table; give --reference too")
        if target not in rows:
            raise InputError(f"{reference} has no column {target!r}; it has {listed(list(rows))}")
        labels = rows.pop(target)
    version = weald.publish(
        registry,
        name,
        model_file,
        reference=rows,
        labels=labels,
        trust_pickle=trust_pickle,
        link=links.get(link),
        keep_rows=keep_rows,
        held_out=held_out,
    )
    live = Rollouts(Registry(registry), name).live()
    state = (
        "It is live." if live == version else "It is not live until `weald promote` makes it so."
    )
    say(f"Published {name} version {version}. {state}")
