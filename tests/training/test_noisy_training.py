"""The probabilistic forest and robust boosting, from the library and the command."""

import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestClassifier

import weald
from tests.outside import shared_file
from weald.errors import InputError
from weald_server.command import main

RNG = np.random.default_rng(0)
NAMES = ["a", "b", "c", "d"]
ERRORS = {name: f"{name}_error" for name in NAMES}
TRUE = RNG.normal(size=(2000, 1)) + 0.3 * RNG.normal(size=(2000, 4))
SIGMA = np.where(RNG.random(TRUE.shape) < 0.6, 2.0, 0.1)
Y = (TRUE.sum(axis=1) > 0).astype(int)
TABLE = pd.DataFrame(
    np.hstack([TRUE + SIGMA * RNG.normal(size=TRUE.shape), SIGMA]),
    columns=[*NAMES, *ERRORS.values()],
).assign(y=Y)
SEEN, UNSEEN = TABLE[:500], TABLE[500:]
PROBABILISTIC = {"method": "probabilistic-forest", "trees": 15}


def plain_accuracy(rows, y, unseen):
    return RandomForestClassifier(15, random_state=0).fit(rows, y).score(unseen, Y[500:])


def test_known_errors_beat_a_plain_forest():
    forest = weald.train(SEEN, "y", errors=ERRORS, **PROBABILISTIC).forest
    accuracy = (forest.predict(UNSEEN[NAMES], sigma=SIGMA[500:]) == Y[500:]).mean()
    assert accuracy > plain_accuracy(SEEN[NAMES], SEEN.y, UNSEEN[NAMES]) + 0.02


def test_uncertain_labels_beat_a_plain_forest():
    doubt = np.where(np.arange(500) % 3, 0.48, 0.02)
    y = Y[:500] ^ (np.random.default_rng(1).random(500) < doubt)
    table = pd.DataFrame(TRUE[:500], columns=NAMES).assign(y=y, p=abs(y - doubt))
    forest = weald.train(table, "y", class_probabilities={1: "p"}, **PROBABILISTIC).forest
    assert (forest.predict(TRUE[500:]) == Y[500:]).mean() > 0.1 + plain_accuracy(
        TRUE[:500], y, TRUE[500:]
    )


def test_a_gap_teaches_both_branches():
    x = np.resize([0.0, 1.0, np.nan], 3000)
    table = {"x": x, "y": np.nan_to_num(x, nan=10)}
    forest = weald.train(table, "y", task="regression", keep="x", **PROBABILISTIC).forest
    # Each leaf has 1,000 rows of its own, and half of each of the 1,000 with a gap.
    np.testing.assert_allclose(forest.predict([[0], [1]]), [10 / 3, 4], atol=0.1)


@pytest.mark.parametrize("depth", [1, 3])
def test_robust_boosting_lowers_the_verified_error_on_spam(depth):
    table = pd.read_csv(shared_file("data/spam.csv"))
    table = table[[*table.columns.drop(["spam", "test"])[:54], "spam", "test"]][::3]
    unseen = table[table.test == 1]
    rows, errors = unseen.drop(columns=["spam", "test"]), []
    for radius in (0, 0.1):
        options = {"method": "robust-boosting", "trees": 20, "depth": depth, "radius": radius}
        training = weald.train(table, "spam", test_column="test", **options)
        right = training.forest.predict(rows) == unseen.spam
        errors.append(1 - (right & training.forest.verify(rows, 0.1).robust).mean())
    assert errors[1] < errors[0] - 0.2
    assert training.report.extras == [("Verified error within the radius", f"{errors[1]:.1%}")]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"errors": {"a": "b"}, **PROBABILISTIC}, "column 'b' has .* negative"),
        ({"errors": {"aa": "a_error"}, **PROBABILISTIC}, "did you mean 'a'"),
        ({"class_probabilities": {1: "a_error"}, **PROBABILISTIC}, "must hold a probability"),
        ({"errors": ERRORS}, "--error does not apply"),
        ({"method": "robust-boosting"}, "needs --radius"),
        ({"method": "robust-boosting", "radius": {"b": np.nan}}, "--radius of 'b'"),
    ],
)
def test_bad_options_are_refused_by_name(options, message):
    with pytest.raises(InputError, match=message):
        weald.train(SEEN, "y", **options)


def test_the_commands(tmp_path, monkeypatch, capsys):
    def run(line):
        monkeypatch.setattr(sys, "argv", ["weald", *line.split(), "--registry", "r", "--name", "m"])
        with pytest.raises(SystemExit) as stop:
            main()
        shown = "".join(capsys.readouterr())
        assert not stop.value.code, shown
        return shown

    monkeypatch.chdir(tmp_path)
    table = SEEN.assign(ward=["x", "y"] * 250, y=np.digitize(TRUE[:500, 0], [-0.5, 0.5]))
    table.loc[::7, ["a", "a_error"]] = np.nan
    table.round(4).to_csv("t.csv", index=False)
    table = pd.read_csv("t.csv")

    shown = run("train t.csv --target y --method probabilistic-forest --trees 5 --error a=a_error")
    assert "Error when predicting with sigma" in shown
    run("score t.csv --error a=a_error --output s.csv")
    forest = weald.load("r", "m")
    expected = forest.predict_proba(table[list(forest.schema.names)], sigma={"a": table.a_error})
    np.testing.assert_allclose(pd.read_csv("s.csv").filter(like="probability"), expected)

    assert "Verified error" in run(
        "train t.csv --target y --method robust-boosting --trees 5 --radius 0.1"
    )
    assert "not robust" in run("verify t.csv --radius b=0.4 --smallest-radius --output v.csv")
    forest, found = weald.load("r", "m"), pd.read_csv("v.csv", float_precision="round_trip")
    refuted = found.verdict == "not robust"
    rows = table[list(forest.schema.names)][refuted]
    assert len(rows)
    assert (forest.predict(rows) != forest.predict(rows.assign(b=found.new_b))).all()
    assert (found.radius_at_most[refuted] <= 0.4).all()
