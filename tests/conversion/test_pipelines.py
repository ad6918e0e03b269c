import numpy as np
import pandas as pd
import pytest
from catboost import CatBoostClassifier
from hypothesis import given, settings
from hypothesis import strategies as st
from lightgbm import LGBMClassifier
from sklearn import ensemble as en
from sklearn import preprocessing as pre
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from xgboost import XGBClassifier

import weald
from tests.conversion.agreement import (
    assert_agrees,
    assert_same_leaves,
    assert_same_refusals,
    data,
    edge_frame,
    edge_rows,
    patients,
    published,
)
from weald.conversion import to_model
from weald.errors import ConversionError, RowError

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::RuntimeWarning")
NUMBERS, CATEGORIES = ["age", "heart rate"], ["ward", "site"]
FOREST = en.RandomForestClassifier(4, random_state=0)
XGB = XGBClassifier(n_estimators=5, max_depth=4, n_jobs=1)
LGBM = LGBMClassifier(n_estimators=4, min_child_samples=5, verbose=-1, n_jobs=1)
CAT = CatBoostClassifier(
    iterations=4, depth=4, verbose=0, allow_writing_files=False, thread_count=1
)
SCALERS = [
    "passthrough",
    pre.StandardScaler(),
    pre.StandardScaler(with_mean=False),
    pre.MinMaxScaler((-2, 5), clip=True),
    pre.RobustScaler(),
    pre.MaxAbsScaler(),
]
IMPUTERS = [
    "passthrough",
    SimpleImputer(),
    SimpleImputer(strategy="median", add_indicator=True),
    SimpleImputer(strategy="constant", fill_value=-1),
]
ENCODERS = [
    pre.OneHotEncoder(handle_unknown="ignore"),
    pre.OneHotEncoder(drop="first", sparse_output=False),
    pre.OneHotEncoder(min_frequency=20, handle_unknown="infrequent_if_exist"),
    pre.OrdinalEncoder(),
    pre.OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=np.nan, max_categories=3),
    make_pipeline(
        pre.OrdinalEncoder(
            handle_unknown="use_encoded_value", unknown_value=-1, encoded_missing_value=-2
        ),
        pre.StandardScaler(),
    ),
    make_pipeline(
        SimpleImputer(strategy="most_frequent", add_indicator=True),
        make_column_transformer(
            (pre.OneHotEncoder(handle_unknown="ignore"), [0, 1]), remainder="passthrough"
        ),
    ).set_params(columntransformer__sparse_threshold=0),
]


def clinical(last, numeric=None, encoder=ENCODERS[0], **options):
    numeric = numeric or make_pipeline(SimpleImputer(), pre.StandardScaler())
    columns = make_column_transformer((encoder, CATEGORIES), (numeric, NUMBERS), **options)
    return clone(make_pipeline(columns, last))


def leaves_of(pipeline, rows):
    last, columns = pipeline[-1], pipeline[:-1].transform(rows)
    if isinstance(last, LGBMClassifier):
        return last.predict(columns, pred_leaf=True)
    return getattr(last, "apply", None) and last.apply(columns)


@settings(max_examples=40)
@given(
    seed=st.integers(0, 10**6),
    last=st.sampled_from([FOREST, XGB, LGBM, CAT, en.HistGradientBoostingClassifier(max_iter=3)]),
    numeric=st.tuples(*map(st.sampled_from, [IMPUTERS, SCALERS, SCALERS])).flatmap(st.permutations),
    encoder=st.sampled_from(ENCODERS),
)
def test_random_pipelines(seed, last, numeric, encoder):
    X, y = patients(seed)
    model = clinical(last, make_pipeline(*numeric), encoder, sparse_threshold=0).fit(X, y)
    forest = published(model)
    rows = pd.concat([X, edge_frame(forest, seed=seed)])
    assert_agrees(model, forest, rows, float32=last is XGB)
    rows = rows.replace([np.inf, -np.inf], 0)  # XGBoost's apply takes none
    if (leaves := leaves_of(model, rows)) is not None:
        assert_same_leaves(forest, rows, leaves)


@pytest.mark.parametrize("last", [XGB, LGBM], ids=["xgboost", "lightgbm"])
@pytest.mark.parametrize("numeric", ["passthrough", pre.StandardScaler()])
def test_sparse_zeros_are_missing_to_xgboost_alone(last, numeric):
    X, y = patients(1)
    model = clinical(last, numeric, sparse_threshold=1).fit(X, y)
    forest = published(model, reference=X)
    rows = pd.concat([X, edge_frame(forest)]).replace([np.inf, -np.inf], 0)  # apply takes none
    assert_same_leaves(forest, rows, leaves_of(model, rows))


def test_sparse_zeros_beside_imputed_values():
    X, y = patients(1)
    X["heart rate"] = X["heart rate"].mask(X.age > 70)
    numeric = SimpleImputer(strategy="constant", fill_value=99)
    model = clinical(clone(XGB).set_params(n_estimators=30), numeric, sparse_threshold=1).fit(X, y)
    with pytest.raises(ConversionError, match=r"'heart rate'.*sparse_threshold=0"):
        weald.convert(model)


def test_sparse_zeros_after_imputing_and_scaling_cost_only_the_exact_mean():
    X, y = patients(1, rows=302)
    numeric = make_pipeline(SimpleImputer(strategy="median"), pre.StandardScaler())
    folds = CalibratedClassifierCV(clinical(XGB, numeric, sparse_threshold=1), cv=2).fit(X, y)
    assert_agrees(folds, published(folds, reference=X), X, float32=True)

    model = clinical(clone(XGB).set_params(n_estimators=15), numeric, sparse_threshold=1).fit(X, y)
    forest = published(model, reference=X)
    (mean,) = forest.schema.features[0].excluded
    beside = [X.assign(age=np.nextafter(mean, end)) for end in (0, 100)]
    rows = pd.concat([X, edge_frame(forest), *beside])
    assert_same_leaves(forest, rows, leaves_of(model, rows))
    with pytest.raises(RowError, match=r"row 1, feature 'age'.*training mean"):
        forest.predict(X[:2].assign(age=[50, mean]))


@pytest.mark.parametrize(
    "steps", [[pre.MinMaxScaler()], [SimpleImputer(), pre.StandardScaler()], [pre.StandardScaler()]]
)
def test_float32_training_is_followed_without_a_reference(steps):
    X, y = data(0)
    X = (X + 50).astype(np.float32)
    model = clone(make_pipeline(*steps, XGB)).set_params(xgbclassifier__n_estimators=30).fit(X, y)
    assert_same_leaves(published(model), X, leaves_of(model, X))
    wide = X.astype(np.float64)
    assert_same_leaves(published(model, reference=wide), wide, leaves_of(model, wide))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("offset", "digits"), [(0, 9), (50, 1), (3, 0)])
@pytest.mark.parametrize(
    "last", [clone(XGB).set_params(n_estimators=30), en.HistGradientBoostingClassifier(max_iter=10)]
)
def test_thresholds_show_the_type_of_a_standard_scaler(last, dtype, offset, digits):
    X, y = data(1, gaps=True)
    X = (10 * X + offset).round(digits).astype(dtype)
    model = make_pipeline(pre.StandardScaler(), clone(last)).fit(X, y)
    assert bool(to_model(model)[1].reading.float32s) == (dtype is np.float32)
    assert_agrees(model, published(model), X, float32=isinstance(last, XGBClassifier))


def test_round_thresholds_after_another_scaler_are_no_sign_of_float32():
    X, y = data(1)
    X = (4 * X).round().clip(-8, 8)
    model = make_pipeline(pre.MaxAbsScaler(), en.HistGradientBoostingClassifier(max_iter=20))
    forest = published(model.fit(X, y))
    assert_agrees(model, forest, X + 0.5 + 1e-12)


def test_an_encoder_is_asked_once_however_many_columns_it_has(monkeypatch):
    X, y = data(2)
    X = X.round().clip(-np.arange(X.shape[1]), 2)
    model = make_pipeline(pre.OneHotEncoder(handle_unknown="ignore"), clone(FOREST)).fit(X, y)
    calls, transform = [], pre.OneHotEncoder.transform
    monkeypatch.setattr(
        pre.OneHotEncoder, "transform", lambda *given: calls.append(1) or transform(*given)
    )
    forest = weald.convert(model)
    assert len(calls) == 1
    assert_agrees(model, forest, np.vstack([X, X + 2]))


def test_small_integers_are_scaled_in_float32_beside_float32():
    X, y = patients(0)
    X = X[["age", "site"]].astype({"age": "float32", "site": "int16"})
    model = clone(make_pipeline(pre.StandardScaler(), XGB)).fit(X, y)
    assert_same_leaves(published(model, reference=X), X, leaves_of(model, X))


def test_a_scaler_on_a_sparse_matrix():
    X, y = patients(2)
    steps = pre.OneHotEncoder(handle_unknown="ignore"), pre.StandardScaler(with_mean=False)
    model = clone(make_pipeline(*steps, XGB)).fit(X[CATEGORIES], y)
    forest = published(model)
    assert_same_leaves(forest, rows := edge_frame(forest), leaves_of(model, rows))


def test_pipelines_inside_calibration_folds_inside_a_pipeline():
    X, y = patients(3, "words")
    X.loc[0, "ward"] = "in one fold only"
    outer = make_column_transformer(
        (pre.RobustScaler(), NUMBERS), remainder="passthrough", verbose_feature_names_out=False
    ).set_output(transform="pandas")
    model = make_pipeline(outer, CalibratedClassifierCV(clinical(FOREST), cv=3)).fit(X, y)
    forest = published(model, reference=X)
    assert "in one fold only" in forest.schema.features[1].categories
    assert_agrees(model, forest, pd.concat([X, edge_frame(forest)]))


@pytest.mark.parametrize("last", [LGBM, clone(XGB).set_params(enable_categorical=True)])
def test_categories_pass_through_to_a_model_that_has_its_own(last):
    X, y = patients(4)
    X = X.astype({"ward": "category", "site": "category"})
    model = clinical(last, encoder="passthrough").set_output(transform="pandas").fit(X, y)
    assert_agrees(model, published(model, reference=X), X, float32=True)


def test_raw_columns_are_what_callers_and_importances_see():
    X, y = patients(5)
    X["note"] = "free text"
    model = clinical(FOREST)
    model[0].set_params(transformer_weights={"pipeline": 0.3})
    forest = published(model.fit(X, y), reference=X)
    assert_agrees(model, forest, X[["site", "heart rate", "ward", "age"]])
    sources = [name.split("__")[1].split("_")[0] for name in model[0].get_feature_names_out()]
    theirs = pd.Series(model[-1].feature_importances_).groupby(sources).sum()
    assert forest.importance() == pytest.approx({**theirs, "note": 0})


def test_a_sentinel_for_missing_values():
    X, y = data(6, gaps=True)
    X = np.nan_to_num(X, nan=-999)
    steps = SimpleImputer(missing_values=-999, add_indicator=True), pre.StandardScaler()
    model = clone(make_pipeline(*steps, FOREST)).fit(X, y)
    forest = published(model, reference=X)
    assert_agrees(model, forest, np.nan_to_num(edge_rows(forest), nan=-999))


def test_none_and_text_markers_for_missing_categories():
    X, y = patients(7)
    for gap, encoder in [
        (None, ENCODERS[0]),
        (
            "?",
            make_pipeline(SimpleImputer(missing_values="?", strategy="most_frequent"), ENCODERS[0]),
        ),
    ]:
        rows = X.assign(ward=X.ward.astype(object).where(X.ward.notna(), gap))
        model = clinical(FOREST, encoder=encoder).fit(rows, y)
        assert_agrees(model, published(model, reference=rows), rows)


@pytest.mark.parametrize("scaler", SCALERS[1:])
def test_float32_rows_are_scaled_in_float32(scaler):
    X, y = data(8, gaps=True)
    X = X.astype(np.float32)
    model = clone(make_pipeline(SimpleImputer(), scaler, XGB)).fit(X, y)
    forest = published(model, reference=X)
    rows = np.vstack([X, edge_rows(forest).astype(np.float32)])
    assert_same_leaves(forest, rows, leaves_of(model, rows))


@pytest.mark.parametrize(
    "step", [SimpleImputer(), pre.StandardScaler(), pre.MinMaxScaler(clip=True)]
)
@pytest.mark.parametrize("last", [LGBM, en.GradientBoostingClassifier(n_estimators=3)])
def test_refuses_the_values_that_the_pipeline_does(step, last):
    X, y = data(9)
    model = clone(make_pipeline(step, make_pipeline(last))).fit(X, y)
    assert_same_refusals(model, weald.convert(model), X[0])


def test_an_empty_column():
    X, y = data(10)
    X[:, 1] = np.nan
    for step in (SimpleImputer(), SimpleImputer(keep_empty_features=True), pre.StandardScaler()):
        model = clone(make_pipeline(step, FOREST)).fit(X, y)
        assert_agrees(model, published(model), data(11)[0])


def test_an_unseen_category_is_refused_if_the_encoder_refuses_it():
    X, y = patients(12)
    model = clinical(FOREST, encoder=pre.OneHotEncoder()).fit(X, y)
    with pytest.raises(ValueError, match="unknown categories"):
        model.predict(X.assign(site=8))
    with pytest.raises(RowError, match="row 0, feature 'site'"):
        weald.convert(model).predict(X.assign(site=8))


@pytest.mark.parametrize(
    ("step", "cause"),
    [
        (PCA(), "step 'pca' is a PCA"),
        (pre.FunctionTransformer(np.abs), "is a FunctionTransformer"),
        (make_column_transformer((pre.Normalizer(), [0, 1])), "'normalizer' is a Normalizer"),
        (make_pipeline(pre.StandardScaler(), pre.OrdinalEncoder()), "scaled and then"),
        (make_column_transformer((ENCODERS[0], [0]), ("passthrough", [0])), "in another way too"),
    ],
)
def test_refusals(step, cause):
    with pytest.raises(ConversionError, match=cause):
        weald.convert(clone(make_pipeline(step, FOREST)).fit(*data(0)))
