"""weald publish"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, get_args

import typer

from weald_server.command.options import NameOption, RegistryOption
from weald_server.command.output import listed, say
from weald_server.command.tables import DecimalOption, EncodingOption, SheetOption

if TYPE_CHECKING:
    from collections.abc import Sequence

    from weald.model import Label


def publish(
    model_file: Annotated[Path, typer.Argument(help="A model that a training library saved.")],
    registry: RegistryOption,
    name: NameOption,
    reference: Annotated[Path | None, typer.Option(help="A table of typical rows.")] = None,
    target: Annotated[
        str | None, typer.Option(help="The reference table's column of true outcomes.")
    ] = None,
    id_column: Annotated[
        str | None, typer.Option("--id", help="The column that names its rows, for neighbours.")
    ] = None,
    held_out: Annotated[
        bool, typer.Option("--held-out", help="The model was not trained on the reference rows.")
    ] = False,
    keep_rows: Annotated[
        bool, typer.Option("--keep-rows", help="Store records of the rows, not only aggregates.")
    ] = False,
    real_class: Annotated[
        str | None,
        typer.Option(help="For a forest that tells real rows from synthetic ones, the real label."),
    ] = None,
    trust_pickle: Annotated[
        bool, typer.Option("--trust-pickle", help="Open a pickle, which can run any code.")
    ] = False,
    link: Annotated[
        str | None, typer.Option(help="The link function of a custom objective.")
    ] = None,
    decimal: DecimalOption = None,
    encoding: EncodingOption = "utf-8",
    sheet: SheetOption = None,
) -> None:
    """Convert a saved model, and store it as the next version."""
    import weald
    from weald.errors import InputError
    from weald.model.schema import Link
    from weald.tables import Format, Table, read_table

    links = {known: known for known in get_args(Link)}
    if link is not None and link not in links:
        raise InputError(f"there is no link {link!r}; use one of {listed(list(links))}")
    if target is not None and reference is None:
        raise InputError("--target names a column of the reference table; give --reference too")
    if id_column is not None and not (reference and keep_rows):
        raise InputError("--id names the rows that are kept; give --reference and --keep-rows too")
    rows = labels = ids = real = None
    if reference or real_class is not None:
        schema = weald.convert(model_file, trust_pickle=trust_pickle, link=links.get(link)).schema
    if real_class is not None:
        real = _label(real_class, schema.targets[0].classes)
    if reference:
        format = Format(decimal, encoding, sheet)
        also = [] if target is None else [target]
        if id_column is not None and id_column not in schema.names:
            also.append(id_column)  # so that it is not taken for a feature that has no name
        rows = read_table(reference, schema, also=also, format=format)
        labels = None if target is None else rows.pop(target)
        rows = {name: column for name, column in rows.items() if name in schema.names}
        if id_column is not None:  # as text, which keeps the zeros of 00417
            table = Table(reference, format)
            found = table.find(id_column)
            ids = table.read([found], text=[found])[0][found]
    version = weald.publish(
        registry,
        name,
        model_file,
        reference=rows,
        labels=labels,
        ids=ids,
        trust_pickle=trust_pickle,
        link=links.get(link),
        keep_rows=keep_rows,
        held_out=held_out,
        real_class=real,
    )
    announce(registry, name, version)


def _label(text: str, classes: "Sequence[Label]") -> "Label":
    """The class that `text` spells, which may be a number or a flag."""
    spelled = {str(each): each for each in classes}
    return spelled.get(text, spelled.get(f"{text}.0", text))


def announce(registry: Path, name: str, version: int) -> None:
    from weald.registry import Registry
    from weald.rollout import Rollouts

    live = Rollouts(Registry(registry), name).live()
    state = (
        "It is live." if live == version else "It is not live until `weald promote` makes it so."
    )
    say(f"Published {name} version {version}. {state}")
