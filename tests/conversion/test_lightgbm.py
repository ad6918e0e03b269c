import lightgbm as lgb
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import weald
from tests.conversion.agreement import (
    assert_agrees,
    assert_close,
    assert_same_leaves,
    data,
    edge_frame,
    edge_rows,
    patients,
    published,
)
from weald.errors import ConversionError

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
QUIET = {"verbose": -1, "n_jobs": 1, "min_child_samples": 5, "min_data_per_group": 5}
FOREST = {"boosting": "rf", "bagging_freq": 1, "bagging_fraction": 0.7}
CASES = [
    *[(name, "value", {}) for name in ("l2", "l1", "huber", "fair", "quantile", "mape")],
    *[(name, "value", {"reg_sqrt": True}) for name in ("l2", "huber", "quantile")],
    *[(name, "positive", {}) for name in ("poisson", "gamma", "tweedie")],
    *[(name, "share", {}) for name in ("cross_entropy", "cross_entropy_lambda")],
    *[(name, "three", {}) for name in ("lambdarank", "rank_xendcg")],
    ("binary", "binary", {"sigmoid": 0.7}),
    ("multiclass", "three", {"num_class": 3}),
    ("multiclassova", "three", {"num_class": 3, "sigmoid": 2}),
    ("binary", "binary", FOREST),
    ("multiclass", "three", {"num_class": 3, **FOREST}),
    ("l2", "value", {"boosting": "dart", "drop_rate": 0.6, "skip_drop": 0}),
    ("l2", "value", {"zero_as_missing": True}),
    ("l2", "value", {"use_missing": False}),
    ("l2", "value", {"min_gain_to_split": 1e9}),  # a tree of one leaf
]


def assert_booster_agrees(booster, forest, rows, theirs=None):
    theirs = rows if theirs is None else theirs
    assert_same_leaves(forest, rows, booster.predict(theirs, pred_leaf=True))
    assert_close(forest.margin(rows), booster.predict(theirs, raw_score=True))
    answers = booster.predict(theirs)
    ours = (
        forest.predict(rows) if forest.schema.task == "regression" else forest.predict_proba(rows)
    )
    assert_close(ours[:, 1] if ours.ndim > answers.ndim else ours, answers)


@pytest.mark.parametrize(("objective", "task", "more"), CASES)
@settings(max_examples=2)
@given(seed=st.integers(0, 10**6))
def test_every_objective(objective, task, more, seed):
    X, y = data(seed, task, gaps=True)
    parameters = {"objective": objective, "seed": seed, **QUIET, **more}
    booster = lgb.train(parameters, lgb.Dataset(X, y, group=[len(X)]), 4)
    forest = published(booster, reference=X)
    assert_booster_agrees(booster, forest, np.vstack([X, edge_rows(forest, seed=seed)]))


@pytest.mark.parametrize("task", ["words", "yes_no"])
def test_the_wrapper_has_the_labels_and_stops_early(task):
    X, y = data(1, task)
    model = lgb.LGBMClassifier(learning_rate=1, **QUIET)
    model.fit(X, y, eval_set=[data(2, task)], callbacks=[lgb.early_stopping(3, verbose=False)])
    forest = published(model)
    assert (forest.schema.names, forest.schema.naming) == (("x0", "x1", "x2", "x3"), "generated")
    assert_agrees(model, forest, edge_rows(forest))


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_file_with_an_infinite_threshold(tmp_path, newline):
    booster = lgb.train(QUIET, lgb.Dataset(*data(3, "value", gaps=True)), 20)
    (path := tmp_path / "model.txt").write_text(booster.model_to_string(), newline=newline)
    forest = weald.convert(path)
    assert (forest.model.trees.threshold >= 1e300).any()
    assert_booster_agrees(booster, forest, edge_rows(forest))
    gain = booster.feature_importance("gain")
    assert list(forest.importance().values()) == pytest.approx(gain / gain.sum(), rel=1e-4)


@pytest.mark.parametrize("more", [{}, {"zero_as_missing": True}])
def test_categories_as_codes(more):
    X, y = data(4, "value", gaps=True)
    X[:, 0] = np.floor(np.abs(X[:, 0]) * 30)
    booster = lgb.train(QUIET | more, lgb.Dataset(X, y, categorical_feature=[0]), 9)
    rows = edge_rows(forest := published(booster, reference=X))
    rows[:3, 0] = np.inf, -np.inf, 2**32 + 1
    assert_booster_agrees(booster, forest, rows)


@pytest.mark.parametrize("ordered", [False, True])
def test_pandas_categories_are_recoded_and_names_underscored(tmp_path, ordered):
    X, y = patients(5)
    X["ward"] = pd.Categorical(X.ward, ["rare", "icu", "unused", "er", "day"], ordered=ordered)
    X["site"] = X.site.astype("category")
    model = lgb.LGBMClassifier(n_estimators=6, **QUIET).fit(X, y)
    model.booster_.save_model(tmp_path / "model.txt")
    for forest in (published(model, reference=X), weald.convert(tmp_path / "model.txt")):
        assert forest.schema.features[3].categories == (7, 19, 40, 300)
        rows = edge_frame(forest).set_axis(X.columns, axis=1)
        theirs = rows.astype({"ward": "category", "site": "category"})
        assert_booster_agrees(model.booster_, forest, rows, theirs)


def test_category_lists_that_fit_two_columns_are_refused():
    X, y = patients(6)
    X = X.assign(site=X.site % 2, ward=pd.Categorical(X.ward, ordered=True))
    with pytest.raises(ConversionError, match="which columns its pandas categories"):
        weald.convert(lgb.LGBMClassifier(n_estimators=2, **QUIET).fit(X, y))


def test_a_custom_objective_needs_a_link():
    def log_loss(y, margin):
        p = 1 / (1 + np.exp(-margin))
        return p - y, p * (1 - p)

    X, y = data(7, "yes_no")
    model = lgb.LGBMClassifier(n_estimators=3, objective=log_loss, **QUIET).fit(X, y)
    with pytest.raises(ConversionError, match=r"custom.*link="):
        weald.convert(model)
    ours = published(model, link="sigmoid").predict_proba(X)[:, 1]
    assert_close(ours, 1 / (1 + np.exp(-model.predict(X, raw_score=True))))


def test_linear_trees_are_refused():
    with pytest.raises(ConversionError, match="linear_tree=False"):
        weald.convert(lgb.train({"linear_tree": True, **QUIET}, lgb.Dataset(*data(0, "value")), 3))
