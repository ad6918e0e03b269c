import catboost as cb
import numpy as np
import pytest

import weald
from tests.conversion.agreement import (
    assert_agrees,
    assert_close,
    assert_same_leaves,
    data,
    edge_rows,
    patients,
    published,
)
from weald.analysis.feedback import Grader
from weald.errors import ConversionError

QUIET = {"iterations": 4, "depth": 3, "verbose": 0, "allow_writing_files": False, "thread_count": 1}
CLASSIFIER, REGRESSOR = cb.CatBoostClassifier, cb.CatBoostRegressor
CASES = [
    (REGRESSOR, "RMSE", "value", {}),
    (REGRESSOR, "RMSE", "value", {"nan_mode": "Max"}),
    (REGRESSOR, "MAE", "value", {"grow_policy": "Depthwise", "nan_mode": "Max"}),
    (REGRESSOR, "Poisson", "positive", {}),
    (REGRESSOR, "Tweedie:variance_power=1.5", "positive", {}),
    (REGRESSOR, "MultiRMSE", "values", {}),
    (REGRESSOR, "MultiQuantile:alpha=0.2,0.8", "value", {}),
    (REGRESSOR, "RMSEWithUncertainty", "value", {}),
    (CLASSIFIER, "Logloss", "yes_no", {}),
    (CLASSIFIER, "CrossEntropy", "share", {}),
    (CLASSIFIER, "Focal:focal_alpha=0.3;focal_gamma=2", "binary", {}),
    (CLASSIFIER, "MultiClass", "words", {}),
    (CLASSIFIER, "MultiClass", "three", {"grow_policy": "Lossguide"}),
    (CLASSIFIER, "MultiClassOneVsAll", "three", {}),
]


@pytest.mark.parametrize(("seed", "case"), list(enumerate(CASES)))
def test_objects_and_files(seed, case, tmp_path):
    kind, loss, task, more = case
    X, y = data(seed, task, gaps=True)
    model = kind(loss_function=loss, random_seed=seed, **QUIET, **more).fit(X, y)
    model.set_scale_and_bias(
        0.7, [bias + 0.2 for bias in np.atleast_1d(model.get_scale_and_bias()[1])]
    )
    model.save_model(str(tmp_path / "cbm"))
    model.save_model(str(tmp_path / "json"), format="json")
    for source in (model, tmp_path / "cbm", tmp_path / "json"):
        rows = edge_rows(forest := published(source, reference=X))
        assert_agrees(model, forest, rows)
        assert_close(forest.margin(rows), model.predict(rows, prediction_type="RawFormulaVal"))
    if "grow_policy" not in more:
        assert_same_leaves(forest, rows, model.calc_leaf_indexes(rows))


@pytest.mark.parametrize("labels", [[False, True], [2.5, 5.0], [-1, 7]])
def test_labels_and_a_probability_threshold(labels):
    X, y = data(1)
    model = CLASSIFIER(**QUIET).fit(X, np.array(labels)[y])
    model.set_probability_threshold(0.3)
    ours = published(model).predict(X)
    assert (ours.dtype, ours.tolist()) == (model.predict(X).dtype, model.predict(X).tolist())


@pytest.mark.parametrize("loss", ["RMSEWithUncertainty", "MultiQuantile:alpha=0.5,0.9"])
def test_several_outputs_about_one_quantity_take_one_label(loss):
    X, y = data(2, "value")
    model = REGRESSOR(loss_function=loss, **QUIET).fit(X, y)
    forest = published(model, reference=X, labels=y, keep_rows=True)
    errors = (model.predict(X)[:, 0] - y) ** 2
    assert forest.model.reference.loss.mean == pytest.approx(errors.mean())
    shares = forest.loss_shap(X[:5], y[:5])
    np.testing.assert_allclose((shares.base + shares.values.sum(axis=1))[:, 0], errors[:5])
    grader = Grader(forest)
    sums = grader.grade(forest.encode(X), grader.truth(y, len(y)))
    assert sums.mean_loss == pytest.approx(errors.mean())


def test_multilabel():
    X, y = data(2, "flags")
    model = CLASSIFIER(loss_function="MultiLogloss", **QUIET).fit(X, y)
    np.testing.assert_array_equal(published(model).predict(X), model.predict(X))


def test_a_ranker():
    X, y = data(3, "three")
    model = cb.CatBoostRanker(**QUIET).fit(X, y, group_id=np.arange(len(X)) // 20)
    assert_close(published(model).predict(X), model.predict(X))


def test_names_and_importance():
    X, y = patients(4)
    model = CLASSIFIER(**QUIET).fit(X.drop(columns="ward"), y)
    theirs = dict(zip(model.feature_names_, model.feature_importances_ / 100, strict=True))
    assert published(model).importance() == pytest.approx(theirs)


def test_categorical_features_are_refused():
    X, y = patients(5)
    with pytest.raises(ConversionError, match=r"categorical.*OrdinalEncoder"):
        weald.convert(CLASSIFIER(cat_features=["site"], **QUIET).fit(X.drop(columns="ward"), y))
