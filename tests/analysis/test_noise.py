"""Expectations over measurement errors, against Monte Carlo through the training libraries."""

import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from scipy.stats import norm
from sklearn import ensemble
from sklearn.calibration import CalibratedClassifierCV

import weald
from tests.forests import awkward_rows, random_model
from weald.engine.threads import work_limit
from weald.errors import InputError, LimitError

RNG = np.random.default_rng(0)
X = RNG.normal(size=(600, 4))
SIGNAL = X[:, 0] + X[:, 1] * X[:, 2] + 0.3 * RNG.normal(size=600)
CLASSES = np.digitize(SIGNAL, [-0.5, 0.5])
SIGMA = RNG.random((3, 4)) * [0.6, 0.6, 0.1, 0]
FOREST = ensemble.RandomForestClassifier(5, random_state=0)


def monte_carlo(predict, rows, sigma, draws=20_000):
    noise = np.random.default_rng(1).normal(size=(draws, rows.shape[1]))
    each = np.array([predict(row + error * noise) for row, error in zip(rows, sigma, strict=True)])
    return each.mean(axis=1), each.std(axis=1) / draws**0.5


@pytest.mark.parametrize(
    ("model", "y", "tolerance"),
    [
        (FOREST, CLASSES, 1e-5),
        (ensemble.GradientBoostingRegressor(n_estimators=20), SIGNAL, 1e-5),
        (xgboost.XGBClassifier(n_estimators=20, max_depth=3), SIGNAL > 0, 0.005),
        (lightgbm.LGBMClassifier(n_estimators=8, n_jobs=1, verbose=-1), CLASSES, 0.005),
        (xgboost.XGBRegressor(n_estimators=10, objective="count:poisson"), CLASSES, 0.01),
        (ensemble.AdaBoostRegressor(n_estimators=8, random_state=0), SIGNAL, 0.01),
        (CalibratedClassifierCV(FOREST, cv=2), SIGNAL > 0, 0.005),
    ],
)
def test_expectations_match_monte_carlo_and_no_error_changes_nothing(model, y, tolerance):
    forest = weald.convert(model.fit(X, y))
    name = "predict_proba" if hasattr(model, "predict_proba") else "predict"
    ours = getattr(forest, name)
    mean, error = monte_carlo(getattr(model, name), X[:3], SIGMA)
    found = ours(X[:3], sigma=SIGMA)
    assert (abs(found - mean) <= 4 * error + tolerance).all()
    assert abs(found - ours(X[:3])).max() > 0.02
    np.testing.assert_array_equal(ours(X[1:2], sigma=SIGMA[1]), found[1:2])
    if name == "predict_proba":
        chosen = model.classes_[found.argmax(axis=1)]
        np.testing.assert_array_equal(forest.predict(X[:3], sigma=SIGMA), chosen)

    some = np.where(np.arange(40)[:, None] == 0, SIGMA[0], 0.0)
    for method in (ours, forest.predict, forest.margin):
        np.testing.assert_array_equal(method(X[:40], sigma=0), method(X[:40]))
        np.testing.assert_array_equal(method(X[:40], sigma=some)[1:], method(X[1:40]))


def leaf_by_leaf(model, row, sigma):
    trees, sums = model.trees, np.zeros(model.trees.outputs)

    def descend(node, low, high, output):
        if node < 0:
            weight = np.prod(np.maximum(norm.cdf(high) - norm.cdf(low), 0))
            sums[output : output + trees.width] += weight * trees.leaf_value[~node]
            return
        f = trees.feature[node]
        z = np.where(np.arange(len(row)) == f, (trees.threshold[node] - row[f]) / sigma[f], np.nan)
        descend(trees.children[node, 0], low, np.fmin(high, z), output)
        descend(trees.children[node, 1], np.fmax(low, z), high, output)

    for root, output in zip(trees.topology.root, trees.tree_output, strict=True):
        descend(root, np.full(len(row), -np.inf), np.full(len(row), np.inf), output)
    return sums / trees.divisor + trees.base


@pytest.mark.parametrize(("sizes", "error"), [([0, 1, 30, 60], 1e-8), ([1100], 1e-4)])
def test_repeated_splits_are_exact(sizes, error):
    model = random_model(0, sizes, numbers=3, width=2, groups=2)
    rows, sigma = X[:2, :3], SIGMA[:2, :3]
    expected = [leaf_by_leaf(model, *each) for each in zip(rows, sigma, strict=True)]
    np.testing.assert_allclose(weald.Forest(model).margin(rows, sigma=sigma), expected, atol=error)


def test_the_shares_of_two_classes_are_within_the_stated_error():
    forest = weald.convert(FOREST.fit(X, SIGNAL > 0))
    expected = [leaf_by_leaf(forest.model, row, np.full(4, 0.5)) for row in X[:2]]
    np.testing.assert_allclose(forest.predict_proba(X[:2], sigma=0.5), expected, atol=1e-6, rtol=0)


def test_gaps_categories_and_infinities_have_no_noise():
    model = random_model(1, [40] * 5, categories=(5,))
    forest, rows = weald.Forest(model), awkward_rows(model, 12)
    sigma = np.tile(np.where(model.is_category, 0, 0.4), (12, 1))
    mean, error = monte_carlo(forest.margin, rows, sigma)
    assert (abs(forest.margin(rows, sigma=0.4) - mean) <= 4 * error + 1e-3).all()
    blank = np.where(np.isnan(rows), np.nan, sigma)
    np.testing.assert_array_equal(forest.margin(rows, sigma=blank), forest.margin(rows, sigma=0.4))


@pytest.fixture(scope="module")
def named():
    frame = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "ward": pd.Categorical(CLASSES)})
    model = lightgbm.LGBMRegressor(n_estimators=5, n_jobs=1, verbose=-1).fit(frame, SIGNAL)
    return weald.convert(model), frame[:3]


def test_every_form_of_sigma_gives_one_answer(named):
    forest, rows = named
    expected = forest.predict(rows, sigma=[0.5, 0, 0])
    for sigma in (
        {"a": 0.5},
        {"a": [0.5] * 3, "b": 0},
        [{"a": 0.5}] * 3,
        pd.Series({"b": 0, "a": 0.5}),
        pd.DataFrame({"b": [0] * 3, "a": 0.5}),
        np.tile([0.5, 0, 0], (3, 1)),
    ):
        np.testing.assert_array_equal(forest.predict(rows, sigma=sigma), expected)
    shifted = forest.predict(rows, sigma={"a": 0.5}, base_margin=np.full(3, 2.0))
    np.testing.assert_allclose(shifted, expected + 2 - forest.model.trees.base)
    assert forest.predict(rows[:0], sigma=1).shape == (0,)


@pytest.mark.parametrize(
    ("sigma", "message"),
    [
        (-1, "sigma must be a finite number"),
        ({"b": np.nan}, "feature 'b': sigma must be"),
        ({"a": [0, np.inf, 0]}, "row 1, feature 'a'"),
        ({"ward": 1}, "feature 'ward': a category cannot"),
        ({"wards": 1}, "did you mean 'ward'"),
        ([1, 2], "has shape"),
        ({"a": [1, 2]}, "sigma of 'a' has shape"),
        ("wide", "must be numbers"),
    ],
)
def test_a_bad_sigma_is_refused_by_name(named, sigma, message):
    forest, rows = named
    with pytest.raises(InputError, match=message):
        forest.predict(rows, sigma=sigma)


def test_an_array_beside_reordered_columns_and_too_much_work_are_refused(named):
    forest, rows = named
    with pytest.raises(InputError, match="ambiguous"):
        forest.predict(rows[["b", "a", "ward"]], sigma=[0.5, 0, 0])
    boosted = weald.convert(xgboost.XGBClassifier(n_estimators=3).fit(X, SIGNAL > 0))
    with work_limit(0.001), pytest.raises(LimitError):
        boosted.predict_proba(X, sigma=1)
