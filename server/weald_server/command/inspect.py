"""weald inspect"""

import sys
from typing import Annotated

import typer

from weald_server.command.models import traffic
from weald_server.command.options import NameOption, RegistryOption, VersionOption
from weald_server.command.output import listed, say, show_table


def inspect(
    registry: RegistryOption,
    name: NameOption,
    version: VersionOption = None,
    tree: Annotated[int | None, typer.Option(help="Draw this tree, counting from 0.")] = None,
    depth: Annotated[int, typer.Option(min=1, help="How many questions deep to draw it.")] = 4,
) -> None:
    """Show a version's schema, size and origin, or draw a tree."""
    from rich.filesize import decimal

    from weald.registry import Registry
    from weald.rollout import Rollouts

    store = Registry(registry)
    rollouts = Rollouts(store, name)
    number = rollouts.resolve(version)
    model, path = rollouts.read(number), store.path(name, number)
    if tree is not None:
        from weald_server.command.drawing import draw_tree

        for line in draw_tree(model, tree, depth, "utf" in sys.stdout.encoding.lower()):
            say(line)
        return
    schema, trees, origin = model.schema, model.trees, model.origin

    reference = f"{model.reference.rows:,} rows" if model.reference else "none"
    if model.holds_records:
        reference += "; the file holds records of single rows, and is as sensitive as they are"
    source = filter(None, [origin.library, origin.library_version, origin.estimator])
    show_table(
        [
            ("model", f"{name} version {number}"),
            ("traffic", traffic(rollouts)),
            ("file", f"{path} ({decimal(path.stat().st_size)})"),
            ("published", origin.published or "unknown"),
            ("source", " ".join(source) or "unknown"),
            *(detail for detail in origin.details.items() if detail[0] != "trees"),
            ("task", schema.task),
            *(("classes", listed(target.classes)) for target in schema.targets if target.classes),
            ("outputs", trees.outputs),
            ("trees", f"{trees.count:,}, {trees.ensemble}"),
            ("nodes", f"{trees.splits + trees.leaves:,}"),
            ("depth", trees.topology.max_depth),
            ("reference", reference),
        ]
    )
    say()
    show_table(
        [
            (f.name, f.kind, "allowed" if f.allow_missing else "refused", listed(f.categories))
            for f in schema.features
        ],
        ["feature", "kind", "missing", "categories"],
    )
