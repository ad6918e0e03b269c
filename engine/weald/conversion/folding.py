"""Rewrites the splits of models so that they read raw columns, and joins them into one."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from weald.conversion.columns import Column, Encode, Impute, Indicate, Probe, Scale, is_label
from weald.conversion.floats import FINITE, as_float32, preimage, through
from weald.conversion.joining import joined_fields
from weald.conversion.reading import Reading
from weald.errors import ConversionError
from weald.model import Feature, Model, Schema, Target, Trees
from weald.model.arrays import Flags
from weald.model.schema import unseen_among

_EVERYTHING = (-math.inf, math.inf)
_ROUND_DIGITS = 4


@dataclass(frozen=True)
class Part:
    """A model, and the column that each of its features is."""

    reading: Reading
    columns: Sequence[Column]
    sparse: bool = False


@dataclass(frozen=True, eq=False)
class _Use:
    """One feature of one part, and its distinct tests: a threshold and a side for gaps."""

    column: Column
    feature: Feature
    reading: Reading
    at: int  # the feature's position in its part
    zero_is_missing: bool
    allow_missing: bool
    splits: np.ndarray  # in the joined trees
    test: np.ndarray  # (splits,) which test each makes
    threshold: np.ndarray  # (tests,)
    missing_right: Flags  # (tests,)

    @property
    def is_flag(self) -> bool:
        return self.column.first(Indicate) is not None

    @property
    def is_categorical(self) -> bool:
        encoded = self.column.first(Encode) is not None
        return not self.is_flag and (encoded or self.feature.kind == "category")

    def goes_right(self, probe: Probe) -> Flags:
        """(tests, values). Also marks in the probe the values that this use refuses."""
        feature, values = self.feature, probe.through(self.column)
        if feature.is_text:
            missing = np.array([not is_label(value) for value in values])
        else:
            values = values.astype(np.float64)
            low, high = feature.missing_range or (math.inf, -math.inf)
            missing = np.isnan(values) | (values >= low) & (values <= high)
            missing |= (values == 0) & self.zero_is_missing
            low, high = feature.valid_range
            probe.refused |= ~missing & ((values < low) | (values > high))
            probe.refused |= np.isin(values, feature.excluded)
        probe.refused |= missing & (not self.allow_missing)
        if feature.kind == "number":
            right = values > self.threshold[:, None]
        else:
            if feature.match != "exact":
                floored = feature.match == "floor_float32"
                values = np.floor(as_float32(values)) if floored else np.trunc(values)
            code_of = {category: code for code, category in enumerate(feature.categories)}
            codes = np.array([code_of.get(value, len(code_of)) for value in values.tolist()])
            probe.refused |= ~missing & (codes == len(code_of)) & (not feature.allow_unseen)
            sets = self.reading.model.trees.category_sets
            right = sets[self.threshold.astype(int)[:, None] + codes // 8] >> (codes % 8) & 1 == 1
        return np.where(missing, self.missing_right[:, None], right)

    def holes(self) -> list[tuple[float, float]]:
        """The spans of raw numbers that do not follow their neighbours, being taken as missing."""
        spans = [
            preimage(replace(self.column, operations=self.column.operations[:at]).rising, (m, m))
            for at, operation in enumerate(self.column.operations)
            if isinstance(operation, Impute)
            for m in operation.markers
            if is_label(m) and not isinstance(m, str)
        ]
        if not self.is_flag:
            own = [self.feature.missing_range, (0.0, 0.0) if self.zero_is_missing else None]
            spans += [preimage(self.column.rising, span) for span in own if span]
        return [(low, high) for low, high in spans if low <= high]


def fold(
    names: Sequence[str], naming: Any, parts: Sequence[Part], targets: Sequence[Target]
) -> Reading:
    """The parts' margins follow one another, and `targets` read them so."""
    readings = [part.reading for part in parts]
    joined = joined_fields([reading.model.trees for reading in readings])
    uses: list[list[_Use]] = [[] for _ in names]
    start = 0
    for part in parts:
        for use in _uses(part, start):
            uses[use.column.source].append(use)
        start += part.reading.model.trees.splits

    features, sets = [], bytearray()
    nones, categoricals = set(), set()
    for source, (name, own) in enumerate(zip(names, uses, strict=True)):
        for use in own:
            joined["feature"][use.splits] = source
        if _none_is_missing(name, own):
            nones.add(source)
        if any(use.at in use.reading.categoricals and not use.column.operations for use in own):
            categoricals.add(source)
        if any(use.is_categorical for use in own):
            features.append(_category(name, own, source in nones, joined, sets))
        else:
            features.append(_number(name, own, joined) if own else Feature(name, "ignored"))

    first = readings[0].model
    schema = Schema(first.schema.task, tuple(features), tuple(targets), naming)
    return replace(
        readings[0],
        model=Model(schema, Trees(**joined, category_sets=np.array(sets, np.uint8)), first.origin),
        categoricals=frozenset(categoricals),
        nones=frozenset(nones),
    )


def _uses(part: Part, start: int) -> list[_Use]:
    reading, model = part.reading, part.reading.model
    trees, features = model.trees, model.schema.features
    if len(features) != len(part.columns):
        raise ConversionError("the model was fitted on other columns than it is given; refit it")
    by_feature = model.splits_by_feature()
    # scikit-learn's trees take no NaN in a sparse matrix.
    refuses_nan = part.sparse and model.origin.library == "scikit-learn"
    uses = []
    for at, (feature, column) in enumerate(zip(features, part.columns, strict=True)):
        if feature.kind != "ignored":
            splits = by_feature[at]
            thresholds, which = np.unique(trees.threshold[splits], return_inverse=True)
            tests, test = np.unique(2 * which + trees.missing_right[splits], return_inverse=True)
            uses.append(
                _Use(
                    column,
                    feature,
                    reading,
                    at,
                    zero_is_missing=part.sparse and reading.sparse_gaps_are_missing,
                    allow_missing=feature.allow_missing and not refuses_nan,
                    splits=splits + start,
                    test=test,
                    threshold=thresholds[tests // 2],
                    missing_right=tests % 2 == 1,
                )
            )
    return uses


def _none_is_missing(name: str, uses: Sequence[_Use]) -> bool:
    """scikit-learn tells None from NaN. A missing value is whichever of them it was fitted on."""
    encoders = {use.column.first(Encode): use.column.first(Impute) for use in uses}
    gaps = {value is None for e in encoders if e for value in e.known if not is_label(value)}
    if len(gaps) == 2:
        raise ConversionError(
            f"the encoder of {name!r} has None and NaN as two categories, and Weald has one "
            "missing value; use one of them throughout and refit"
        )
    return (
        True in gaps
        or any(impute and impute.markers == (None,) for impute in encoders.values())
        or any(use.at in use.reading.nones and not use.column.operations for use in uses)
    )


def _category(
    name: str, uses: Sequence[_Use], none: bool, joined: dict[str, Any], sets: bytearray
) -> Feature:
    known: dict[Any, None] = {}
    markers: list[Any] = []
    matches, encoders = set(), set()
    for use in filter(lambda use: use.is_categorical, uses):
        operations, encode = use.column.operations, use.column.first(Encode)
        if encode and encode in encoders:
            continue
        encoders.add(encode)
        before = operations[: operations.index(encode)] if encode else operations
        if any(isinstance(operation, Scale) for operation in before):
            raise ConversionError(
                f"{name!r} is scaled and then used as a category; do not scale it"
            )
        markers += [mark for each in before if isinstance(each, Impute) for mark in each.markers]
        known |= dict.fromkeys(filter(is_label, encode.known if encode else use.feature.categories))
        matches.add("exact" if encode else use.feature.match)

    text = any(isinstance(value, str) for value in known)
    known |= dict.fromkeys(filter(is_label, markers))
    categories = [value for value in known if isinstance(value, str) == text]
    probe = Probe(
        np.array([*categories, unseen_among(categories), None if none else math.nan], "O")
    )
    sides = [use.goes_right(probe) for use in uses]
    allow_unseen, allow_missing = (~probe.refused[-2:]).tolist()
    as_number = any(len(use.splits) and not (use.is_categorical or use.is_flag) for use in uses)
    if len(matches) > 1 or (allow_unseen and (as_number or probe.refused[:-2].any())):
        raise ConversionError(
            f"{name!r} is used as a category and in another way too; "
            "give each use a copy of the column, under its own name"
        )

    kept = np.append(~probe.refused[:-2], True)
    start_of: dict[bytes, int] = {}
    for use, right in zip(uses, sides, strict=True):
        starts = []
        for packed in np.packbits(right[:, :-1][:, kept], axis=1, bitorder="little"):
            if (key := packed.tobytes()) not in start_of:
                start_of[key] = len(sets)
                sets += key
            starts.append(start_of[key])
        joined["threshold"][use.splits] = np.array(starts)[use.test]
        joined["missing_right"][use.splits] = right[use.test, -1]
    direct = next((use.feature for use in uses if not use.column.operations), None)
    return Feature(
        name,
        "category",
        tuple(value for value, keep in zip(categories, kept, strict=False) if keep),
        matches.pop(),
        allow_unseen,
        allow_missing,
        direct.missing_range if direct else None,
        direct.valid_range if direct else FINITE,
    )


def _number(name: str, uses: Sequence[_Use], joined: dict[str, Any]) -> Feature:
    holes = sorted({hole for use in uses for hole in use.holes()})
    ordinary = max([0.0, *(abs(high) for _, high in holes if math.isfinite(high))]) + 1
    probe = Probe(np.array([math.nan, ordinary, *(low for low, _ in holes)]))
    sides = [use.goes_right(probe) for use in uses]
    thresholds, (lowest, highest) = [], _EVERYTHING
    for use, right in zip(uses, sides, strict=True):
        column, valid = use.column, use.feature.valid_range
        if any(operation.finite for operation in column.operations):
            valid = max(valid[0], FINITE[0]), min(valid[1], FINITE[1])
        threshold = use.threshold
        if use.is_flag:
            threshold, valid = np.where(right[:, 1], -np.inf, np.inf), FINITE
        elif column.first(Scale) and np.isnan(column.rising(np.zeros(1))[0]):
            # The scaler saw no value in training, and so it makes every value NaN.
            threshold, valid = np.where(use.missing_right, -np.inf, np.inf), FINITE
        elif column.first(Scale):
            threshold, valid = through(column.rising, threshold), preimage(column.rising, valid)
        thresholds.append(threshold)
        lowest, highest = max(lowest, valid[0]), min(highest, valid[1])

    # A hole whose rows go where its neighbours' do needs nothing. Any other must be the feature's
    # missing range, and so its rows must go where missing values do, or else be excluded.
    every_side, every_threshold = np.concatenate(sides), np.concatenate(thresholds)[:, None]
    missing_range, missing_as = None, 0
    excluded = {number for use in uses for number in use.feature.excluded}
    if any(use.feature.excluded and use.column.first(Scale) for use in uses):
        raise _inexpressible(name)
    for at, hole in enumerate(holes, start=2):
        if (every_side[:, at, None] != (np.array(hole) > every_threshold)).any():
            like = at if probe.refused[0] else 0
            if not missing_range and (every_side[:, at] == every_side[:, like]).all():
                missing_range, missing_as = hole, like
            elif hole[0] == hole[1] and _is_unlikely(hole[0], uses):
                excluded.add(hole[0])
            else:
                raise _inexpressible(name)
    for use, right, threshold in zip(uses, sides, thresholds, strict=True):
        joined["threshold"][use.splits] = threshold[use.test]
        joined["missing_right"][use.splits] = right[use.test, missing_as]
    return Feature(
        name,
        allow_missing=not probe.refused[missing_as],
        missing_range=missing_range,
        valid_range=(lowest, highest),
        excluded=tuple(sorted(excluded)),
    )


def _is_unlikely(number: float, uses: Sequence[_Use]) -> bool:
    """A mean has more digits than the values that it is made of, unless it happens to be round."""
    scales = filter(None, (use.column.first(Scale) for use in uses))
    is_round = number == float(f"{number:.{_ROUND_DIGITS}g}")
    return not is_round and any(scale.mean == number for scale in scales)


def _inexpressible(name: str) -> ConversionError:
    return ConversionError(
        f"the model treats a number in {name!r} as missing, but not as the pipeline "
        "treats missing values, which splits cannot express; refit with dense steps "
        "(sparse_threshold=0) and with NaN as the only missing value"
    )
