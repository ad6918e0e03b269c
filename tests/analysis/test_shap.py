import re
from dataclasses import replace
from itertools import combinations
from math import factorial

import lightgbm
import numpy as np
import pytest
import shap
import xgboost
from hypothesis import given
from hypothesis import strategies as st
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import AdaBoostRegressor, RandomForestClassifier, RandomForestRegressor

import weald
from tests.forests import awkward_rows, goes_right, random_model
from weald import Forest
from weald.engine.threads import time_limit, work_limit
from weald.errors import DeadlineError, InputError, LimitError, NotApplicableError

SMALL_FORESTS = st.builds(
    random_model,
    seed=st.integers(0, 2**32),
    sizes=st.lists(st.sampled_from([0, 1, 2, 6, 25]), min_size=1, max_size=3),
    numbers=st.integers(1, 4),
    categories=st.lists(st.sampled_from([2, 9]), max_size=1),
    width=st.sampled_from([1, 2]),
    groups=st.sampled_from([1, 2]),
    chain=st.sampled_from([0, 0.9]),
)


def subsets(items):
    return [frozenset(each) for size in range(len(items) + 1) for each in combinations(items, size)]


def by_cover(model, row):
    """The margins for each set of known features, with the others following the cover."""
    trees = model.trees

    def visit(node, known):
        if node < 0:
            return trees.leaf_value[~node], trees.leaf_cover[~node]
        values, covers = zip(*(visit(child, known) for child in trees.children[node]), strict=True)
        if trees.feature[node] in known:
            return values[goes_right(model, node, row[trees.feature[node]])], sum(covers)
        return np.average(values, axis=0, weights=covers), sum(covers)

    def margins(known):
        sums = np.zeros(trees.outputs)
        for root, output in zip(trees.topology.root, trees.tree_output, strict=True):
            sums[output : output + trees.width] += visit(root, known)[0]
        return sums / trees.divisor + trees.base

    return {known: margins(known) for known in subsets(range(len(row)))}


def by_background(forest, row, background):
    features = range(len(row))
    return {
        known: forest.margin(
            np.where([index in known for index in features], row, background)
        ).mean(0)
        for known in subsets(features)
    }


def shapley(game, n):
    return np.array(
        [
            sum(
                factorial(len(S))
                * factorial(n - len(S) - 1)
                / factorial(n)
                * (game[S | {i}] - game[S])
                for S in game
                if i not in S
            )
            for i in range(n)
        ]
    )


def shapley_pairs(game, n):
    values = shapley(game, n)
    pairs = np.zeros((n, *values.shape))
    for i, j in combinations(range(n), 2):
        pairs[i, j] = pairs[j, i] = sum(
            factorial(len(S))
            * factorial(n - len(S) - 2)
            / factorial(n - 1)
            / 2
            * (game[S | {i, j}] - game[S | {i}] - game[S | {j}] + game[S])
            for S in game
            if not S & {i, j}
        )
    pairs[range(n), range(n)] = values - pairs.sum(axis=1)
    return pairs


@given(SMALL_FORESTS)
def test_values_and_interactions_match_brute_force(model):
    forest, X = Forest(model), awkward_rows(model, 35)
    batch, pairs = forest.shap(X), forest.shap_interactions(X[:2])
    for index, row in enumerate(forest.encode(X[:2]).values):
        game = by_cover(model, row)
        np.testing.assert_allclose(batch.base, game[frozenset()], atol=1e-12)
        np.testing.assert_allclose(batch.values[index], shapley(game, len(row)), atol=1e-12)
        np.testing.assert_allclose(pairs.values[index], shapley_pairs(game, len(row)), atol=1e-12)
    alone = np.concatenate([forest.shap(row[None]).values for row in X])
    np.testing.assert_allclose(alone, batch.values, atol=1e-12)


@given(SMALL_FORESTS, st.sampled_from([1, 63, 64, 65, 130]))
def test_interventional_values_match_brute_force(model, size):
    forest, X, background = Forest(model), awkward_rows(model, 3), awkward_rows(model, size, 1)
    explained = forest.shap(X, background=background)
    for row, values in zip(X, explained.values, strict=True):
        game = by_background(forest, row, background)
        np.testing.assert_allclose(values, shapley(game, len(row)), atol=1e-11)
        np.testing.assert_allclose(explained.base, game[frozenset()], atol=1e-12)


def test_brute_force_with_more_features_on_a_path_than_one_vector_of_points():
    model = random_model(5, [40], numbers=10, chain=0.95)
    forest, X = Forest(model), awkward_rows(model, 16)
    game = by_cover(model, X[0])
    np.testing.assert_allclose(forest.shap(X).values[0], shapley(game, 10), atol=1e-12)
    np.testing.assert_allclose(
        forest.shap_interactions(X[:1]).values[0], shapley_pairs(game, 10), atol=1e-12
    )


@pytest.mark.parametrize("depth", [40, 150, 1000])
def test_values_add_up_on_very_deep_trees(depth):
    model = random_model(depth, [depth] * 3, numbers=120, chain=1)
    assert model.trees.topology.max_depth == depth
    forest, X = Forest(model), awkward_rows(model, 33)
    for explained in forest.shap(X), forest.shap(X, background=X[:9]), forest.shap_interactions(X):
        totals = explained.values.reshape(len(X), -1).sum(axis=1, keepdims=True) + explained.base
        np.testing.assert_allclose(totals, forest.margin(X), atol=1e-10)


def test_leaves_that_no_training_row_reached():
    model = random_model(3, [30, 30])
    cover = model.trees.leaf_cover * (np.arange(model.trees.leaves) % 5 > 2)
    forest = Forest(replace(model, trees=replace(model.trees, leaf_cover=cover)))
    X = awkward_rows(model, 33)
    explained = forest.shap(X)
    np.testing.assert_allclose(
        explained.values.sum(1) + explained.base, forest.margin(X), atol=1e-12
    )
    np.testing.assert_allclose(
        forest.shap_interactions(X).values.sum(2), explained.values, atol=1e-12
    )


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1500, 8)).astype(np.float32)
    signal = X[:, 0] * X[:, 1] + np.sin(2 * X[:, 2]) + X[:, 3] + rng.normal(size=len(X))
    X[rng.random(X.shape) < 0.05] = np.nan
    return X, signal


MODELS = {
    "forest regression": (RandomForestRegressor(10, random_state=0), None, "prediction"),
    "forest of 2 classes": (RandomForestClassifier(10, random_state=0), [0], "probability"),
    "forest of 3 classes": (RandomForestClassifier(10, random_state=0), [-1, 1], "probability"),
    "xgboost": (xgboost.XGBClassifier(n_estimators=40, n_jobs=1), [0], "log_odds"),
    "lightgbm": (lightgbm.LGBMClassifier(n_estimators=15, verbose=-1, n_jobs=1), [-1, 1], "logit"),
}


@pytest.fixture(scope="module", params=MODELS)
def fitted(request, table):
    (X, signal), (model, edges, units) = table, MODELS[request.param]
    y = signal if edges is None else np.digitize(signal, edges)
    return model.fit(X, y), X, y, units


def test_matches_the_shap_package(fitted):
    model, X, _, units = fitted
    forest, oracle = weald.convert(model), shap.TreeExplainer(model)
    explained = forest.shap(X[:40])
    assert explained.units == units
    np.testing.assert_allclose(explained.values.squeeze(), oracle.shap_values(X[:40]), atol=1e-5)
    pairs = forest.shap_interactions(X[:3]).values.squeeze()
    np.testing.assert_allclose(pairs, oracle.shap_interaction_values(X[:3]), atol=1e-5)


def test_interventional_and_loss_values_match_the_shap_package(table):
    X, signal = np.nan_to_num(table[0]), table[1]
    rows, background = X[:10], X[100:150]
    for model, y in (
        (lightgbm.LGBMRegressor(n_estimators=30, verbose=-1, n_jobs=1), signal),
        (lightgbm.LGBMClassifier(n_estimators=30, verbose=-1, n_jobs=1), (signal > 0).astype(int)),
    ):
        forest = weald.convert(model.fit(X, y))
        expected = shap.TreeExplainer(model, background).shap_values(rows)
        np.testing.assert_allclose(
            forest.shap(rows, background=background).values[..., 0], expected, atol=1e-5
        )
        expected = shap.TreeExplainer(model, background, model_output="log_loss").shap_values(
            rows, y[:10]
        )
        values = forest.loss_shap(rows, y[:10], background=background).values[..., 0]
        np.testing.assert_allclose(values, expected, atol=1e-4)


def assert_loss_adds_up(model, X, y):
    explained = weald.convert(model).loss_shap(X[:30], y[::-1][:30], background=X[:70])
    if hasattr(model, "classes_"):
        loss = -np.log(model.predict_proba(X[:30])[range(30), y[::-1][:30]].clip(1e-15))
    else:
        loss = (model.predict(X[:30]) - y[::-1][:30]) ** 2
    np.testing.assert_allclose(explained.values.sum(1) + explained.base, loss[:, None], atol=1e-5)
    assert np.abs(explained.values).max() < 100


def test_loss_values_add_up_to_the_loss(fitted):
    assert_loss_adds_up(*fitted[:3])


def test_loss_values_of_calibrated_folds_add_up(table):
    X, y = table[0], (table[1] > 0).astype(int)
    model = CalibratedClassifierCV(RandomForestClassifier(5, max_depth=5, random_state=0), cv=3)
    assert_loss_adds_up(model.fit(X, y), X, y)


def test_top_keeps_the_largest_values_and_sums_the_rest():
    model = random_model(1, [30] * 4, numbers=9, groups=2)
    explained = Forest(model).shap(awkward_rows(model, 6))
    top = explained.top(3)
    np.testing.assert_array_equal(
        np.abs(top.values), -np.sort(-np.abs(explained.values), axis=1)[:, :3]
    )
    assert top.values[4, 1, 1] == explained.values[4, top.features[4, 1, 1], 1]
    np.testing.assert_allclose(top.values.sum(1) + top.rest, explained.values.sum(1))


def test_stored_background_needs_kept_rows():
    model = random_model(1, [9, 9])
    forest, X = Forest(model), awkward_rows(model, 60)
    with pytest.raises(NotApplicableError, match="keep_rows=True"):
        forest.with_reference(X).shap(X, background="stored")
    stored = forest.with_reference(X, keep_rows=True).shap(X, background="stored")
    np.testing.assert_array_equal(stored.values, forest.shap(X, background=X).values)


def test_refusals_say_why(table):
    X, signal = np.nan_to_num(table[0]), table[1]
    with pytest.raises(NotApplicableError, match="median"):
        weald.convert(AdaBoostRegressor(n_estimators=3).fit(X, signal)).shap(X)
    model = random_model(1, [9], numbers=8)
    forest = Forest(replace(model, trees=replace(model.trees, leaf_cover=None)))
    with pytest.raises(NotApplicableError, match="give background rows"):
        forest.shap(X)
    with pytest.raises(InputError, match="no rows"):
        forest.shap(X, background=X[:0])


def test_a_call_past_its_limits_is_told_how_many_rows_fit():
    model = random_model(1, [9], numbers=10)
    forest, X = Forest(model), awkward_rows(model, 100)
    with work_limit(2e-5):
        with pytest.raises(LimitError, match="send at most") as refusal:
            forest.shap_interactions(X)
        fit = int(re.search(r"at most (\d+)", str(refusal.value))[1])
        assert len(forest.shap_interactions(X[:fit]).values) == fit > 0
        with pytest.raises(LimitError):
            forest.shap_interactions(X[: fit + 1])
    with time_limit(0), pytest.raises(DeadlineError):
        forest.shap(X)
