import json

import numpy as np
import pytest
import xgboost as xgb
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
from weald.errors import ConversionError, RowError

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
VECTOR = {"multi_strategy": "multi_output_tree"}
CASES = [
    *[(f"reg:{loss}error", "positive", {}) for loss in ("squared", "squaredlog", "absolute")],
    ("reg:pseudohubererror", "value", {"base_score": 0.1}),
    ("reg:quantileerror", "value", {"quantile_alpha": [0.1, 0.9]}),
    ("reg:logistic", "share", {}),
    *[(name, "positive", {}) for name in ("count:poisson", "reg:gamma", "reg:tweedie")],
    *[(f"survival:{name}", "positive", {}) for name in ("cox", "aft")],
    *[(f"binary:{name}", "binary", {}) for name in ("logistic", "logitraw", "hinge")],
    *[(f"rank:{name}", "binary", {}) for name in ("pairwise", "ndcg", "map")],
    *[(f"multi:{name}", "three", {"num_class": 3}) for name in ("softprob", "softmax")],
    ("multi:softprob", "three", {"num_class": 3, "num_parallel_tree": 2, "subsample": 0.7}),
    ("multi:softprob", "three", {"num_class": 3, **VECTOR}),
    ("reg:squarederror", "values", {}),
    ("reg:squarederror", "values", VECTOR),
    ("binary:logistic", "flags", {}),
    ("binary:logistic", "binary", {"booster": "dart", "rate_drop": 0.5, "one_drop": 1}),
    ("reg:squarederror", "value", {"tree_method": "exact", "gamma": 4}),  # leaves deleted nodes
]


def train(X, y, **parameters):
    matrix = xgb.DMatrix(
        X, y, label_lower_bound=y.ravel()[: len(X)], label_upper_bound=y.ravel()[: len(X)]
    )
    return xgb.train({"nthread": 1, "max_depth": 4, **parameters}, matrix, 4)


def assert_booster_agrees(booster, forest, rows):
    assert_close(forest.margin(rows), booster.inplace_predict(rows, predict_type="margin"), True)
    finite = np.clip(rows, -1e30, 1e30)  # a DMatrix takes no infinity
    matrix = xgb.DMatrix(finite, feature_names=booster.feature_names)
    assert_same_leaves(forest, finite, booster.predict(matrix, pred_leaf=True))
    theirs = booster.inplace_predict(rows)
    objective = forest.model.origin.details["objective"]
    if forest.schema.task == "regression" or objective == "multi:softmax":
        assert_close(forest.predict(rows), theirs, True)
    elif objective == "multi:softprob":
        assert_close(forest.predict_proba(rows), theirs, True)
    else:
        assert_close(np.array(forest.predict_proba(rows))[..., 1].T, theirs, True)


@pytest.mark.parametrize(("objective", "task", "more"), CASES)
@settings(max_examples=2)
@given(seed=st.integers(0, 10**6))
def test_every_objective(objective, task, more, seed):
    X, y = data(seed, task, gaps=True)
    booster = train(X, y, objective=objective, seed=seed, **more)
    forest = published(booster, reference=X)
    assert_booster_agrees(booster, forest, np.vstack([X, edge_rows(forest, seed=seed)]))


@pytest.mark.parametrize(
    ("model", "task"),
    [
        (xgb.XGBClassifier(), "three"),
        (xgb.XGBClassifier(objective="multi:softmax"), "three"),
        (xgb.XGBClassifier(objective="binary:hinge"), "binary"),
        (xgb.XGBClassifier(objective="reg:logistic"), "binary"),
        (xgb.XGBRegressor(objective="binary:logistic"), "share"),
        (xgb.XGBRFClassifier(), "three"),
        (xgb.XGBRFRegressor(), "value"),
    ],
    ids=lambda each: str(each)[:15],
)
@pytest.mark.parametrize("suffix", ["json", "ubj"])
def test_wrappers_and_their_files(model, task, suffix, tmp_path):
    model.set_params(n_estimators=4, n_jobs=1).fit(*data(1, task, gaps=True))
    model.save_model(path := tmp_path / f"model.{suffix}")
    for forest in (published(model), weald.convert(path)):
        assert_agrees(model, forest, edge_rows(forest), float32=True)


def test_multilabel_wrapper():
    model = xgb.XGBClassifier(n_estimators=3, n_jobs=1).fit(*data(1, "flags"))
    rows = edge_rows(forest := published(model))
    np.testing.assert_array_equal(forest.predict(rows), model.predict(rows))


def test_early_stopping_follows_the_object_or_whichever_saved_the_file(tmp_path):
    X, y = data(2, "three")
    model = xgb.XGBClassifier(
        early_stopping_rounds=3, learning_rate=1, num_parallel_tree=2, n_jobs=1
    )
    booster = model.fit(X, y, eval_set=[data(3, "three")], verbose=False).get_booster()
    assert model.best_iteration + 1 < booster.num_boosted_rounds()
    model.save_model(tmp_path / "wrapper.json")
    booster.save_model(tmp_path / "booster.json")
    for source in (model, tmp_path / "wrapper.json"):
        assert_agrees(model, published(source), X, float32=True)
    for source in (booster, tmp_path / "booster.json"):
        assert_booster_agrees(booster, published(source), X)


@pytest.mark.parametrize("missing", [-999, 0, 0.1, np.inf])
def test_a_custom_missing_value(missing):
    X, y = data(4, gaps=True)
    model = xgb.XGBClassifier(n_estimators=5, missing=missing, n_jobs=1)
    forest = published(model.fit(np.nan_to_num(X, nan=missing), y))
    assert_agrees(model, forest, edge_rows(forest), float32=True)


def test_a_base_margin_replaces_the_base_score():
    X, y = data(5, "positive")
    model = xgb.XGBRegressor(n_estimators=3, objective="count:poisson", n_jobs=1).fit(X, y)
    ours = weald.convert(model).predict(X, base_margin=X[:, 0])
    assert_close(ours, model.predict(X, base_margin=X[:, 0]), True)


@pytest.mark.parametrize(
    "more", [{"max_cat_to_onehot": 1}, {"max_cat_to_onehot": 9}, {"missing": 0}]
)
def test_named_categories(more):
    X, y = patients(6, "three")
    X = X.astype({"ward": "category", "site": "category"})
    model = xgb.XGBClassifier(n_estimators=5, enable_categorical=True, n_jobs=1, **more).fit(X, y)
    forest = published(model, reference=X)
    rows = edge_frame(forest)
    assert_close(forest.predict_proba(rows), model.predict_proba(rows.astype(X.dtypes)), True)
    unseen = X.assign(ward="zoo").astype({"ward": "category"})
    with pytest.raises(xgb.core.XGBoostError, match="not in the training set"):
        model.predict(unseen)
    with pytest.raises(RowError, match="feature 'ward'"):
        forest.predict(unseen)


def test_categories_as_codes():
    X, y = data(7, "value", gaps=True)
    X[:, 0] = np.floor(np.abs(X[:, 0]) * 4)
    model = xgb.XGBRegressor(n_estimators=5, feature_types=list("cqqq"), enable_categorical=True)
    forest = published(model.fit(X, y), reference=X)
    rows = edge_rows(forest)
    rows[:4, 0] = np.inf, -np.inf, 2 - 1e-12, 2**24
    assert_agrees(model, forest, rows, float32=True)


def test_non_ascii_categories_are_right_or_refused():
    X, y = patients(8)
    X["ward"] = X.ward.replace({"er": "urgência", "icu": "集中"}).astype("category")
    model = xgb.XGBClassifier(n_estimators=3, enable_categorical=True, n_jobs=1).fit(X, y)
    if xgb.__version__.startswith(("3.1.", "3.2.")):
        with pytest.raises(ConversionError, match="'ward' has non-ASCII"):
            weald.convert(model)
    else:
        assert_agrees(model, published(model, reference=X), X, float32=True)


def test_bare_nan_tokens_in_a_file(tmp_path):
    X, y = data(9, "value")
    document = json.loads((booster := train(X, y)).save_raw("json"))
    document["learner"]["gradient_booster"]["model"]["trees"][0]["base_weights"][0] = np.nan
    (path := tmp_path / "model.json").write_text(json.dumps(document))
    assert_booster_agrees(booster, weald.convert(path), X)


def test_gain_is_xgboosts_total_gain():
    theirs = (booster := train(*data(10, "value"))).get_score(importance_type="total_gain")
    shares = np.array(list(theirs.values())) / sum(theirs.values())
    assert_close(list(weald.convert(booster).importance().values()), shares, True)


def test_a_custom_objective_needs_a_link():
    X, y = data(11, "positive")
    model = xgb.XGBRegressor(n_estimators=3, objective=lambda y, m: (np.exp(m) - y, np.exp(m)))
    with pytest.raises(ConversionError, match=r"custom.*link="):
        weald.convert(model.fit(X, y))
    for source in (model, model.get_booster()):
        assert_close(published(source, link="exp").predict(X), np.exp(model.predict(X)), True)
    with pytest.raises(ConversionError, match="has the link 'exp'"):
        weald.convert(train(X, y, objective="reg:gamma"), link="sigmoid")


def test_gblinear_is_refused():
    with pytest.raises(ConversionError, match="gblinear"):
        weald.convert(xgb.XGBRegressor(n_estimators=2, booster="gblinear").fit(*data(0)))


def test_several_quantiles_take_one_label():
    X, y = data(2, "value")
    model = xgb.XGBRegressor(
        objective="reg:quantileerror", quantile_alpha=[0.5, 0.9], n_estimators=3, n_jobs=1
    ).fit(X, y)
    loss = published(model, reference=X, labels=y).model.reference.loss
    assert loss.mean == pytest.approx(np.mean((model.predict(X)[:, 0] - y) ** 2), rel=1e-5)
