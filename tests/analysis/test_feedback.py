"""The statistics of true outcomes, against scikit-learn and on simulated faults."""

from dataclasses import astuple, replace

import lightgbm
import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.ensemble import (
    AdaBoostRegressor,
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
    IsolationForest,
    RandomForestClassifier,
)

import weald
from weald.analysis.alarm import Alarm
from weald.analysis.feedback import Grader, judge, next_baseline
from weald.errors import NotApplicableError
from weald.forest import Forest


def draw(rows, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, 4))
    return X, 2 * X[:, 0] + X[:, 1] + rng.normal(size=rows)


def graded(forest, X, y, **options):
    grader = Grader(forest)
    return grader.grade(forest.encode(X), grader.truth(y, len(y)), **options)


@pytest.fixture(scope="module")
def regressor():
    return weald.convert(HistGradientBoostingRegressor(max_iter=40).fit(*draw(3000, 0)))


@pytest.mark.parametrize("cuts", [[1.0], [-1.0, 1.0]])
@pytest.mark.parametrize(
    "model",
    [HistGradientBoostingClassifier(max_iter=15), RandomForestClassifier(10, min_samples_leaf=99)],
)
def test_a_classifiers_measures_are_scikit_learns(model, cuts):
    (X, y), (new, value) = draw(2000, 0), draw(700, 1)
    forest = weald.convert(model.fit(X, np.digitize(y, cuts)))
    true, probability = np.digitize(value, cuts), model.predict_proba(new)
    sums = graded(forest, new, true)
    assert sums.mean_loss == pytest.approx(metrics.log_loss(true, probability), rel=0.02)
    assert sums.accuracy == metrics.accuracy_score(true, model.predict(new))
    predicted, observed, rows = sums.calibration.T
    assert (rows.sum(), rows.min() >= 10, np.all(np.diff(predicted) > 0)) == (700, True, True)
    if len(cuts) == 1:
        assert sums.auc == pytest.approx(metrics.roc_auc_score(true, probability[:, 1]), abs=0.002)
        assert [predicted @ rows, observed @ rows] == pytest.approx(
            [probability[:, 1].sum(), true.sum()]
        )
        assert graded(forest, new, 0 * true).auc is None
    else:
        assert observed @ rows / 700 == pytest.approx(sums.accuracy)


@pytest.mark.parametrize("has_cover", [True, False])
def test_shares_add_up_to_the_loss_less_that_of_one_answer(regressor, has_cover):
    model = regressor.model
    forest = regressor
    if not has_cover:
        forest = Forest(replace(model, trees=replace(model.trees, leaf_cover=None)))
    X, y = draw(400, 1)
    sums = graded(forest, X, y)
    assert sums.mean_loss == pytest.approx(metrics.mean_squared_error(y, forest.predict(X)))
    shares = sums.shares[:, 1] / 400
    assert shares.argsort()[:2].tolist() == [0, 1]
    if has_cover:
        plain = np.mean((y - forest.shap(X).base[0]) ** 2)
        assert shares.sum() == pytest.approx(sums.mean_loss - plain)
    parts = graded(forest, X[:1], y[:1]) + graded(forest, X[1:], y[1:])
    for part, whole in zip(astuple(parts), astuple(sums), strict=True):
        np.testing.assert_allclose(part, whole, atol=1e-8)


def test_models_without_shares_or_without_a_loss():
    X, y = draw(300, 0)
    sums = graded(weald.convert(AdaBoostRegressor(n_estimators=3).fit(X, y)), X, y)
    assert (sums.rows, sums.shares.any(), judge(sums, sums).severity) == (300, False, 0)
    with pytest.raises(NotApplicableError, match="no loss"):
        Grader(weald.convert(IsolationForest(n_estimators=3).fit(X)))


def test_a_base_margin_counts(regressor):
    X, y = draw(100, 1)
    base = regressor.model.trees.base + np.arange(100.0)
    shifted = graded(regressor, X, y + np.arange(100), base_margin=base)
    assert shifted.mean_loss == pytest.approx(graded(regressor, X, y).mean_loss)


def test_a_blank_field_hurts_and_a_narrow_one_does_not(regressor):
    baseline = graded(regressor, *draw(500, 1))
    X, y = draw(5000, 2)
    narrow = np.abs(X[:, 0]) < 0.3
    assert judge(graded(regressor, X[narrow], y[narrow]), baseline).severity < 1
    X[:, 1] = np.nan
    window = graded(regressor, X[:500], y[:500])
    verdict = judge(window, baseline)
    assert (verdict.hurting, verdict.loss_severity > 2) == ((1,), True)
    assert next_baseline(baseline, window, verdict) is baseline


def test_only_a_held_out_loss_is_a_baseline():
    X, y = draw(1000, 0)
    forest = weald.convert(RandomForestClassifier(20, random_state=0).fit(X, y > 0))
    (held, value), (new, truth) = draw(1000, 1), draw(500, 2)
    verdict = judge(graded(forest.with_reference(X, y > 0), new, truth > 0), None)
    assert (verdict.source, verdict.baseline_loss, verdict.severity) == ("first_feedback", None, 0)
    forest = forest.with_reference(held, value > 0, held_out=True)
    verdict = judge(graded(forest, new, truth > 0), None)
    assert (verdict.source, verdict.severity < 1) == ("held_out", True)
    assert verdict.baseline_loss == pytest.approx(forest.model.reference.loss.mean)
    assert judge(graded(forest, new, truth < 0), None).loss_severity > 2


def test_versions_share_bins_whatever_their_codes():
    rooms = np.random.default_rng(0).choice(list("ABC"), 300)
    first, second = (
        weald.convert(
            lightgbm.LGBMRegressor(n_estimators=2, verbose=-1).fit(
                pd.DataFrame({"room": pd.Categorical(rooms, order)}), rooms == "A"
            )
        )
        for order in (list("ABC"), list("CDAB"))
    )
    X, y, bins = {"room": ["A", "A", "C", None, "Z"]}, np.zeros(5), Grader(first).bins
    rows = [graded(each, X, y, bins=bins).residuals[0, :, 0] for each in (first, second)]
    assert rows[0].tolist() == rows[1].tolist() == [2, 0, 1, *[0] * 27, 1, 1]


def test_an_alarm_takes_one_clear_window_or_two_in_a_row():
    alarm, raised = Alarm(), []
    for severity in (1.9, 0.9, 1, 1, 1, 0.9, 2):
        alarm = alarm.after(severity)
        raised.append(alarm.raised)
    assert raised == [False, False, False, True, True, False, True]
