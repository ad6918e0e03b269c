"""A table as rows to learn from: checked, and with each column in its role."""

import unicodedata
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from weald.errors import InputError, LimitError
from weald.model import Feature, Label
from weald.model.arrays import Flags, Floats
from weald.tables import Table
from weald.tables.features import decoded
from weald.training.options import Options

MIN_ROWS = 10
MAX_CLASSES = 200
_MOST_NUMBERED_CLASSES = 10
_LARGEST = float(np.finfo(np.float32).max)


@dataclass(frozen=True, eq=False)
class Dataset:
    features: tuple[Feature, ...]
    values: Floats  # (rows, features): numbers, codes of categories, NaN for gaps
    truth: Floats  # (rows,): the target's value, or its class's index
    classes: tuple[Label, ...]  # none for a regression
    side: dict[str, Floats]  # by the names in `Options.side_columns`

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: np.ndarray) -> "Dataset":
        side = {name: column[rows] for name, column in self.side.items()}
        return replace(self, values=self.values[rows], truth=self.truth[rows], side=side)

    def without(self, names: set[str]) -> "Dataset":
        kept = [at for at, feature in enumerate(self.features) if feature.name not in names]
        features = tuple(self.features[at] for at in kept)
        return replace(self, features=features, values=self.values[:, kept])

    def columns(self) -> dict[str, np.ndarray]:
        """As a caller of the served model would give them."""
        return {f.name: decoded(f, self.values[:, at]) for at, f in enumerate(self.features)}


@dataclass(frozen=True, eq=False)
class Loaded:
    data: Dataset
    is_test: Flags
    ids: np.ndarray | None
    kept: set[str]  # the features named in `keep`


def load(table: Table, options: Options) -> Loaded:
    target, id_column, test_column = (
        None if name is None else table.find(name)
        for name in (options.target, options.id_column, options.test_column)
    )
    dropped, kept, coded = (
        set(map(table.find, names)) for names in (options.drop, options.keep, options.categories)
    )
    side = {name: table.find(name) for name in options.side_columns}
    roles = [name for name in (target, id_column, test_column, *side.values()) if name]
    if clash := dropped & {target, *kept} or {name for name in roles if roles.count(name) > 1}:
        raise InputError(f"column {clash.pop()!r} is named in two options that exclude each other")
    names = [name for name in table.names if name not in dropped and name not in roles]
    columns, rows = table.read(
        [*names, *roles],
        text={*coded, *filter(None, [id_column])},
        numbers=[*side.values(), *filter(None, [target if options.task == "regression" else None])],
    )
    with table.blamed():
        if not names:
            raise InputError("no column is left to learn from")
        is_test = np.zeros(len(rows), np.bool_)
        if test_column:
            is_test = _test_rows(test_column, columns[test_column], rows)
        if (~is_test).sum() < MIN_ROWS:
            raise InputError(f"training needs {MIN_ROWS} rows or more, and has {(~is_test).sum()}")
        truth: Floats = np.zeros(len(rows))
        classes: tuple[Label, ...] = ()
        if target:
            truth, classes = _target(target, columns[target], rows, is_test, options.task)
        features, values = zip(
            *(_feature(name, columns.pop(name), rows, is_test) for name in names), strict=True
        )
        if id_column:
            _require_present(id_column, columns[id_column], rows)
    data = Dataset(
        features,
        np.column_stack(values),
        truth,
        classes,
        {name: columns[found] for name, found in side.items()},
    )
    return Loaded(data, is_test, columns[id_column] if id_column else None, kept)


def _feature(
    name: str, column: np.ndarray, rows: np.ndarray, is_test: Flags
) -> tuple[Feature, Floats]:
    if column.dtype != object:
        _require_finite(name, column, rows)
        return Feature(name), column.astype(np.float64)
    categories = sorted(set(column[~is_test].tolist()) - {None})
    if not categories:
        return Feature(name), np.full(len(column), np.nan)
    _warn_of_twins(name, categories)
    codes = {None: np.nan} | {text: code for code, text in enumerate(categories)}
    values = np.array([codes.get(text, len(categories)) for text in column.tolist()], np.float64)
    return Feature(name, "category", tuple(categories)), values


def _warn_of_twins(name: str, texts: list[str]) -> None:
    folded = {unicodedata.normalize("NFKC", text).casefold().rstrip(".") for text in texts}
    if len(folded) < len(texts):
        warnings.warn(
            f"column {name!r} has values that differ only in letter case, width or a final "
            "period, and they count as different; spell them alike if they are the same",
            stacklevel=2,
        )


def _target(
    name: str, column: np.ndarray, rows: np.ndarray, is_test: Flags, task: str | None
) -> tuple[Floats, tuple[Label, ...]]:
    _require_present(name, column, rows)
    if column.dtype == np.float64:
        _require_finite(name, column, rows)
    distinct, truth = np.unique(column, return_inverse=True)
    if len(np.unique(truth[~is_test])) < 2:
        raise InputError(
            f"the target {name!r} has a single class or value, so there is nothing to learn"
        )
    if column.dtype == np.float64:
        whole = bool((distinct == distinct.round()).all()) and np.abs(distinct).max() < 2**53
        few = len(distinct) <= min(_MOST_NUMBERED_CLASSES, len(column) / 2)
        if task == "regression" or (task is None and not (whole and few)):
            return column, ()
        distinct = distinct.astype(np.int64) if whole else distinct
    elif column.dtype == object:
        _warn_of_twins(name, distinct.tolist())
    if len(distinct) > MAX_CLASSES:
        raise LimitError(
            f"the target {name!r} has {len(distinct):,} classes, over the limit of {MAX_CLASSES}; "
            "merge the rare ones, or say --task regression if they are numbers"
        )
    if (untaught := ~np.isin(truth, truth[~is_test])).any():
        raise InputError(
            f"column {name!r}, row {rows[untaught.argmax()]}: no training row has this test "
            "row's class; move some of its rows to training"
        )
    return truth.astype(np.float64), tuple(distinct.tolist())


def _test_rows(name: str, column: np.ndarray, rows: np.ndarray) -> Flags:
    meanings = {1: True, "test": True, "yes": True, 0: False, "train": False, "no": False}
    flags = [meanings.get(v.lower() if isinstance(v, str) else v) for v in column.tolist()]
    if None in flags:
        raise InputError(
            f"column {name!r}, row {rows[flags.index(None)]}: mark a test row with 1, true, yes "
            "or test, and a training row with 0, false, no or train"
        )
    if sum(map(bool, flags)) < 2:
        raise InputError(f"column {name!r} marks fewer than two test rows")
    return np.array(flags)


def _require_present(name: str, column: np.ndarray, rows: np.ndarray) -> None:
    gaps = np.array([value is None or value != value for value in column.tolist()])
    if gaps.any():
        more = f", as in {gaps.sum() - 1:,} more" if gaps.sum() > 1 else ""
        raise InputError(
            f"column {name!r}, row {rows[gaps.argmax()]}: the value is missing{more}; "
            "fill it in or delete the row"
        )


def _require_finite(name: str, column: np.ndarray, rows: np.ndarray) -> None:
    if (huge := np.abs(column.astype(np.float64)) > _LARGEST).any():
        raise InputError(
            f"column {name!r}, row {rows[huge.argmax()]}: the number is infinite or too large; "
            "correct it or leave the cell empty"
        )


def find_class(classes: Sequence[Label], label: object, option: str) -> int:
    """The index of a class, which the command line gives as text."""
    names = list(map(str, classes))
    name = str(label).capitalize() if isinstance(classes[0], bool) else str(label)
    if name not in names:
        raise InputError(f"there is no class {name!r} for {option}; there are {names[:10]}")
    return names.index(name)


def row_weights(data: Dataset, given: str | Mapping[object, float] | None) -> Floats | None:
    """From the weights of classes, with a mean of 1."""
    if given is None:
        return None
    truth = data.truth.astype(np.int64)
    weights = np.ones(len(data.classes))
    if given == "balanced":
        weights /= np.maximum(np.bincount(truth, minlength=len(weights)), 1)
    elif isinstance(given, str):
        raise InputError("--class-weights must be balanced, or CLASS=WEIGHT for each class")
    else:
        for label, weight in given.items():
            at = find_class(data.classes, label, "--class-weights")
            if not 0 < weight < 1e12:
                raise InputError(f"the weight of class {str(label)!r} must be a positive number")
            weights[at] = weight
    return np.asarray(weights[truth] / weights[truth].mean())


def with_synthetic(data: Dataset, rng: np.random.Generator) -> Dataset:
    """The rows, and as many again whose every column is drawn on its own."""
    drawn = np.column_stack([rng.choice(column, len(column)) for column in data.values.T])
    return replace(
        data,
        values=np.vstack([data.values, drawn]),
        truth=np.repeat([0.0, 1.0], len(data)),
        classes=("real", "synthetic"),
    )
