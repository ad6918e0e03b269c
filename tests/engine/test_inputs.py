from dataclasses import replace
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse

from tests.forests import random_model
from weald import Forest
from weald.errors import InputError, RowError
from weald.model import Feature

AGE = Feature("age", valid_range=(-1e6, 1e6))
WARD = Feature("ward", "category", ("west", "east", "007"))
ROOM = Feature("room", "category", (30, 10, 20))
COLUMNS = {"room": [10, 99, None], "age": [61.5, None, 3], "ward": ["east", "attic", None]}
ENCODED = [[61.5, 1, 1], [np.nan, 3, 3], [3, np.nan, np.nan]]


def forest_of(*features, naming="given"):
    model = random_model(0, [0], numbers=len(features))
    return Forest(replace(model, schema=replace(model.schema, features=features, naming=naming)))


def assert_encodes(forest, X, expected):
    np.testing.assert_array_equal(forest.encode(X).values, expected)


FORMS = {
    "columns": dict,
    "records": lambda columns: [
        dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)
    ],
    "lists": lambda columns: list(
        zip(columns["age"], columns["ward"], columns["room"], strict=True)
    ),
    "objects": lambda columns: pd.DataFrame(columns)[["age", "ward", "room"]].to_numpy(),
    "pandas": pd.DataFrame,
    "pandas nullable": lambda columns: pd.DataFrame(columns).convert_dtypes(),
    "pandas on Arrow": lambda columns: pd.DataFrame(columns).convert_dtypes(
        dtype_backend="pyarrow"
    ),
    "pandas categorical": lambda columns: pd.DataFrame(columns).astype(
        {"ward": "category", "room": "category"}
    ),
    "polars": lambda columns: pl.DataFrame(columns, strict=False),
    "polars categorical": lambda columns: pl.DataFrame(columns, strict=False).cast(
        {"ward": pl.Categorical}
    ),
    "arrow": pa.table,
    "arrow dictionary": lambda columns: pa.table(
        columns | {"ward": pa.array(columns["ward"]).dictionary_encode()}
    ),
    "arrow batch": pa.record_batch,
}


@pytest.mark.parametrize("copies", [1, 100])
@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_table_reads_alike(form, copies):
    X = FORMS[form]({name: column * copies for name, column in COLUMNS.items()})
    assert_encodes(forest_of(AGE, WARD, ROOM), X, ENCODED * copies)


@pytest.mark.parametrize("dtype", [np.float32, ">f8", np.int16, np.uint64, object, str])
def test_arrays_of_any_type_and_order(dtype):
    X = np.asfortranarray(np.array([[1, 20], [3, 30]], dtype))
    assert_encodes(forest_of(AGE, ROOM), X, [[1, 2], [3, 0]])


def test_the_callers_array_is_left_alone():
    forest, X = forest_of(AGE, ROOM), np.array([[1.0, 20.0]])
    forest.predict(X), forest.margin(X)
    assert X.tolist() == [[1, 20]]


def test_masked_cells_are_missing():
    X = np.ma.array([[1.0, 20.0]], mask=[[True, False]])
    assert_encodes(forest_of(AGE, ROOM), X, [[np.nan, 2]])
    assert_encodes(forest_of(AGE, ROOM), {"age": X[:, 0], "room": X[:, 1]}, [[np.nan, 2]])


def test_numeric_frames_are_matched_by_name():
    frame = pd.DataFrame({"c": [3.0], "a": [1.0], "b": [2.0]})
    assert_encodes(forest_of(*map(Feature, "abc")), frame, [[1, 2, 3]])
    unnamed = forest_of(*map(Feature, ["x0", "x1", "x2"]), naming="generated")
    assert_encodes(unnamed, frame, [[3, 1, 2]])
    assert_encodes(unnamed, frame.set_axis(["x2", "x0", "x1"], axis=1), [[1, 2, 3]])
    assert_encodes(forest_of(Feature("a_b"), naming="underscored"), {"a b": [Decimal(5)]}, [[5]])


def test_an_ignored_feature_may_hold_anything_or_be_absent():
    forest = forest_of(Feature("id", "ignored"), AGE)
    for X in (
        {"age": [4]},
        {"id": ["A. Person"], "age": [4]},
        pd.DataFrame({"age": [4], "id": [7]}),
    ):
        assert_encodes(forest, X, [[np.nan, 4]])


@pytest.mark.parametrize(
    ("match", "codes"),
    [("exact", [3, 3, 3, 1]), ("truncate", [2, 0, 1, 1]), ("floor_float32", [2, 3, 2, 1])],
)
def test_how_numbers_find_their_category(match, codes):
    forest = forest_of(Feature("code", "category", (0, 1, 2), match))
    assert_encodes(forest, {"code": [2.7, -0.5, 2 - 1e-12, 1]}, np.c_[codes])


@pytest.mark.parametrize(
    ("X", "words"),
    [
        (np.zeros(3), r"needs \(rows, 3\)"),
        (np.zeros((2, 4)), r"shape \(2, 4\)"),
        ([[1, "east"]], "row 0 must be a list of 3"),
        ({"aeg": [1], "ward": ["east"], "room": [10]}, "no feature 'aeg'; did you mean 'age'"),
        ({"age": [1], "room": [10]}, "lack the feature 'ward'"),
        ({"age": 1, "ward": "east", "room": 10}, "must be a column"),
        ({"age": [1, 2], "ward": ["east"], "room": [10]}, "has 1 values"),
        ([{"age": 1, "ward": "east", "room": 1}, {"age": 1}], "rows 0 and 1 differ"),
        (pd.DataFrame([[1, "east", 1, 1]], columns=["age", "ward", "room", "age"]), "same name"),
        (pd.DataFrame(COLUMNS | {"age": pd.date_range("2020", periods=3)}), "'age'"),
        (pl.DataFrame(COLUMNS | {"age": np.arange(3).astype("M8[ms]")}), "takes numbers"),
        (scipy.sparse.csr_array(np.eye(3)), "toarray"),
        ("rows.csv", "not str"),
    ],
)
def test_tables_that_do_not_fit_are_refused_with_the_cause(X, words):
    with pytest.raises(InputError, match=words):
        forest_of(AGE, WARD, ROOM).predict(X)


@pytest.mark.parametrize(
    ("feature", "good", "bad", "words"),
    [
        (AGE, 1, 31415926, "too large"),
        (AGE, 1, "31415926 mg", "not a number"),
        (replace(AGE, allow_missing=False), 1, None, "is missing"),
        (
            replace(AGE, allow_missing=False, missing_range=(31415926, 31415926)),
            1,
            31415926,
            "is missing",
        ),
        (WARD, "east", 31415926, "send text"),
        (replace(WARD, allow_unseen=False), "east", "31415926", "trained on"),
        (replace(ROOM, allow_unseen=False), 10, 31415926, "trained on"),
    ],
)
@pytest.mark.parametrize("row", [0, 20_000])
def test_a_bad_cell_is_named_and_never_quoted(feature, good, bad, words, row):
    X = {"other": np.zeros(row + 1), feature.name: [good] * row + [bad]}
    with pytest.raises(RowError, match=f"row {row}, feature '{feature.name}'.*{words}") as refusal:
        forest_of(Feature("other"), feature).predict(X)
    assert "31415926" not in str(refusal.value)
    assert refusal.value.__context__ is None or refusal.value.__suppress_context__


def test_the_short_way_checks_rows_too():
    with pytest.raises(RowError, match="row 0, feature 'age'"):
        forest_of(ROOM, AGE).predict(np.array([[10, np.inf]]))


def test_rows_belong_to_the_forest_that_encoded_them():
    rows = forest_of(AGE).encode([[1]])
    with pytest.raises(InputError, match="another forest"):
        forest_of(ROOM).predict(rows)
