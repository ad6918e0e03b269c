import numpy as np
import pytest
from catboost import CatBoostClassifier
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn import ensemble as en
from sklearn import model_selection as selection
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.frozen import FrozenEstimator
from sklearn.multioutput import MultiOutputClassifier, MultiOutputRegressor
from xgboost import XGBClassifier

import weald
from tests.conversion.agreement import assert_agrees, assert_close, data, edge_rows, published
from weald.errors import ConversionError

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
FOREST = en.RandomForestClassifier(5, max_depth=4, random_state=0)
BOOSTING = en.HistGradientBoostingClassifier(max_iter=4)
CLASSIFIERS = [
    FOREST,
    BOOSTING,
    en.AdaBoostClassifier(n_estimators=4, random_state=0),
    XGBClassifier(n_estimators=4, max_depth=3, n_jobs=1),
    LGBMClassifier(n_estimators=4, verbose=-1, n_jobs=1),
    CatBoostClassifier(iterations=3, depth=3, verbose=0, allow_writing_files=False, thread_count=1),
]


@pytest.mark.parametrize("inner", CLASSIFIERS, ids=lambda each: type(each).__name__)
@pytest.mark.parametrize("method", ["sigmoid", "isotonic", "temperature"])
@pytest.mark.parametrize(
    ("task", "ensemble"), [("binary", True), ("three", True), ("three", False)]
)
def test_calibration(inner, method, task, ensemble):
    X, y = data(1, task)
    model = CalibratedClassifierCV(inner, method=method, cv=2, ensemble=ensemble).fit(X, y)
    forest = published(model, reference=X)
    rows = edge_rows(forest)
    theirs, float32 = model.predict_proba(rows), isinstance(inner, XGBClassifier)
    # An isotonic curve's steep parts magnify XGBoost's float32 rounding.
    steep = float32 and method == "isotonic"
    tolerance = 1e-3 if steep else 1e-5 if float32 else 1e-9
    np.testing.assert_allclose(forest.predict_proba(rows), theirs, rtol=0, atol=tolerance)
    clear = np.diff(np.sort(theirs)[:, -2:])[:, 0] > 2 * tolerance
    np.testing.assert_array_equal(forest.predict(rows)[clear], model.predict(rows)[clear])


def test_calibration_of_a_frozen_model():
    frozen = FrozenEstimator(clone(FOREST).fit(*data(1, "words")))
    model = CalibratedClassifierCV(frozen).fit(*data(2, "words"))
    forest = published(model)
    assert_agrees(model, forest, edge_rows(forest))


@pytest.mark.parametrize(
    "model",
    [
        selection.FixedThresholdClassifier(FOREST, threshold=0.2),
        selection.FixedThresholdClassifier(FOREST, threshold=0.8, pos_label="no"),
        selection.FixedThresholdClassifier(en.RandomForestClassifier(2, random_state=0)),
        selection.FixedThresholdClassifier(
            BOOSTING, threshold=0.9, pos_label="no", response_method="decision_function"
        ),
        selection.FixedThresholdClassifier(CalibratedClassifierCV(FOREST, cv=2), threshold=0.3),
        selection.TunedThresholdClassifierCV(FOREST, cv=2, thresholds=10),
        selection.TunedThresholdClassifierCV(
            BOOSTING, cv=2, thresholds=10, response_method="decision_function"
        ),
        selection.GridSearchCV(FOREST, {"max_depth": [1, 5]}, cv=2),
        CalibratedClassifierCV(selection.GridSearchCV(BOOSTING, {"max_depth": [1]}, cv=2), cv=2),
    ],
    ids=lambda each: type(each).__name__,
)
def test_thresholds_and_searches(model):
    X, y = data(3, "yes_no")
    forest = published(model.fit(X, y), reference=X)
    assert_agrees(model, forest, edge_rows(forest))
    assert set(forest.predict(X)) == {"no", "yes"}


def test_a_model_for_each_output():
    model = MultiOutputRegressor(LGBMRegressor(n_estimators=3, verbose=-1)).fit(*data(4, "values"))
    rows = edge_rows(forest := published(model))
    assert_close(forest.predict(rows), model.predict(rows))
    model = MultiOutputClassifier(BOOSTING).fit(*data(4, "mixed"))
    assert_agrees(model, forest := published(model), edge_rows(forest))


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (selection.GridSearchCV(FOREST, {"max_depth": [1]}, cv=2, refit=False), "refit=True"),
        (CalibratedClassifierCV(CalibratedClassifierCV(BOOSTING, cv=2), cv=2), "calibrated twice"),
        (en.VotingClassifier([("a", FOREST)]), "cannot serve a VotingClassifier"),
    ],
)
def test_refusals(model, cause):
    with pytest.raises(ConversionError, match=cause):
        weald.convert(model.fit(*data(0)))
