import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import ensemble as en
from sklearn import tree
from sklearn.linear_model import LinearRegression
from sklearn.utils import get_tags

import weald
from tests.conversion.agreement import (
    assert_agrees,
    assert_close,
    assert_same_leaves,
    assert_same_refusals,
    data,
    edge_frame,
    edge_rows,
    patients,
    published,
)
from weald.errors import ConversionError

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
SHALLOW = tree.DecisionTreeClassifier(max_depth=3)
MODELS = [
    (tree.DecisionTreeClassifier(), "words"),
    (tree.DecisionTreeRegressor(), "values"),
    (tree.ExtraTreeClassifier(), "mixed"),
    (tree.ExtraTreeRegressor(), "value"),
    (en.RandomForestClassifier(4), "yes_no"),
    (en.RandomForestClassifier(4, class_weight="balanced", max_leaf_nodes=9), "mixed"),
    (en.RandomForestRegressor(4), "values"),
    (en.ExtraTreesClassifier(4), "three"),
    (en.ExtraTreesRegressor(4), "value"),
    (en.BaggingClassifier(n_estimators=6, max_features=3, max_samples=5), "words"),
    (en.BaggingRegressor(n_estimators=4, bootstrap_features=True), "value"),
    (en.AdaBoostClassifier(SHALLOW, n_estimators=5), "yes_no"),
    (en.AdaBoostClassifier(n_estimators=5, learning_rate=0.7), "words"),
    (en.AdaBoostRegressor(n_estimators=6), "value"),
    (en.GradientBoostingClassifier(n_estimators=4), "words"),
    (en.GradientBoostingClassifier(n_estimators=4, loss="exponential"), "binary"),
    (en.GradientBoostingClassifier(n_estimators=4, init="zero"), "yes_no"),
    (en.GradientBoostingRegressor(n_estimators=4, loss="huber"), "value"),
    (en.GradientBoostingRegressor(learning_rate=1, n_iter_no_change=2), "value"),
    (en.HistGradientBoostingClassifier(max_iter=4), "words"),
    (en.HistGradientBoostingClassifier(max_iter=4), "binary"),
    (en.HistGradientBoostingRegressor(max_iter=4, loss="poisson"), "positive"),
    (en.HistGradientBoostingRegressor(max_iter=4, loss="quantile", quantile=0.8), "value"),
]


@pytest.mark.parametrize(("model", "task"), MODELS, ids=lambda each: str(each)[:30])
@settings(max_examples=3)
@given(seed=st.integers(0, 10**6))
def test_agrees_with_the_library(model, task, seed):
    X, y = data(seed, task, gaps=get_tags(model).input_tags.allow_nan)
    model.set_params(random_state=seed).fit(X, y)
    forest = weald.convert(model)
    rows = np.vstack([X, edge_rows(forest, seed=seed)])
    assert_agrees(model, forest, rows)
    if hasattr(model, "apply"):
        assert_same_leaves(forest, rows, model.apply(rows))
    if hasattr(model, "decision_function"):
        assert_close(forest.margin(rows), model.decision_function(rows))
    if hasattr(model, "feature_importances_"):
        assert_close(list(forest.importance().values()), model.feature_importances_)


@pytest.mark.parametrize(("model", "task"), MODELS, ids=lambda each: str(each)[:30])
def test_passes_the_check_and_refuses_what_the_library_does(model, task):
    X, y = data(1, task)
    forest = published(model.set_params(random_state=0).fit(X, y), reference=X)
    assert forest.model.origin.details["checked_rows"] == 3 * 256 + len(X)
    if y.dtype.kind != "U":
        assert_same_refusals(model, forest, X[0])


@pytest.mark.parametrize("options", [{}, {"max_features": 2, "contamination": 0.1}])
def test_isolation_forest(options):
    X, _ = data(2, gaps=True, rows=201)  # so that the offset is one row's own score
    model = en.IsolationForest(n_estimators=10, random_state=0, **options).fit(X)
    forest = published(model, reference=X)
    rows = np.vstack([X, edge_rows(forest)])
    np.testing.assert_array_equal(forest.predict(rows), model.predict(rows))
    head = forest.schema.targets[0].heads[0]
    assert_close(np.exp(head.scale * forest.margin(rows)), -model.score_samples(rows))
    assert_same_refusals(model, forest, X[0])


@pytest.mark.parametrize("gap", [np.nan, None])
def test_histogram_boosting_moves_and_recodes_categories(gap):
    X, y = patients(3, "three")
    X["ward"] = X.ward.astype(object).where(X.ward.notna(), gap)
    model = en.HistGradientBoostingClassifier(max_iter=6, categorical_features=["ward", "site"])
    forest = published(model.fit(X, y), reference=X)
    assert set(forest.schema.features[3].categories) == {7, 19, 40, 300}
    rows = edge_frame(forest)
    rows["ward"] = rows.ward.astype(object).where(rows.ward.notna(), gap)
    assert_agrees(model, forest, rows)


def test_a_tied_vote_goes_to_the_first_class():
    X, y = data(4, "yes_no")
    model = en.RandomForestClassifier(6, random_state=0).fit(X, y)
    tied = (rows := data(5)[0])[model.predict_proba(rows)[:, 0] == 0.5]
    assert len(tied) > 5
    assert set(weald.convert(model).predict(tied)) == set(model.predict(tied)) == {"no"}


def test_gradient_boosting_gives_a_tie_to_the_second_class():
    X = np.zeros((4, 1))
    model = en.GradientBoostingClassifier(n_estimators=1).fit(X, [0, 1, 0, 1])
    assert weald.convert(model).predict(X).tolist() == model.predict(X).tolist() == [1] * 4


@pytest.mark.parametrize("labels", [[False, True], [2.0, 5.0], [-1, 7], ["é", "b"], [3, 3]])
def test_labels_keep_their_type(labels):
    X, y = data(6)
    model = tree.DecisionTreeClassifier().fit(X, np.array(labels)[y])
    ours = published(model).predict(X)
    assert ours.dtype == model.predict(X).dtype
    assert ours.tolist() == model.predict(X).tolist()


class Doubling(tree.DecisionTreeRegressor):
    def predict(self, X):
        return 2 * super().predict(X)


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (LinearRegression(), "cannot serve a LinearRegression"),
        (Doubling(), "cannot serve a Doubling"),
        (en.BaggingRegressor(LinearRegression()), "made of LinearRegression"),
        (en.AdaBoostRegressor(LinearRegression(), n_estimators=2), "made of LinearRegression"),
        (en.GradientBoostingRegressor(init=LinearRegression()), "init=LinearRegression"),
    ],
)
def test_refusals(model, cause):
    with pytest.raises(ConversionError, match=cause):
        weald.convert(model.fit(*data(0, "value")))


def test_an_unfitted_model_is_refused():
    with pytest.raises(ConversionError, match="not fitted"):
        weald.convert(en.RandomForestClassifier())


categorical_trees = pytest.mark.skipif(
    "categorical_features" not in tree.DecisionTreeRegressor().get_params(),
    reason="this scikit-learn has no categorical splits in plain trees",
)


@categorical_trees
@pytest.mark.parametrize("gap", [np.nan, None])
@pytest.mark.parametrize(
    ("model", "task"),
    [
        (tree.DecisionTreeRegressor(), "value"),
        (tree.ExtraTreeClassifier(), "words"),
        (en.RandomForestClassifier(4), "yes_no"),
        (en.ExtraTreesRegressor(4), "values"),
    ],
)
def test_categorical_splits_in_plain_trees(model, task, gap):
    X, y = patients(3, task)
    X["ward"] = X.ward.astype(object).where(X.ward.notna(), gap)
    model.set_params(categorical_features=["ward", "site"], random_state=0).fit(X, y)
    forest = published(model, reference=X)
    rows = edge_frame(forest)
    rows["ward"] = rows.ward.astype(object).where(rows.ward.notna(), gap)
    assert_agrees(model, forest, rows)
    assert_same_leaves(forest, rows, model.apply(rows))


@categorical_trees
def test_members_with_their_own_categories_are_refused():
    X, y = data(0, "value")
    X[:, 2] = np.abs(X[:, 2]).round()
    model = en.BaggingRegressor(tree.DecisionTreeRegressor(categorical_features=[2]), 2)
    with pytest.raises(ConversionError, match="categorical_features"):
        weald.convert(model.fit(X, y))
