import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.inspection import permutation_importance
from sklearn.tree import DecisionTreeClassifier

import weald
from weald.errors import InputError, NotApplicableError

rng = np.random.default_rng(0)
X = np.column_stack([rng.normal(size=(1200, 4)), np.zeros(1200)])
y = 3 * X[:, 0] + X[:, 1] + rng.normal(size=len(X))


@pytest.fixture(scope="module")
def regressor():
    return RandomForestRegressor(12, max_depth=6, random_state=0).fit(X, y)


def values(importance):
    return np.array(list(importance.values()))


def test_structural_kinds_follow_their_definitions(regressor):
    forest, trees = weald.convert(regressor), [each.tree_ for each in regressor.estimators_]
    feature = np.concatenate([tree.feature for tree in trees])
    depth = np.concatenate([tree.compute_node_depths() - 1 for tree in trees])
    cover = np.concatenate([tree.weighted_n_node_samples for tree in trees])
    np.testing.assert_allclose(values(forest.importance()), regressor.feature_importances_)
    for index in range(4):
        name, own = f"x{index}", feature == index
        assert forest.importance("split_count")[name] == own.sum()
        assert forest.importance("mean_depth")[name] == pytest.approx(depth[own].mean())
        assert forest.importance("cover")[name] == pytest.approx(
            cover[own].sum() / cover[feature >= 0].sum()
        )
    assert np.isnan(forest.importance("mean_depth")["x4"])
    with pytest.raises(InputError, match="use gain"):
        forest.importance("weight")


def test_mean_abs_shap_is_stored_at_publish(regressor, tmp_path):
    forest = weald.convert(regressor)
    expected = np.abs(forest.shap(X).values).mean(axis=(0, 2))
    np.testing.assert_allclose(values(forest.importance("mean_abs_shap", X)), expected)
    with pytest.raises(NotApplicableError, match="reference=X"):
        forest.importance("mean_abs_shap")
    weald.publish(tmp_path, "m", regressor, reference=X)
    np.testing.assert_allclose(
        values(weald.load(tmp_path, "m").importance("mean_abs_shap")), expected
    )


@pytest.mark.parametrize(
    ("metric", "scoring"), [("loss", "neg_mean_squared_error"), ("error_rate", "accuracy")]
)
def test_permutation_importance_agrees_with_scikit_learn(regressor, metric, scoring):
    labels = y if metric == "loss" else np.where(y > 0, "high", "low")
    model = regressor if metric == "loss" else DecisionTreeClassifier(max_depth=5).fit(X, labels)
    ours = weald.convert(model).permutation_importance(X, labels, metric=metric, repeats=30)
    theirs = permutation_importance(model, X, labels, scoring=scoring, n_repeats=30, random_state=0)
    assert (np.abs(values(ours.mean) - theirs.importances_mean) <= theirs.importances_std).all()
    np.testing.assert_allclose(values(ours.deviation), theirs.importances_std, rtol=0.6)
    assert ours.mean["x4"] == 0


def test_spread_is_the_deviation_of_the_trees(regressor):
    each = [tree.predict(X) for tree in regressor.estimators_]
    np.testing.assert_allclose(weald.convert(regressor).spread(X), np.std(each, axis=0), atol=1e-12)
    classifier = RandomForestClassifier(7, max_depth=4).fit(X, np.digitize(y, [-1, 1]))
    each = [tree.predict_proba(X) for tree in classifier.estimators_]
    np.testing.assert_allclose(
        weald.convert(classifier).spread(X), np.std(each, axis=0), atol=1e-12
    )
    expected = np.std(each, axis=0)[range(len(X)), classifier.predict(X)]
    np.testing.assert_allclose(
        weald.convert(classifier).spread(X, chosen=True), expected, atol=1e-12
    )
    with pytest.raises(NotApplicableError, match="bagged"):
        weald.convert(xgboost.XGBRegressor(n_estimators=2).fit(X, y)).spread(X)


def test_decision_path_follows_scikit_learns(regressor):
    tree = regressor.estimators_[3]
    visited = tree.decision_path(X[:50]).toarray()
    for row, nodes, path in zip(
        X, visited, weald.convert(regressor).decision_path(X[:50], 3), strict=False
    ):
        *splits, leaf = np.flatnonzero(nodes)
        assert (path.leaf, path.values) == (leaf, (tree.tree_.value[leaf, 0, 0],))
        features, thresholds = tree.tree_.feature[splits], tree.tree_.threshold[splits]
        assert [step.feature for step in path.steps] == [f"x{index}" for index in features]
        assert [step.answer == "yes" for step in path.steps] == list(row[features] > thresholds)


@pytest.mark.parametrize(
    ("model", "column", "sent", "words"),
    [
        (DecisionTreeClassifier(), [60, 71], 70, "Is age above 65.5? yes"),
        (DecisionTreeClassifier(), [60, np.nan], None, "Is age missing? yes"),
        (DecisionTreeClassifier(), [60, 71], None, "Is age above 65.5? missing, taken as yes"),
        (xgboost.XGBClassifier(n_estimators=1), [60, 70], 70, "Is age at least 70? yes"),
        (
            lightgbm.LGBMClassifier(n_estimators=1, verbose=-1),
            pd.Categorical(["old", "young"]),
            "baby",
            "Is age 'old'? no",
        ),
    ],
)
def test_decision_path_reads_as_questions(model, column, sent, words):
    frame = pd.DataFrame({"age": column}).iloc[[0, 1] * 100]
    (path,) = weald.convert(model.fit(frame, [0, 1] * 100)).decision_path([{"age": sent}])
    assert str(path).splitlines()[0] == words
