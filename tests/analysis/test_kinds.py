"""Explanations and spread, for the less usual kinds of model."""

import numpy as np
import pytest
import shap
from catboost import CatBoostRegressor
from lightgbm import LGBMRegressor
from sklearn import ensemble as en
from sklearn.calibration import CalibratedClassifierCV
from sklearn.multioutput import MultiOutputClassifier
from xgboost import XGBClassifier, XGBRFRegressor

import weald
from tests.conversion.agreement import assert_agrees, data, published
from weald.analysis.shap import explainer
from weald.errors import DeadlineError, InputError

X, VALUE = data(0, "value")


@pytest.mark.parametrize(
    "model",
    [
        en.GradientBoostingRegressor(n_estimators=4, subsample=0.7, random_state=0),
        en.HistGradientBoostingRegressor(max_iter=4),
        en.IsolationForest(n_estimators=4, random_state=0),
        CatBoostRegressor(iterations=4, verbose=0, allow_writing_files=False, thread_count=1),
    ],
    ids=lambda model: type(model).__name__,
)
def test_shap_values_match_the_shap_package(model):
    theirs = shap.TreeExplainer(model.fit(X, VALUE)).shap_values(X[:20], check_additivity=False)
    np.testing.assert_allclose(weald.convert(model).shap(X[:20]).values[..., 0], theirs, atol=1e-6)


def test_two_tiny_outputs_are_not_taken_for_two_classes():
    model = en.ExtraTreesRegressor(2, max_depth=3, random_state=0).fit(X, data(0, "values")[1])
    for member in model.estimators_:
        member.tree_.value[:] *= 1e-14
    explained = weald.convert(model).shap(X)
    np.testing.assert_allclose(explained.base + explained.values.sum(axis=1), model.predict(X))


def test_raw_logits_are_not_called_probabilities():
    model = XGBClassifier(n_estimators=2, objective="binary:logitraw").fit(X, VALUE > 0)
    assert weald.convert(model).shap(X[:1]).units == "log_odds"


def test_the_deadline_is_checked_within_one_rows_background(monkeypatch):
    def passed():
        raise DeadlineError

    forest = weald.convert(en.RandomForestRegressor(2).fit(X, VALUE))
    monkeypatch.setattr(explainer, "check_deadline", passed)
    with pytest.raises(DeadlineError):
        forest.shap(X[:1], background=X)


def test_counts_must_be_whole_numbers():
    forest = weald.convert(en.RandomForestRegressor(2).fit(X, VALUE))
    with pytest.raises(InputError, match="whole"):
        forest.decision_path(X, 0.5)
    with pytest.raises(InputError, match="whole"):
        forest.shap(X).top(1.5)
    with pytest.raises(InputError, match="whole"):
        forest.permutation_importance(X, VALUE, repeats=2.5)


def test_forests_for_outputs_with_unequal_numbers_of_classes():
    model = MultiOutputClassifier(en.RandomForestClassifier(4)).fit(X, data(0, "mixed")[1])
    forest = published(model, reference=X)
    assert_agrees(model, forest, X)
    for ours, each in zip(forest.spread(X), model.estimators_, strict=True):
        theirs = np.std([tree.predict_proba(X) for tree in each.estimators_], axis=0)
        np.testing.assert_allclose(ours, theirs, atol=1e-12)


def test_spread_of_calibration_folds_is_over_all_their_trees():
    model = CalibratedClassifierCV(en.RandomForestClassifier(4), method="isotonic", cv=3)
    answers = [
        fold.calibrators[0].predict(tree.predict_proba(X)[:, 1])
        for fold in model.fit(X, VALUE > 0).calibrated_classifiers_
        for tree in fold.estimator.estimators_
    ]
    np.testing.assert_allclose(weald.convert(model).spread(X)[:, 1], np.std(answers, 0), atol=1e-9)


def test_spread_of_the_boosting_libraries_forests():
    model = LGBMRegressor(
        boosting_type="rf", n_estimators=4, subsample=0.6, subsample_freq=1, verbose=-1
    )
    model.fit(X, VALUE)
    answers = [model.booster_.predict(X, start_iteration=at, num_iteration=1) for at in range(4)]
    np.testing.assert_allclose(weald.convert(model).spread(X), np.std(answers, 0), atol=1e-9)

    model = XGBRFRegressor(n_estimators=4).fit(X, VALUE)
    leaves = model.get_booster().trees_to_dataframe().set_index(["Tree", "Node"]).Gain
    answers = [4 * leaves[at][nodes] for at, nodes in enumerate(model.apply(X).astype(int).T)]
    np.testing.assert_allclose(weald.convert(model).spread(X), np.std(answers, 0), atol=1e-5)
