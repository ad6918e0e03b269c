"""weald train"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from weald_server.command.output import listed, say, show_table
from weald_server.command.pairs import RADIUS_HELP, ErrorsOption, read_pairs, read_radius
from weald_server.command.publish import announce
from weald_server.command.tables import (
    DecimalOption,
    EncodingOption,
    SheetOption,
    TableArgument,
    progress_bar,
)

if TYPE_CHECKING:
    from weald.training import Report

_MOST_FEATURES, _MOST_CLASSES, _BAR = 10, 12, 24


def _option(help: str, *names: str, **more: Any) -> Any:
    return typer.Option(*names, help=help, show_default=False, **more)


def _columns(help: str, *names: str) -> Any:
    return _option(help, *names, metavar="COLUMN")


def train(
    table: TableArgument,
    target: Annotated[str | None, _columns("The column to predict.")] = None,
    registry: Annotated[
        Path | None, _option("The registry's directory.", envvar="WEALD_REGISTRY")
    ] = None,
    name: Annotated[str | None, _option("The model's name. Without it, only report.")] = None,
    report: Annotated[
        Path | None, _option("Where the HTML report goes. By default, NAME-report.html.")
    ] = None,
    drop: Annotated[list[str] | None, _columns("Leave a column out. Repeat for more.")] = None,
    keep: Annotated[
        list[str] | None, _columns("Use a column though it looks like an id or a leak.")
    ] = None,
    categories: Annotated[
        list[str] | None, _columns("Read a column's numbers as categories.", "--category")
    ] = None,
    test_column: Annotated[str | None, _columns("A column with 1 in the test rows.")] = None,
    id_column: Annotated[
        str | None, _columns("The column that names rows, for neighbours.", "--id")
    ] = None,
    task: Annotated[str | None, _option("classification or regression.")] = None,
    unsupervised: Annotated[
        bool, _option("Learn similarity and outliers, with no target.", "--unsupervised")
    ] = False,
    method: Annotated[
        str,
        _option(
            "tree, forest (the default), extra-trees, bagging, adaboost, boosting, vadaboost, "
            "probabilistic-forest, robust-boosting."
        ),
    ] = "forest",
    trees: Annotated[int | None, _option("How many trees, or rounds of boosting.")] = None,
    split_features: Annotated[
        str | None, _option("Features tried at a split: sqrt, log2, all, a count or a share.")
    ] = None,
    criterion: Annotated[str | None, _option("gini or entropy.")] = None,
    depth: Annotated[int | None, _option("A tree's greatest depth.")] = None,
    leaves: Annotated[int | None, _option("The most leaves in a tree.")] = None,
    min_leaf: Annotated[int | None, _option("The fewest rows in a leaf.")] = None,
    min_split: Annotated[int | None, _option("The fewest rows in a node that is split.")] = None,
    min_gain: Annotated[float | None, _option("The least fall in impurity at a split.")] = None,
    learning_rate: Annotated[float | None, _option("The size of boosting's steps.")] = None,
    variance_penalty: Annotated[float | None, _option("VadaBoost's lambda, 0 to 1.")] = None,
    class_weights: Annotated[
        list[str] | None, _option("balanced, or CLASS=WEIGHT. Repeat for more classes.")
    ] = None,
    errors: ErrorsOption = None,
    class_probabilities: Annotated[
        list[str] | None,
        _option(
            "A class's probability in each row.", "--class-probability", metavar="CLASS=COLUMN"
        ),
    ] = None,
    radius: Annotated[list[str] | None, _option(RADIUS_HELP)] = None,
    seed: Annotated[int, _option("The same seed gives the same model.")] = 0,
    probes: Annotated[
        bool, _option("List the features that matter no more than noise.", "--probes")
    ] = False,
    keep_rows: Annotated[
        bool, _option("Store records of single rows, for neighbours.", "--keep-rows")
    ] = False,
    decimal: DecimalOption = None,
    encoding: EncodingOption = "utf-8",
    sheet: SheetOption = None,
) -> None:
    """Train a forest on a table, report how good it is, and publish it."""
    import weald
    from weald.errors import InputError
    from weald.registry import Registry
    from weald.tables import Format

    if name is not None:
        if registry is None:
            raise InputError("say where to publish, with --registry")
        Registry(registry).directory(name)
    page = report or Path(f"{name or table.name.split('.')[0]}-report.html")
    if page.suffix.lower() not in (".html", ".htm") or not page.parent.is_dir():
        raise InputError("--report must name an .html file in a directory that exists")

    with progress_bar() as progress:
        training = weald.train(
            table,
            target,
            format=Format(decimal, encoding, sheet),
            progress=progress,
            unsupervised=unsupervised,
            task=task,
            drop=drop or (),
            keep=keep or (),
            categories=categories or (),
            id_column=id_column,
            test_column=test_column,
            probes=probes,
            seed=seed,
            method=method,
            trees=trees,
            split_features=_count_or_share(split_features),
            criterion=criterion,
            depth=depth,
            leaves=leaves,
            min_leaf=min_leaf,
            min_split=min_split,
            min_gain=min_gain,
            learning_rate=learning_rate,
            variance_penalty=variance_penalty,
            class_weights=_weights(class_weights),
            errors=read_pairs("--error", errors),
            class_probabilities=read_pairs("--class-probability", class_probabilities),
            radius=read_radius(radius),
        )
    _show(training.report)
    if training.report.suspects and report is None and page.exists():
        page = page.with_stem(f"{page.stem}-stopped")  # that one may describe the served model
    try:
        if registry is not None and name is not None:
            with progress_bar() as progress:
                progress("Publishing", 0)
                version = training.publish(registry, name, keep_rows=keep_rows)
            announce(registry, name, version)
        else:
            say("Nothing is published without --name.")
    finally:
        training.save_report(page, name)
        say(f"The report is in {page}.")


def _count_or_share(text: str | None) -> int | float | str | None:
    try:
        return text and (int(text) if text.isdecimal() else float(text))
    except ValueError:
        return text


def _weights(given: list[str] | None) -> str | dict[str, float] | None:
    if not given:
        return None
    try:
        pairs = [each.rsplit("=", 1) for each in given]
        return {label: float(weight) for label, weight in pairs}
    except ValueError:
        return " ".join(given)  # "balanced", or something that training refuses


def _show(report: "Report") -> None:
    unseen = report.scores[report.unseen]
    trees = f"{report.trees:,} tree{'s' * (report.trees > 1)}"
    say(f"The model ({report.method}, {trees}) {report.goal} from {report.features:,} features.")
    say()
    scores = [
        (
            name,
            f"{score.rows:,}",
            report.amount(score.error),
            "" if name == "training" else f"+/- {report.amount(2 * score.standard_error)}",
            "" if score.auc is None else f"{score.auc:.3f}",
        )
        for name, score in report.scores.items()
    ]
    show_table(
        [*scores, ("without a model", "", report.amount(unseen.baseline), "", "")],
        ["", "rows", report.metric, "", "AUC" if report.classes else ""],
    )
    for what, value in report.extras:
        say(f"{what}: {value}")
    if report.confusion is not None and len(report.classes) <= _MOST_CLASSES:
        say()
        headings = ["true \\ predicted", *report.classes]
        counts = zip(report.classes, report.confusion.tolist(), strict=True)
        show_table([headings, *([label, *row] for label, row in counts)])
    if len(curve := report.curves[report.unseen]) > 1:
        say()
        points = curve[::-1][:: max(1, len(curve) // 6)][::-1]
        show_table(
            [
                ["trees", *(count for count, _ in points)],
                [report.metric, *(report.amount(error) for _, error in points)],
            ]
        )
    say()
    most = max(report.importance[0].increase, 1e-300)
    show_table(
        [
            (each.feature, f"{each.increase:.3g}", "#" * round(_BAR * max(each.increase, 0) / most))
            for each in report.importance[:_MOST_FEATURES]
        ],
        ["feature", "importance", ""],
    )
    say()
    if report.below_probes is not None:
        say(f"No better than noise: {listed(report.below_probes, 50) or 'no feature'}.")
    for caution in report.cautions:
        say(f"Warning: {caution.title}. {caution.text}")
    for suspect in report.suspects:
        say(f"Left out: {suspect}.")
