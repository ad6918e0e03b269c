from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import IsolationForest, RandomForestClassifier
from sklearn.metrics import roc_auc_score

import weald
from tests.forests import awkward_rows, random_model
from tests.outside import shared_file
from weald.analysis.similarity import LeafIndex, unsupervised
from weald.errors import InputError, NotApplicableError
from weald.model import file


def sample(seed, rows):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, 5))
    return X, (X[:, 0] + X[:, 1] + rng.normal(size=rows) > 0).astype(int)


def by_definition(a, b, counted=True):
    return ((a[:, None] == b[None]) & counted).mean(axis=2)


def real_against_synthetic(X, seed, trees=100):
    rng = np.random.default_rng(seed)
    both = np.vstack([X, np.column_stack([rng.choice(column, len(X)) for column in X.T])])
    labels = np.repeat(["real", "synthetic"], len(X))
    return RandomForestClassifier(trees, min_samples_leaf=5, random_state=seed).fit(both, labels)


@pytest.fixture(scope="module")
def model():
    return RandomForestClassifier(20, random_state=0).fit(*sample(0, 1500))


@pytest.mark.parametrize(("a", "b"), [(0, 5), (5, 0), (3, 7), (400, 1000)])
def test_similarity_is_the_share_of_shared_leaves(model, a, b):
    A, B = sample(1, 400)[0], sample(2, 1000)[0]
    expected = by_definition(model.apply(A)[:a], model.apply(B)[:b])
    np.testing.assert_array_equal(weald.convert(model).similarity(A[:a], B[:b]), expected)


@pytest.mark.parametrize(
    ("sizes", "rows", "k"),
    [
        ([0], 1, 1),
        ([0, 0], 300, 300),
        ([1] * 50, 257, 10),
        ([0, 3, 40, 300] * 8, 1000, 25),
        ([400] * 3, 40, 40),
    ],
)
def test_neighbors_of_any_forest_are_the_most_similar_and_then_the_earliest(sizes, rows, k):
    shape = random_model(1, sizes, categories=(3, 20))
    known, queries = awkward_rows(shape, rows), awkward_rows(shape, 150, seed=1)
    built = weald.Forest(shape).with_reference(known, keep_rows=True)
    forest = weald.Forest(file.from_bytes(file.to_bytes(built.model)))
    expected = by_definition(forest.leaves(queries), forest.leaves(known))
    found = forest.neighbors(queries, k)
    np.testing.assert_array_equal(found.ids, np.argsort(-expected, axis=1, kind="stable")[:, :k])
    np.testing.assert_array_equal(found.similarity, np.take_along_axis(expected, found.ids, 1))
    np.testing.assert_allclose(forest.outlier_score(queries), 1 - expected.mean(1), atol=1e-12)


@pytest.mark.parametrize("k", [1, 7, 60])
def test_an_index_of_tiny_leaves_finds_the_same(k):
    rng = np.random.default_rng(0)
    first = np.arange(4, dtype=np.int32) * 2000
    known = rng.integers(2000, size=(4, 5000)).astype(np.uint16)
    known[1] = known[0]
    queries = known.T[rng.integers(5000, size=100)]
    index = LeafIndex(known, first, np.ones(8000, bool))
    found, _ = index.nearest(np.ascontiguousarray(queries + first), k)
    expected = np.argsort(-by_definition(queries, known.T), axis=1, kind="stable")[:, :k]
    np.testing.assert_array_equal(found, expected)


def test_the_index_grows_linearly(model):
    forest = weald.convert(model)
    first, counted = np.zeros(20, np.int32), forest.model.counted_leaves
    sizes = [
        LeafIndex(forest.leaf_indices(sample(1, rows)[0]).T.copy(), first, counted).nbytes
        for rows in (10_000, 40_000)
    ]
    assert sizes[1] <= 4 * sizes[0] <= 8 * 20 * 40_000


def test_neighbors_carry_their_ids_and_labels(model, tmp_path):
    X, y = sample(0, 1500)
    ids = pd.Series([f"00{row}" for row in range(1500)])
    weald.publish(tmp_path, "m", model, reference=X, labels=y, ids=ids, keep_rows=True)
    found = weald.load(tmp_path, "m").neighbors(X[:30], k=3)
    np.testing.assert_array_equal(found.similarity[:, 0], 1)
    np.testing.assert_array_equal(found.ids, ids.to_numpy()[found.rows])
    np.testing.assert_array_equal(found.labels, y[found.rows])


def test_refusals_name_the_cure(model):
    X, _ = sample(1, 60)
    forest = weald.convert(model)
    with pytest.raises(NotApplicableError, match="reference=X"):
        forest.outlier_score(X)
    with pytest.raises(NotApplicableError, match="keep_rows=True"):
        forest.with_reference(X).neighbors(X)
    kept = forest.with_reference(X, keep_rows=True)
    for k in (0, -1, 61, 2.5, None):
        with pytest.raises(InputError, match="from 1 to 60"):
            kept.neighbors(X, k)
    with pytest.raises(InputError, match="outlier_score"):
        kept.outlier_percentile([np.nan])


@pytest.mark.parametrize("keep_rows", [False, True])
@pytest.mark.parametrize("reference_seed", [0, 5], ids=["training", "held out"])
def test_percentiles_of_new_rows_are_even(model, keep_rows, reference_seed):
    known = sample(reference_seed, 1500)[0]
    forest = weald.convert(model).with_reference(known, keep_rows=keep_rows)
    percentiles = forest.outlier_percentile(forest.outlier_score(sample(9, 3000)[0]))
    np.testing.assert_allclose(np.percentile(percentiles, [25, 50, 75]), [25, 50, 75], atol=5)


def test_a_reference_row_does_not_count_as_its_own_company(model):
    known = sample(5, 200)[0]
    forest = weald.convert(model).with_reference(known, keep_rows=True)
    shared = by_definition(model.apply(known), model.apply(known))
    left_out = np.sort(1 - (shared.sum(axis=1) - 1) / 199)
    typical = forest.model.reference.density.typical_scores
    np.testing.assert_allclose(typical, left_out.reshape(20, 10).mean(axis=1))


def test_an_isolation_forest_answers_with_its_own_score():
    X, _ = sample(0, 1000)
    isolation = IsolationForest(n_estimators=20, random_state=0).fit(X)
    forest = weald.convert(isolation)
    np.testing.assert_allclose(forest.outlier_score(X), -isolation.score_samples(X))
    known = forest.with_reference(X)
    assert known.outlier_percentile(known.outlier_score([[9.0] * 5, [0.0] * 5])).tolist() == [
        100,
        pytest.approx(0, abs=5),
    ]
    assert not known.drift(sample(1, 1000)[0]).alarm


def test_in_an_unsupervised_forest_only_real_leaves_count(tmp_path):
    X, _ = sample(0, 600)
    X[:, 1] += 2 * X[:, 0]
    trained = real_against_synthetic(X, 0, trees=15)
    weald.publish(tmp_path, "m", trained, reference=X, keep_rows=True, real_class="real")
    forest, queries = weald.load(tmp_path, "m"), sample(1, 300)[0]
    votes = np.column_stack([tree.predict_proba(queries)[:, 0] for tree in trained.estimators_])
    expected = by_definition(trained.apply(queries), trained.apply(X), votes[:, None] > 0.5)
    np.testing.assert_array_equal(forest.similarity(queries, X), expected)
    np.testing.assert_array_equal(forest.similarity(X, queries[:2]), expected[:2].T)
    np.testing.assert_array_equal(forest.neighbors(queries).similarity, -np.sort(-expected)[:, :10])
    np.testing.assert_allclose(forest.outlier_score(queries), 1 - expected.mean(axis=1))
    with pytest.raises(InputError, match="real_class"):
        unsupervised(forest.model, "other")
    with pytest.raises(weald.WealdError, match="bagged classifier"):
        replace(random_model(0, [3]), real_class=0)


def test_aggregates_alone_find_planted_stars():
    stars = pd.read_csv(shared_file("data/SDSS_ptsrc_train.tab.gz"), sep=r"\s+").to_numpy()[:, :4]
    rng = np.random.default_rng(0)
    X = np.vstack([stars, np.column_stack([rng.choice(column, 90) for column in stars.T])])
    model = unsupervised(weald.convert(real_against_synthetic(X, 0, trees=30)).model, "real")
    scores = weald.Forest(model).with_reference(X).outlier_score(X)
    assert roc_auc_score(np.arange(len(X)) >= len(stars), scores) > 0.92
