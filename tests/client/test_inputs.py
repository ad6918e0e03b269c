"""Through a real server, every form of input gets the training library's answer."""

import datetime

import lightgbm
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.ensemble import RandomForestClassifier

import weald
from tests.serving import serving
from weald_client import Client, InputError
from weald_client.calls.monitoring import feedback

rng = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "age": np.where(rng.random(300) < 0.1, np.nan, rng.integers(20, 90, 300)),
        "ward": pd.Categorical(rng.choice(["icu", "Süd", "7", None], 300)),
        "site": pd.Categorical(rng.choice([30, 10, 20], 300)),
    }
)
SICK = (FRAME.age > 60) ^ (FRAME.ward == "icu") ^ (FRAME.site == 20)
BOOSTED = lightgbm.LGBMClassifier(n_estimators=8, min_data_per_group=5, verbose=-1)
X = rng.normal(size=(60, 3)).astype(np.float32)
SIGN = X[:, 0] > 0
LABELS = {
    "flags": SIGN,
    "integers": SIGN * 7,
    "floats": SIGN * 2.0,
    "texts": np.where(SIGN, "yes", "no"),
    "several": np.column_stack([SIGN * 1, (X[:, 1] > 0) * 1 + SIGN]),
}
BAGGED = {name: RandomForestClassifier(3, random_state=0).fit(X, y) for name, y in LABELS.items()}


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    registry = tmp_path_factory.mktemp("registry")
    for name, model in {"risk": BOOSTED.fit(FRAME, SICK), **BAGGED}.items():
        weald.publish(registry, name, model)
    with serving(registry) as running:
        yield running.client


def with_none(frame):
    return frame.astype(object).where(frame.notna(), None)


FORMS = {
    "pandas": lambda f: f,
    "reordered": lambda f: f[["site", "age", "ward"]],
    "nullable": lambda f: f.astype({"age": "Int64", "ward": "string", "site": "Int64"}),
    "arrow": pa.Table.from_pandas,
    "polars": lambda f: pl.DataFrame(with_none(f).to_dict("list")),
    "columns": lambda f: with_none(f).to_dict("list"),
    "records": lambda f: f.to_dict("records"),
    "lists": lambda f: with_none(f).to_numpy().tolist(),
    "objects": lambda f: f.to_numpy(),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_rows(client, form):
    reply = client.predict_proba("risk", FORMS[form](FRAME))
    np.testing.assert_allclose(reply.values, BOOSTED.predict_proba(FRAME), atol=1e-9)
    assert (reply.version, reply.classes.tolist()) == (1, [False, True])


@pytest.mark.parametrize("name", LABELS)
@pytest.mark.parametrize("rows", [X, X.astype(float), pd.DataFrame(X)], ids=["f4", "f8", "frame"])
def test_labels_keep_their_type(client, name, rows):
    served, expected = client.predict(name, rows).values, BAGGED[name].predict(X)
    np.testing.assert_array_equal(served, expected)
    assert served.dtype.kind == expected.dtype.kind


def test_several_targets_give_a_list(client):
    served = client.predict_proba("several", X).values
    for ours, theirs in zip(served, BAGGED["several"].predict_proba(X), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-9)


def test_base_margin(client):
    base = np.linspace(-1, 1, len(FRAME))
    expected = weald.convert(BOOSTED).predict_proba(FRAME, base_margin=base)
    served = client.predict_proba("risk", FRAME, base_margin=base).values
    np.testing.assert_array_equal(served, expected)


def test_no_rows(client):
    assert client.predict_proba("risk", []).values.shape == (0, 2)


@pytest.mark.parametrize(
    ("feature", "value"), [("age", "secret"), ("ward", 31337), ("ward", datetime.date(1984, 1, 2))]
)
def test_a_wrong_cell_is_named_and_not_quoted(client, feature, value):
    good = {"age": 50, "ward": "icu", "site": 10}
    with pytest.raises(InputError, match=f"row 1, feature '{feature}'") as caught:
        client.predict("risk", [good, good | {feature: value}])
    assert str(value) not in str(caught.value)


def test_describe(client):
    described = client.describe("risk")
    assert [feature.name for feature in described.features] == ["age", "ward", "site"]
    assert sorted(described.features[1].categories) == ["7", "Süd", "icu"]
    assert (described.trees, described.classes) == (8, [[False, True]])


def test_a_url_is_not_an_address():
    with pytest.raises(InputError, match="HOST:PORT"):
        Client("http://127.0.0.1:8500")


def test_times_may_be_text():
    request = feedback("m", [[1]], [0], version=1, id="a", predicted_at="1970-01-02T00:00Z").request
    assert request.predicted_at == [86_400]
