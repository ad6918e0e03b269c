from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest
from sklearn import ensemble
from sklearn.tree import DecisionTreeClassifier

import weald
from tests.outside import shared_file
from tests.wards import stays
from weald.errors import InputError
from weald.tables import Table
from weald.training import Options
from weald.training.dataset import load
from weald.training.design import Design
from weald.training.trainers import TRAINERS

X, TARGETS = stays()
NEW, NEW_TARGETS = stays(seed=1)
TWO = X.assign(y=TARGETS["two"])
NUMBERS = X[["age", "noise"]]
METHODS = ["tree", "forest", "extra-trees", "bagging", "adaboost", "boosting", "vadaboost"]


def kinds(training):
    return [caution.kind for caution in training.report.cautions]


@pytest.mark.parametrize(
    ("method", "target"),
    [(m, t) for m in METHODS for t in TARGETS if t == "two" or not TRAINERS[m].two_classes_only],
)
def test_every_method_learns_and_reports_its_true_error(method, target):
    table = pd.concat(
        [X.assign(y=TARGETS[target], test=0), NEW.assign(y=NEW_TARGETS[target], test=1)]
    )
    size = {} if method == "tree" else {"trees": 25}
    training = weald.train(table, "y", test_column="test", method=method, **size)
    report, predicted, true = training.report, training.forest.predict(NEW), NEW_TARGETS[target]
    is_quantity = target == "quantity"
    error = np.mean((predicted - true) ** 2) ** 0.5 if is_quantity else np.mean(predicted != true)
    assert report.error == pytest.approx(error)
    assert report.curves["test"][-1] == (report.trees, pytest.approx(error))
    assert report.scores["test"].skill > 0.25
    assert report.importance[-1].feature == "noise"
    if not is_quantity:
        np.testing.assert_array_equal(report.confusion, pd.crosstab(true, predicted))


@pytest.mark.parametrize("takes_gaps", [True, False])
def test_the_served_model_is_the_fitted_one(takes_gaps):
    data = load(Table(TWO), Options(target="y")).data
    design = Design(data, takes_gaps)
    fitted = ensemble.RandomForestClassifier(10, random_state=0)
    fitted.fit(design.matrix(data.values), data.truth)
    forest = weald.Forest(design.fold(weald.convert(fitted).model))
    odd = NEW.assign(age=NEW.age.where(NEW.age > 55), ward=NEW.ward.replace("south", "unseen"))
    rows = forest.encode(odd)
    expected = fitted.predict_proba(design.matrix(rows.values))
    np.testing.assert_allclose(forest.predict_proba(rows), expected, atol=1e-12)


def test_out_of_bag_error_and_options_are_scikit_learns():
    training = weald.train(
        NUMBERS.assign(y=TARGETS["two"]),
        "y",
        trees=50,
        criterion="entropy",
        depth=6,
        leaves=20,
        min_leaf=2,
        min_split=7,
        min_gain=0.002,
        split_features=2,
        seed=3,
    )
    theirs = ensemble.RandomForestClassifier(
        50,
        criterion="entropy",
        max_depth=6,
        max_leaf_nodes=20,
        min_samples_leaf=2,
        min_samples_split=7,
        min_impurity_decrease=0.002,
        max_features=2,
        random_state=3,
        oob_score=True,
    ).fit(NUMBERS, TARGETS["two"])
    np.testing.assert_allclose(
        training.forest.predict_proba(NUMBERS), theirs.predict_proba(NUMBERS)
    )
    assert training.report.unseen == "out-of-bag"
    assert training.report.error == pytest.approx(1 - theirs.oob_score_)
    assert training.report.curves["out-of-bag"][-1][1] == pytest.approx(1 - theirs.oob_score_)


def test_vadaboost_without_a_penalty_is_adaboost():
    table, new = NUMBERS.assign(y=TARGETS["two"]), NEW[list(NUMBERS)]
    theirs = ensemble.AdaBoostClassifier(n_estimators=30, learning_rate=0.5, random_state=0)
    theirs.fit(NUMBERS, table.y)
    ours = weald.train(table, "y", method="vadaboost", trees=30, variance_penalty=0).forest
    np.testing.assert_allclose(ours.predict_proba(new), theirs.predict_proba(new), atol=1e-12)


def test_vadaboost_follows_the_paper():
    y, w = np.where(TARGETS["two"] == "yes", 1, -1), np.full(len(X), 1 / len(X))
    total, steps = 0, 0
    for _ in range(8):
        u = 0.7 * len(y) * w**2 + 0.3 * w
        G = DecisionTreeClassifier(max_depth=1).fit(NUMBERS, y, u).predict(NUMBERS)
        alpha = np.log(u[y == G].sum() / u[y != G].sum()) / 4
        total, steps, w = total + alpha * G, steps + alpha, w * np.exp(-alpha * y * G)
        w /= w.sum()
    ours = weald.train(NUMBERS.assign(y=y), "y", method="vadaboost", trees=8, variance_penalty=0.7)
    np.testing.assert_allclose(ours.forest.margin(NUMBERS)[:, 0], 2 * total / steps)


def test_class_weights_find_the_rare_class():
    table = X.assign(y=TARGETS["quantity"] > 3)
    plain, balanced, named = (
        weald.train(table, "y", method="tree", depth=1, class_weights=weights)
        for weights in (None, "balanced", {"true": 20})
    )
    assert "imbalanced" in kinds(plain)
    found = [each.report.confusion[1, 1] for each in (plain, balanced, named)]
    assert found[0] < min(found[1:])


def test_the_order_of_columns_does_not_matter():
    one, other = (weald.train(table, "y", trees=5).forest for table in (TWO, TWO.iloc[:, ::-1]))
    np.testing.assert_array_equal(one.predict_proba(NEW), other.predict_proba(NEW))


def test_a_frames_text_is_learnt_as_predict_will_be_given_it():
    table = {"a": [" x", "NA", "y "] * 10, "y": ["p", "q", "r"] * 10}
    forest = weald.train(table, "y", method="tree", keep="a").forest
    assert list(forest.predict({"a": table["a"]})) == table["y"]


def test_probes_find_the_noise_and_are_not_served():
    training = weald.train(TWO, "y", trees=50, probes=True)
    assert training.report.below_probes == ["noise"]
    assert training.forest.schema.names == tuple(X)


def test_a_model_of_noise_is_called_one():
    training = weald.train(X.assign(y=NEW_TARGETS["two"]), "y", trees=50)
    assert kinds(training) == ["overfitted", "no_skill"]


def test_publishing_stores_the_profile_the_origin_and_an_honest_loss(tmp_path):
    table = TWO.assign(patient=[f"{n:04}" for n in range(len(X))])
    options = {"registry": tmp_path, "name": "m", "trees": 50, "id_column": "patient"}
    assert weald.train(table, "y", **options).version == 1
    forest = weald.load(tmp_path, "m")
    assert not forest.model.holds_records
    assert not forest.drift(NEW).alarm
    assert forest.drift(NEW.assign(age=NEW.age + 10)).features[0] == "age"
    assert forest.model.origin.details.items() >= {"target": "y", "trees": 50, "seed": 0}.items()
    loss = forest.model.reference.loss
    assert loss.source == "held_out"
    assert loss.mean > 2 * forest.with_reference(X, TWO.y).model.reference.loss.mean

    weald.train(table, "y", keep_rows=True, **options)
    assert weald.load(tmp_path, "m", 2).neighbors(X[5:6], 1).ids[0, 0] == "0005"


@pytest.mark.parametrize(
    ("kind", "target", "column"),
    [
        ("id", "two", np.arange(300)[::-1]),
        ("id", "two", [f"P{n}" for n in range(300)]),
        ("id", "two", np.random.default_rng(0).integers(10**7, 10**8, 300)),
        ("leak", "two", np.where(TWO.y == "yes", "sent home", "kept")),
        ("leak", "two", np.where(TWO.y == "yes", np.nan, X.noise)),
        ("leak", "three", (TARGETS["three"] == 10) + X.noise / 10),
        ("leak", "quantity", np.exp(-TARGETS["quantity"])),
    ],
)
def test_a_suspect_stops_the_publishing_until_it_is_named(tmp_path, kind, target, column):
    table = X.assign(y=TARGETS[target], odd=column)
    training = weald.train(table, "y", method="tree")
    assert [(each.column, each.kind) for each in training.report.suspects] == [("odd", kind)]
    with pytest.raises(InputError, match=r"'odd' .*--drop"):
        training.publish(tmp_path, "m")
    assert not list(tmp_path.iterdir())
    for option, names in (("drop", tuple(X)), ("keep", (*X, "odd"))):
        named = weald.train(table, "y", method="tree", **{option: "ODD"})
        assert (named.report.suspects, named.forest.schema.names) == ([], names)


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (TWO.rename(columns={"y": "z"}), {}, "none of its 5 columns is 'y'"),
        (TWO.assign(y="yes"), {}, "'y' has a single class"),
        (TWO[:0], {}, "no rows"),
        (TWO[:5], {}, "needs 10 rows"),
        (TWO.assign(y=TWO.y.mask(X.index == 7)), {}, "column 'y', row 9: the value is missing"),
        (TWO.assign(age=X.age.mask(X.index == 7, np.inf)), {}, "column 'age', row 9: .*infinite"),
        (TWO.assign(age=["old", *X.age[1:]]), {}, "column 'age', row 2: there is text"),
        (TWO, {"task": "regression"}, "column 'y', row 2: there is text"),
        (TWO, {"drop": ["y"]}, "'y' is named in two options"),
        (TWO, {"test_column": "age"}, "column 'age', row 2: mark a test row"),
        (TWO, {"trees": 0}, "--trees must be from 1"),
        (TWO, {"split_features": "many"}, "--split-features must be"),
        (TWO, {"method": "tree", "trees": 5}, "--trees does not apply to tree"),
        (TWO, {"class_weights": {"maybe": 2}}, "no class 'maybe'"),
        (X.assign(y=TARGETS["three"]), {"method": "vadaboost"}, "two classes"),
        (X.assign(y=TARGETS["quantity"]), {"criterion": "gini"}, "applies to classes"),
    ],
)
def test_bad_input_publishes_nothing(tmp_path, table, options, message):
    table.to_csv(tmp_path / "in.csv", index=False)
    with pytest.raises(InputError, match=message):
        weald.train(tmp_path / "in.csv", "y", registry=tmp_path / "registry", name="m", **options)
    assert not (tmp_path / "registry").exists()


@pytest.mark.parametrize("target", ["two", "quantity"])
def test_the_page_stands_alone_and_names_stay_text(tmp_path, target):
    evil = "\"'><script src=//x>alert(1)</script>"
    y = np.char.add(TARGETS[target], evil) if target == "two" else TARGETS[target]
    table = X.rename(columns={"age": f"a{evil}"}).assign(**{evil: y, f"b{evil}": X.index})
    weald.train(table, evil, trees=5, probes=True).save_report(tmp_path / "report.html")
    tags, attributes, texts = set(), set(), []

    class Page(HTMLParser):
        handle_data = texts.append

        def handle_starttag(self, tag, attrs):
            tags.add(tag)
            attributes.update(dict(attrs))

    Page().feed((tmp_path / "report.html").read_text("utf-8"))
    assert {"svg", "polyline", "rect"} <= tags
    assert "script" not in tags
    assert not {"src", "href"} & attributes
    assert {evil, f"a{evil}"} <= set(texts)


def test_spam():
    path = shared_file("data/spam.csv")
    forest = weald.train(path, "spam", test_column="test")
    assert forest.report.error <= 0.053
    assert abs(forest.report.scores["out-of-bag"].error - forest.report.error) <= 0.01
    boosting = weald.train(path, "spam", test_column="test", method="boosting")
    assert boosting.report.error <= 0.05
    assert kinds(forest) == kinds(boosting) == []


def test_one_unpruned_tree_overfits_the_t_cells():
    path = shared_file("data/cellprofiler_feature.csv")
    assert kinds(weald.train(path, "class", method="tree")) == ["overfitted"]
    assert kinds(weald.train(path, "class", method="tree", depth=1)) == []


def test_the_hospital_table_leaks():
    path = shared_file("data/covid_testing_deid.csv")
    suspects = weald.train(path, "result", method="tree", depth=3).report.suspects
    assert {each.column: each.kind for each in suspects} == {
        "subject_id": "id",
        "fake_first_name": "id",
        "fake_last_name": "id",
        "ct_result": "leak",
    }


def test_an_unsupervised_forest_finds_planted_outliers(tmp_path):
    rng = np.random.default_rng(0)
    along = rng.normal(size=600)
    rows = {"a": along, "b": along + rng.normal(0, 0.1, 600), "c": np.where(along > 0, "p", "n")}
    rows["b"][:3], rows["a"][:3] = [1.5, -1, 1], [-1.5, 1, -1]
    weald.train(rows, unsupervised=True, trees=50, registry=tmp_path, name="m")
    forest = weald.load(tmp_path, "m")
    assert forest.model.real_class == 0
    assert set(np.argsort(-forest.outlier_score(rows))[:10]) >= {0, 1, 2}


@pytest.mark.parametrize(
    "spelling", ["%Y-%m-%d", "%Y-%m", "%d.%m.%Y", "%m/%d/%y %H:%M", "%d-%b-%y", "%B %d, %Y", None]
)
def test_dates_stop_the_publishing(spelling):
    days = pd.Series(pd.date_range("2024-01-01", periods=30)).sample(len(TWO), replace=True)
    table = TWO.assign(seen=(days.dt.strftime(spelling) if spelling else days).to_numpy())
    report = weald.train(table, "y", method="tree").report
    assert [(each.column, each.kind) for each in report.suspects] == [("seen", "date")]
