"""A training job, from a table to a measured forest and its publishing."""

import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from weald.errors import InputError
from weald.forest import Forest
from weald.model import Label, Model
from weald.model.arrays import Flags
from weald.model.reference import BaselineLoss
from weald.publishing import publish
from weald.registry import Registry
from weald.tables import Format, Table
from weald.tables.writing import whole_file
from weald.training import trainers
from weald.training.dataset import Dataset, load, row_weights, with_synthetic
from weald.training.design import Design
from weald.training.evaluation import Sample
from weald.training.options import Options
from weald.training.page import render
from weald.training.problem import Problem
from weald.training.report import Report, Scatter
from weald.training.suspects import Suspect, find_suspects

Progress = Callable[[str, float], None]  # a stage's name, and the share of it that is done

HELD_OUT = 0.25
_LEAST_TREES_OUT_OF_BAG = 50  # a row is out of a third of the bags, and needs several
_PROBES = 10


@dataclass(eq=False)
class Training:
    """What `train` returns. `version` is None until it is published."""

    forest: Forest
    report: Report
    _rows: Dataset
    _ids: np.ndarray | None
    _loss: BaselineLoss | None
    version: int | None = None

    def publish(
        self, registry: str | os.PathLike[str], name: str, *, keep_rows: bool = False
    ) -> int:
        """Store the forest, with the training rows' profile, as the next version of `name`."""
        if self.report.suspects:
            raise _refusal(self.report.suspects)
        rows = self._rows
        labels = np.array(rows.classes)[rows.truth.astype(int)] if rows.classes else rows.truth
        model = self.forest.with_reference(
            rows.columns(),
            None if self.report.target is None else labels,
            ids=self._ids if keep_rows else None,
            keep_rows=keep_rows,
        ).model
        if self._loss and model.reference:  # the loss on the training rows would flatter it
            model = replace(model, reference=replace(model.reference, loss=self._loss))
        self.forest = Forest(model)
        self.version = publish(registry, name, self.forest, keep_rows=keep_rows)
        return self.version

    def save_report(self, path: str | os.PathLike[str], title: str | None = None) -> None:
        """Write the report as one HTML file."""
        with whole_file(Path(path)) as file:
            file.write(render(self.report, title, self.version).encode(errors="replace"))


def train(
    table: Any,
    target: str | None = None,
    *,
    registry: str | os.PathLike[str] | None = None,
    name: str | None = None,
    keep_rows: bool = False,
    format: Format | None = None,
    progress: Progress = lambda stage, done: None,
    **options: Any,
) -> Training:
    """Train on a table, measure the result and, given a `registry` and a `name`, publish it.

    `table` is a path, a data frame, a dict of columns or a list of records. `options` are the
    fields of `Options`, which docs/training.md describes.
    """
    if (registry is None) != (name is None) or (keep_rows and name is None):
        raise InputError("publishing needs both a registry and a name")
    if registry is not None and name is not None:
        Registry(registry).directory(name)  # a bad name is refused before any work is done
    training = _Job(Options(target=target, **options), progress).run(table, format)
    if registry is not None and name is not None:
        progress("Publishing", 0)
        training.publish(registry, name, keep_rows=keep_rows)
    return training


class _Job:
    def __init__(self, options: Options, progress: Progress) -> None:
        self._options, self._progress = options, progress
        self._trainer, self._settings = trainers.choose(options)
        self._rng = np.random.default_rng(options.seed)
        self._extras: list[tuple[str, str]] = []

    def run(self, source: Any, format: Format | None) -> Training:
        options = self._options
        self._progress("Reading", 0)
        table = Table(source, format)
        loaded = load(table, options)
        suspects = [
            each
            for each in find_suspects(loaded.data, not options.unsupervised)
            if each.column not in loaded.kept
        ]
        if len(suspects) == len(loaded.data.features):
            raise _refusal(suspects)
        data = loaded.data.without({each.column for each in suspects})
        rows, test = data[~loaded.is_test], data[loaded.is_test] if options.test_column else None
        taught = rows
        if options.unsupervised:
            taught, test = with_synthetic(rows, self._rng), test and with_synthetic(test, self._rng)
        trainers.require_fit_for(self._trainer, options, len(taught.classes))

        forest, samples = self._measure("Training", taught, test)
        if "held-out" in samples:
            forest = self._fit("Training on all rows", taught)[0]
        target = options.target and table.find(options.target)
        report = self._report(table, target, taught, forest, samples, suspects)
        if options.probes:
            report = replace(report, below_probes=self._below_probes(taught))
        return Training(
            Forest(self._described(forest.model, report, len(rows))),
            report,
            rows,
            None if loaded.ids is None else loaded.ids[~loaded.is_test],
            None if options.unsupervised else samples[report.unseen].baseline_loss(),
        )

    def _fit(self, stage: str, data: Dataset) -> tuple[Forest, Flags | None]:
        self._progress(stage, 0)
        design = Design(data, self._trainer.takes_gaps)
        fitted = self._trainer.fit(
            Problem(
                X=design.matrix(data.values),
                y=data.truth,
                classes=len(data.classes),
                labels=data.classes,
                weights=row_weights(data, self._settings.get("class_weights")),
                slots=design.slots,
                features=data.features,
                side=data.side,
                settings=self._settings,
                seed=self._options.seed,
                progress=partial(self._progress, stage),
            )
        )
        model = design.fold(fitted.model)
        target = replace(model.schema.targets[0], classes=data.classes)
        model = replace(model, schema=replace(model.schema, targets=(target,)))
        return Forest(model), fitted.out_of_bag

    def _measure(
        self, stage: str, data: Dataset, test: Dataset | None
    ) -> tuple[Forest, dict[str, Sample]]:
        # Weights steer the bootstrap, so a heavy row would hardly ever be out of the bag.
        by_bag = (
            self._trainer.bootstraps
            and self._settings["trees"] >= _LEAST_TREES_OUT_OF_BAG
            and not self._settings.get("class_weights")
        )
        name = "test"
        if test is None and not by_bag:
            held = self._held_out(data)
            name, data, test = "held-out", data[~held], data[held]
        forest, out_of_bag = self._fit(stage, data)
        self._progress("Measuring", 0)
        samples = {"training": Sample(forest, data)}
        if by_bag:
            samples["out-of-bag"] = Sample(forest, data, out_of_bag)
        if test is not None:
            samples[name] = Sample(forest, test)
            if self._trainer.assess and not self._extras:
                self._extras = self._trainer.assess(forest, test, self._settings)
        return forest, samples

    def _held_out(self, data: Dataset) -> Flags:
        """The same share of each class, whose every one keeps a row for training."""
        held = np.zeros(len(data), np.bool_)
        groups = data.truth if data.classes else np.zeros(len(data))
        for group in np.unique(groups):
            members = self._rng.permutation(np.flatnonzero(groups == group))
            held[members[: int(len(members) * HELD_OUT + 0.5)]] = True
        if held.sum() < 2:
            raise InputError("nearly every row has a class of its own, so none can be held out")
        return held

    def _below_probes(self, data: Dataset) -> list[str]:
        """The features that matter no more than the best of some that are pure noise."""
        # Shuffled copies, since noise with many values draws more splits than noise with few.
        copied = np.resize(self._rng.permutation(len(data.features)), _PROBES).tolist()
        names = {feature.name for feature in data.features}
        prefix = "?" * (1 + max(map(len, names)))
        probes = [replace(data.features[at], name=f"{prefix}{n}") for n, at in enumerate(copied)]
        noise = [self._rng.permutation(data.values[:, at]) for at in copied]
        probed = replace(
            data, features=(*data.features, *probes), values=np.column_stack([data.values, *noise])
        )
        *_, unseen = self._measure("Training with probes", probed, None)[1].values()
        ranked = unseen.importance(self._options.seed, partial(self._progress, "Ranking probes"))
        best = max(each.increase for each in ranked if each.feature not in names)
        return [each.feature for each in ranked if each.feature in names and each.increase <= best]

    def _report(
        self,
        table: Table,
        target: str | None,
        data: Dataset,
        forest: Forest,
        samples: dict[str, Sample],
        suspects: list[Suspect],
    ) -> Report:
        *_, unseen = samples.values()
        classes, trees = len(data.classes), forest.model.trees
        confusion = scatter = None
        if classes:
            cells = (unseen.truth * classes + unseen.predictions()).astype(np.int64)
            confusion = np.bincount(cells, minlength=classes**2).reshape(classes, classes)
        else:
            scatter = Scatter.of(unseen.truth, unseen.predictions())
        settings = {name: value for name, value in self._settings.items() if value is not None}
        return Report(
            table=table.path.name if table.path else "a table in memory",
            target=target,
            method=self._trainer.title,
            settings=settings | {"seed": self._options.seed},
            trees=trees.count,
            is_forest=trees.ensemble == "bagged" and trees.count > 1,
            features=len(data.features),
            classes=data.classes,
            class_rows=tuple(np.bincount(data.truth.astype(int)).tolist()) if classes else (),
            scores={name: sample.score(data.truth) for name, sample in samples.items()},
            curves={name: sample.curve() for name, sample in samples.items()},
            confusion=confusion,
            scatter=scatter,
            importance=unseen.importance(
                self._options.seed, partial(self._progress, "Ranking features")
            ),
            suspects=suspects,
            extras=self._extras,
        )

    def _described(self, model: Model, report: Report, rows: int) -> Model:
        options = self._options
        details: dict[str, Label] = {"table": report.table, "rows": rows, "method": options.method}
        details |= {"target": report.target} if report.target else {"unsupervised": True}
        details |= {k: v if isinstance(v, Label) else str(v) for k, v in report.settings.items()}
        for name in ("drop", "keep"):
            if columns := getattr(options, name):
                details[name] = ", ".join(columns)
        for name, score in report.scores.items():
            details[f"{name} {report.metric}"] = float(f"{score.error:.4g}")
        origin = replace(model.origin, details=model.origin.details | details)
        return replace(model, origin=origin, real_class=0 if options.unsupervised else None)


def _refusal(suspects: list[Suspect]) -> InputError:
    return InputError(
        f"nothing is published, because {'; '.join(map(str, suspects))}. "
        "Name each of these columns in --drop, or in --keep if it is a fair one to predict from"
    )
