"""The check at publish: Weald's answers against the live model's own."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from weald.conversion.floats import as_float32
from weald.conversion.oracle import Answers, Oracle
from weald.conversion.probes import probe_batches
from weald.engine import outcomes
from weald.engine.encoder import Encoder
from weald.errors import ConversionError
from weald.model import Model, Target
from weald.model.arrays import Flags, Floats

_REFERENCE_ROWS = 2000
_PROBE_ROWS = 256  # of each kind
_MOST_CALLS = 32  # to the library for one batch, while looking for the rows that it takes
_FLOAT32_STEP = float(np.finfo(np.float32).eps)


def check(oracle: Oracle, margin: Callable[[Any], Floats], reference: Any = None) -> int:
    """Refuse unless the answers agree, and return the number of rows that were compared.

    `margin` is that of the converted forest.
    """
    model = oracle.reading.model
    compared = 0
    refusals: set[str] = set()
    for what, numbers, rows, table in _batches(oracle, reference):
        for part, answers in _answered(oracle, table, len(numbers), refusals):
            wrong = _disagreements(model, oracle.reading.float32_sums, margin(rows(part)), answers)
            if wrong.any():
                raise ConversionError(
                    f"Weald's answers differ from the model's own on {wrong.sum()} of {len(wrong)} "
                    f"{what}, first on row {numbers[part][wrong.argmax()]}, so it is not "
                    "published; if the model was not altered after fitting, please report this"
                )
            compared += len(wrong)
    if not compared:
        raise ConversionError(
            f"the model's own predict raised {', '.join(sorted(refusals))} on every row of the "
            "check, so it is not published; make sure that it can predict, and pass reference rows"
        )
    return compared


_Batch = tuple[str, np.ndarray, Callable[[slice], Any], Callable[[slice], Any]]


def _batches(oracle: Oracle, reference: Any) -> Iterator[_Batch]:
    """What the rows are, their numbers, and any slice of them for Weald and for the library."""
    model = oracle.reading.model

    def batch(what: str, numbers: np.ndarray, values: Floats) -> _Batch:
        return (
            what,
            numbers,
            lambda part: _decoded(model, values[part]),
            lambda part: oracle.table(values[part]),
        )

    for values in probe_batches(model, _PROBE_ROWS, oracle.reading.float32s):
        yield batch("rows made from its thresholds", np.arange(len(values)), values)
    if reference is None:
        return
    numbers, values = _sampled(model, reference)
    what, _, rows, _ = encoded = batch("reference rows", numbers, values)
    yield encoded
    # A pandas frame as the user has it also shows whether Weald reads it as the library does.
    names = list(model.schema.names)
    if hasattr(reference, "iloc") and set(names) <= set(reference.columns):
        frame = reference[names].iloc[numbers]
        yield what, numbers, rows, lambda part: frame.iloc[part]


def _sampled(model: Model, reference: Any) -> tuple[np.ndarray, Floats]:
    """Rows from all over the reference. One that Weald refuses is refused now, by its number."""
    encoder = Encoder(model.schema)
    table = encoder.table(reference)
    numbers = np.linspace(0, len(table) - 1, min(len(table), _REFERENCE_ROWS)).astype(int)
    return numbers, encoder.encode(table)[numbers]


def _decoded(model: Model, values: Floats) -> Any:
    if not model.is_category.any():
        return values
    return {
        feature.name: feature.decoded(column) if feature.kind == "category" else column
        for feature, column in zip(model.schema.features, values.T, strict=True)
    }


def _answered(
    oracle: Oracle, table: Callable[[slice], Any], rows: int, refusals: set[str]
) -> Iterator[tuple[slice, Answers]]:
    """A library refuses a whole batch for one row, so a refused batch is tried again in halves."""
    waiting = [slice(0, rows)] if rows else []
    for _ in range(_MOST_CALLS):
        if not waiting:
            return
        part = waiting.pop()
        try:
            answers = oracle.ask(table(part))
        except Exception as error:  # each library has its own, and its text may quote a value
            refusals.add(type(error).__name__)
            middle = (part.start + part.stop) // 2
            if middle > part.start:
                waiting += [slice(middle, part.stop), slice(part.start, middle)]
        else:
            yield part, answers


def _disagreements(model: Model, float32: bool, margins: Floats, answers: Answers) -> Flags:
    """Rounding in a sum goes by the size of its terms, however small the sum itself is."""
    trees, tolerance = model.trees, 1e-5 if float32 else 1e-9
    largest = np.maximum.reduceat(np.abs(trees.leaf_value), trees.topology.leaf_start[:-1])
    reach = np.zeros(trees.outputs)
    np.add.at(reach, trees.tree_output[:, None] + np.arange(trees.width), largest)
    reach = reach / trees.divisor + np.abs(trees.base)
    step = _FLOAT32_STEP if float32 else 1e-14
    slack = step * reach * (1 + np.sqrt(trees.count))

    wrong = np.zeros(len(margins), np.bool_)
    if answers.margins is not None:
        wrong |= _far(margins, answers.margins, slack, tolerance)
    targets = model.schema.targets
    scores = _scores(targets, margins, answers)
    doubtful = np.flatnonzero(
        _far(scores, answers.scores, 0, tolerance) | _mislabelled(targets, margins, answers.labels)
    )
    if not len(doubtful):
        return wrong

    # Allow for all that this rounding can do through the links, calibration and cutoffs.
    margins, scores = margins[doubtful], scores[doubtful]
    if any(curve.clip for target in targets for head in target.heads for curve in head.curves):
        # The logit of a probability that was rounded near 1 is far less exact than its margin.
        odds = np.exp(np.minimum(np.ptp(margins, axis=1) + np.abs(margins).max(axis=1), 100))
        slack = slack + np.minimum(step * odds, 1.0)[:, None]
    labels = None if answers.labels is None else answers.labels[doubtful]
    mislabelled, spread = _mislabelled(targets, margins, labels), np.zeros_like(scores)
    for nudged_targets, nudged in _nudges(targets, margins, slack, 2 * step):
        with np.errstate(invalid="ignore"):
            spread += np.nan_to_num(np.abs(_scores(nudged_targets, nudged, answers) - scores))
        mislabelled &= _mislabelled(nudged_targets, nudged, labels)
    theirs = None if answers.scores is None else answers.scores[doubtful]
    spread += step * (model.schema.task != "regression")  # 1 - p is only as exact as 1 is
    wrong[doubtful] |= mislabelled | _far(scores, theirs, spread, tolerance)
    return wrong


def _nudges(
    targets: tuple[Target, ...], margins: Floats, slack: Floats, step: float
) -> Iterator[tuple[tuple[Target, ...], Floats]]:
    for sign in (-1, 1):
        for output in range(margins.shape[1]):
            yield targets, margins + sign * slack * (np.arange(margins.shape[1]) == output)
        yield tuple(_shifted(target, sign * step) for target in targets), margins


def _shifted(target: Target, step: float) -> Target:
    """The target as it is for probabilities that were rounded by `step`."""
    heads = []
    for head in target.heads:
        curves = [
            replace(curve, x=tuple(np.add(curve.x, step)), b=curve.b + abs(step))
            for curve in head.curves
        ]
        heads.append(replace(head, curves=tuple(curves)))
    cutoff = target.cutoff and replace(target.cutoff, value=target.cutoff.value + step)
    return replace(target, heads=tuple(heads), cutoff=cutoff)


def _scores(targets: tuple[Target, ...], margins: Floats, answers: Answers) -> Floats:
    """Laid out as the library's are, which may give only the second of two classes."""
    scores = np.hstack([outcomes.scores(target, margins) for target in targets])
    if answers.scores is not None and scores.shape[1] == 2 * answers.scores.shape[1]:
        return scores[:, 1::2]
    return scores


def _far(ours: Floats, theirs: Floats | None, slack: Any, tolerance: float) -> Flags:
    if theirs is None or ours.shape != theirs.shape:
        return np.full(len(ours), theirs is not None)
    with np.errstate(invalid="ignore"):
        near = np.abs(ours - theirs) <= slack + tolerance * np.abs(ours)
    overflowed = np.isinf(theirs) & (as_float32(ours) == theirs)
    return np.asarray(~(near | overflowed).all(axis=1))


def _mislabelled(targets: tuple[Target, ...], margins: Floats, labels: np.ndarray | None) -> Flags:
    wrong = np.zeros(len(margins), np.bool_)
    for target, theirs in zip(targets, () if labels is None else labels.T, strict=False):
        wrong |= np.array(target.classes, object)[outcomes.choices(target, margins)] != theirs
    return wrong
