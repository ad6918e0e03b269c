"""What a published file holds of the reference rows, and what it may not."""

from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.metrics import log_loss, mean_squared_error

import weald
from tests.forests import awkward_rows, random_model
from weald.errors import InputError, InvalidModelError, NotApplicableError
from weald.model import Feature, file
from weald.model.reference import MIN_GROUP

rng = np.random.default_rng(0)
TRAINING, X = rng.normal(size=(2, 600, 4))
Y = np.where(X[:, 0] > 0, "ill", "well")


@pytest.fixture(scope="module")
def model():
    labels = np.where(TRAINING[:, 0] + rng.normal(size=600) > 0, "ill", "well")
    return RandomForestClassifier(10, random_state=0).fit(TRAINING, labels)


def test_by_default_the_file_holds_no_value_of_a_row(model, tmp_path):
    weald.publish(tmp_path, "m", model, reference=X, labels=Y)
    assert not weald.load(tmp_path, "m").model.holds_records
    content = (tmp_path / "m" / "1.weald").read_bytes()
    assert not any(value.tobytes() in content for value in X.ravel())
    edges = weald.load(tmp_path, "m").model.reference.profile.features.edges
    assert not np.isin(edges, X.astype(np.float32)).any()


def test_sparse_leaves_do_not_show_where_a_row_is(model):
    forest = weald.convert(model)
    counts = np.bincount(forest.leaf_indices(X).ravel(), minlength=forest.model.trees.leaves)
    alone = np.flatnonzero((counts[forest.leaf_indices(X)] < MIN_GROUP - 1).all(axis=1))
    moved = X.copy()
    moved[alone[0]] = X[alone[1]]
    first, second = (
        forest.with_reference(rows).model.reference.density.leaf_rows for rows in (X, moved)
    )
    np.testing.assert_array_equal(first, second)
    np.testing.assert_array_equal(first[counts >= MIN_GROUP], counts[counts >= MIN_GROUP])
    assert first.sum() == pytest.approx(counts.sum())


def test_a_lone_sparse_leaf_is_pooled_with_a_full_one():
    stump = RandomForestRegressor(1, max_depth=1, bootstrap=False).fit([[0], [1]], [0, 1])
    forest = weald.convert(stump).with_reference(np.array([[0.0]] * 99 + [[1.0]]))
    assert forest.model.reference.density.leaf_rows.tolist() == [50, 50]


def test_a_handful_of_rows_leaves_no_aggregates(model):
    forest = weald.convert(model).with_reference(X[:9], Y[:9])
    assert (forest.model.reference.density, forest.model.reference.loss) == (None, None)
    with pytest.raises(NotApplicableError, match="unmonitored"):
        forest.drift(X)


def test_records_are_marked_and_never_published_by_accident(model, tmp_path):
    weald.publish(tmp_path, "m", model, reference=X, keep_rows=True)
    forest = weald.load(tmp_path, "m")
    assert forest.model.holds_records
    background = forest.model.reference.background
    assert len(np.unique(background, axis=0)) == 200
    assert np.isin(background, X).all()
    with pytest.raises(InputError, match="holds records"):
        weald.publish(tmp_path, "copy", forest)
    weald.publish(tmp_path, "copy", forest, reference=X)
    assert not weald.load(tmp_path, "copy").model.holds_records


def test_an_ignored_column_is_neither_kept_nor_watched():
    shape = random_model(0, [5], numbers=2)
    features = (*shape.schema.features, Feature("patient", "ignored"))
    forest = weald.Forest(replace(shape, schema=replace(shape.schema, features=features)))
    forest = forest.with_reference(X[:, :3], keep_rows=True)
    assert np.isnan(forest.model.reference.background[:, 2]).all()
    assert forest.drift(X[:, :3] * [1, 1, np.nan]).state == "stable"


@pytest.mark.parametrize(
    "wrap", [list, np.array, pd.Series, pd.Categorical, pd.DataFrame, pl.Series, pa.array]
)
def test_the_baseline_loss_says_where_it_came_from(model, wrap):
    forest = weald.convert(model)
    loss = forest.with_reference(X[:40], wrap(Y[:40].tolist()), held_out=True).model.reference.loss
    expected = log_loss(Y[:40], model.predict_proba(X[:40]))
    assert (loss.kind, loss.source, loss.mean) == ("log_loss", "held_out", pytest.approx(expected))


def test_the_loss_of_undeclared_rows_is_not_trusted():
    regressor = RandomForestRegressor(5, random_state=0).fit(X, X[:, :2])
    loss = weald.convert(regressor).with_reference(X, X[:, :2]).model.reference.loss
    assert loss.source == "maybe_training"
    assert loss.mean == pytest.approx(mean_squared_error(X[:, :2], regressor.predict(X)))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"labels": Y}, "give reference=X"),
        ({"keep_rows": True}, "give reference=X"),
        ({"reference": X, "labels": Y[1:]}, "each of the 600 rows"),
        ({"reference": X, "labels": [*Y[1:], "secret"]}, "row 599: .* one of the model's classes"),
        ({"reference": X, "labels": [*Y[1:], None]}, "row 599: the entry is missing"),
        ({"reference": X, "ids": range(600)}, "keep_rows=True"),
        ({"reference": X, "ids": [*range(599), "secret"], "keep_rows": True}, "mix text"),
        ({"reference": X, "ids": X, "keep_rows": True}, "one column"),
        ({"reference": X[:0]}, "no rows"),
    ],
)
def test_bad_arguments_publish_nothing(model, tmp_path, arguments, message):
    with pytest.raises(InputError, match=message) as refusal:
        weald.publish(tmp_path, "m", model, **arguments)
    assert "secret" not in str(refusal.value)
    assert not list(tmp_path.rglob("*.weald"))


@pytest.fixture(scope="module")
def full():
    shape = random_model(3, [20, 30], numbers=2, categories=(4,))
    return weald.Forest(shape).with_reference(awkward_rows(shape, 900), keep_rows=True).model


def changed(value, path, change):
    if not path:
        return change(value)
    return replace(value, **{path[0]: changed(getattr(value, path[0]), path[1:], change)})


@pytest.mark.parametrize(
    ("path", "change"),
    [
        ("rows", lambda rows: rows + 1),
        ("rows", lambda _: 0),
        ("mean_abs_shap", lambda _: np.ones(2)),
        ("mean_abs_shap", lambda _: np.full(3, np.nan)),
        ("background", lambda rows: rows + 5),
        ("background", lambda rows: rows - 0.5),
        ("background", lambda rows: rows[:0]),
        ("records.leaves", lambda leaves: np.full_like(leaves, 21)),
        ("records.leaves", lambda leaves: leaves.astype(np.int32)),
        ("records.leaves", lambda leaves: leaves[:1]),
        ("records.ids", lambda _: (1, 2)),
        ("records.labels", lambda _: ((1,) * 899 + ("a",),)),
        ("density.leaf_rows", lambda rows: rows[1:]),
        ("density.leaf_rows", lambda rows: rows * np.nan),
        ("density.typical_scores", lambda scores: scores[:0]),
        ("density.typical_scores", lambda scores: -scores),
        ("profile.counts", lambda counts: counts[1:]),
        ("profile.counts", lambda counts: counts - 1),
        ("profile.counts_as_new", lambda _: np.zeros((1, 32), np.int64)),
        ("profile.features.edges", lambda edges: edges[1:]),
        ("profile.features.edges", lambda edges: edges * np.nan),
        ("profile.features.category_bins", lambda bins: bins[1:]),
        ("profile.features.category_bins", lambda bins: bins + 31),
        ("profile.predictions.edges", lambda edges: edges.astype(float)),
        ("profile.cut_trees", lambda _: 99),
        ("profile.joint.feature", lambda feature: feature + 3),
        ("profile.joint.category_sets", lambda sets: sets[:0]),
        ("profile.joint", lambda _: random_model(0, [32, 1], numbers=1).trees),
    ],
)
def test_a_damaged_section_is_refused(full, path, change):
    assert file.from_bytes(file.to_bytes(full)).holds_records
    with pytest.raises(InvalidModelError):
        changed(full, ["reference", *path.split(".")], change)
