import numpy as np
import pandas as pd
import pytest
from google.protobuf.json_format import MessageToDict, ParseDict
from sklearn.compose import make_column_transformer
from sklearn.ensemble import IsolationForest, RandomForestClassifier, RandomForestRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import weald
import weald_client
from tests.serving import serving
from weald_client.calls import Exchange
from weald_client.calls.explanation import explain
from weald_client.v1.explanation_pb2 import ExplainRequest

rng = np.random.default_rng(0)
X = pd.DataFrame(
    {
        "age": rng.integers(20, 90, 400).astype(float),
        "ward": rng.choice(["east", "west", "icu"], 400),
        "pulse": np.where(rng.random(400) < 0.1, np.nan, rng.normal(80, 12, 400)),
    }
)
risk = X["age"] / 30 + (X["ward"] == "icu") + rng.normal(size=400)
y = pd.Series(np.where(risk > 2.2, "high", "low"))
IDS = [f"case-{number}" for number in range(400)]


def pipeline(model):
    encode = make_column_transformer((OneHotEncoder(), ["ward"]), remainder="passthrough")
    return make_pipeline(encode, model)


@pytest.fixture(scope="module")
def registry(tmp_path_factory):
    registry = tmp_path_factory.mktemp("registry")
    model = pipeline(RandomForestClassifier(12, min_samples_leaf=5, random_state=0)).fit(X, y)
    weald.publish(registry, "kept", model, reference=X, labels=y, ids=IDS, keep_rows=True)
    weald.publish(registry, "bare", pipeline(RandomForestRegressor(5, random_state=0)).fit(X, risk))
    weald.publish(registry, "odd", IsolationForest(n_estimators=5, random_state=0).fit(X[["age"]]))
    return registry


@pytest.fixture(scope="module")
def client(registry):
    with serving(registry, max_message_mib=1) as running:
        yield running.client


@pytest.fixture(scope="module")
def forest(registry):
    return weald.load(registry, "kept")


def test_importance_defaults_to_the_best_kind_and_says_which(client, forest):
    kept, bare = client.importance("kept"), client.importance("bare")
    assert (kept.kind, bare.kind) == ("mean_abs_shap", "gain")
    assert kept.values == forest.importance("mean_abs_shap")
    assert client.importance("kept", X=X[:9]).values == forest.importance("mean_abs_shap", X[:9])
    assert client.importance("kept", "mean_depth").values == forest.importance("mean_depth")


def test_permutation_importance(client, forest):
    reply = client.importance("kept", "permutation", X, y, metric="error_rate", repeats=3, seed=4)
    expected = forest.permutation_importance(X, y, metric="error_rate", repeats=3, seed=4)
    assert (reply.values, reply.deviations, reply.metric) == (
        expected.mean,
        expected.deviation,
        "error_rate",
    )
    with pytest.raises(weald_client.InputError, match="rows and their labels"):
        client.importance("kept", "permutation", X)


def test_every_kind_of_explanation_is_the_librarys(client, forest):
    rows, labels = X[:7], y[:7]
    for options, expected in (
        ({}, forest.shap(rows)),
        ({"background": X[50:90]}, forest.shap(rows, background=X[50:90])),
        ({"background": "stored"}, forest.shap(rows, background="stored")),
        ({"interactions": True}, forest.shap_interactions(rows)),
        ({"labels": labels}, forest.loss_shap(rows, labels)),
    ):
        reply = client.explain("kept", rows, **options)
        np.testing.assert_array_equal(reply.values, expected.values)
        np.testing.assert_array_equal(reply.base, expected.base)
        assert (reply.units, list(reply.features), reply.version) == (expected.units, list(X), 1)


def test_top_names_its_features_and_still_adds_up(client, forest):
    reply = client.explain("kept", X[:5], top=1)
    largest = np.abs(forest.shap(X[:5]).values).argmax(axis=1)
    np.testing.assert_array_equal(reply.features[:, 0], np.array(X.columns)[largest])
    total = reply.base + reply.values.sum(axis=1) + reply.rest
    np.testing.assert_allclose(total, client.predict_proba("kept", X[:5]).values, atol=1e-12)


def test_a_typed_request_gets_a_readable_reply(client):
    typed = {
        "model": "kept",
        "rows": {"records": [{"age": 88, "ward": "icu", "pulse": None}]},
        "labels": {"values": ["high"]},
        "top": 1,
    }
    reply = client.send(
        Exchange("Explain", ParseDict(typed, ExplainRequest()), MessageToDict, None)
    )
    assert reply["units"] == "log_loss"
    assert reply["features"]["values"] == [[["age"]]]


def test_leaves_paths_and_spread(client, forest, registry):
    rows = X[:6]
    np.testing.assert_array_equal(client.leaves("kept", rows).values, forest.leaves(rows))
    for sent, path in zip(
        client.decision_path("kept", rows, 2).values, forest.decision_path(rows, 2), strict=True
    ):
        assert [f"{step.question} {step.answer}" for step in sent.steps] == list(
            map(str, path.steps)
        )
        assert (sent.leaf, tuple(sent.values)) == (path.leaf, path.values)
    np.testing.assert_array_equal(
        client.predict_proba("kept", rows, spread=True).spread, forest.spread(rows)
    )
    np.testing.assert_array_equal(
        client.predict("kept", rows, spread=True).spread, forest.spread(rows, chosen=True)
    )
    np.testing.assert_array_equal(
        client.predict("bare", rows, spread=True).spread, weald.load(registry, "bare").spread(rows)
    )
    assert client.predict("bare", rows).spread is None


def test_neighbors_and_outliers(client, forest):
    reply, expected = client.neighbors("kept", X[:4], 3), forest.neighbors(X[:4], 3)
    for field in ("ids", "similarity", "labels"):
        np.testing.assert_array_equal(getattr(reply, field), getattr(expected, field))
    scores = client.outlier_score("kept", X[:4])
    np.testing.assert_array_equal(scores.values, forest.outlier_score(X[:4]))
    np.testing.assert_array_equal(scores.percentiles, forest.outlier_percentile(scores.values))
    assert client.outlier_score("odd", X[["age"]]).percentiles is None


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda client: client.neighbors("bare", X), "NotApplicableError", "keep_rows=True"),
        (lambda client: client.explain("bare", X, labels=risk), "NotApplicableError", "background"),
        (lambda client: client.explain("kept", X, labels=y[:3]), "InputError", "each of the 400"),
        (lambda client: client.explain("kept", X[:1], labels=["x"]), "InputError", "classes"),
        (
            lambda client: client.explain("kept", X, interactions=True, top=2),
            "InputError",
            "take no",
        ),
        (lambda client: client.explain("kept", X, top=0), "InputError", "from 1 up"),
        (lambda client: client.decision_path("kept", X[:1], 12), "InputError", "from 0 to 11"),
        (
            lambda client: client.send(explain("kept", pd.concat([X] * 20), interactions=True)),
            "LimitError",
            "at most 7,281 rows",
        ),
    ],
)
def test_refusals_name_the_cause(client, call, error, words):
    with pytest.raises(getattr(weald_client, error), match=words):
        call(client)


def test_costly_work_is_refused_at_once(registry):
    with serving(registry, max_cpu_seconds=0.001) as running:
        assert len(running.client.predict("bare", X).values) == len(X)
        with pytest.raises(weald_client.LimitError, match=r"send at most \d+ rows"):
            running.client.send(explain("bare", X, interactions=True))  # `send` does not split


def test_work_stops_when_its_deadline_passes(registry):
    many = pd.concat([X] * 500)
    with serving(registry, analysis_threads=1, max_cpu_seconds=1e6) as running:
        running.client.explain("bare", X[:1], background=X)
        with pytest.raises(weald_client.DeadlineError):
            running.client.explain("bare", many, background=pd.concat([X] * 10), timeout=0.5)
        # The one thread would be busy for many minutes had it not stopped.
        assert running.client.explain("bare", X[:1], background=X, timeout=30).version == 1
        assert running.metric("weald_errors_total", rpc="Explain", code="DEADLINE_EXCEEDED") == 1
