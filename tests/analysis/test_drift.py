from concurrent.futures import ThreadPoolExecutor

import lightgbm
import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.tree import DecisionTreeRegressor

import weald
from benchmarks import drift_study
from tests.forests import awkward_rows, random_model
from tests.outside import shared_file
from weald.analysis.drift import Tally
from weald.errors import InputError, NotApplicableError
from weald.model import file


def draw(seed, rows):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, 6))
    X[:, 1] = 0.7 * X[:, 0] + 0.7 * X[:, 1]
    X[:, 4] = rng.choice([0.1, 77.7, 80], rows)
    return X, (X[:, 0] + X[:, 1] + rng.normal(size=rows) > 0).astype(int)


@pytest.fixture(scope="module")
def plain():
    return weald.convert(RandomForestClassifier(20, random_state=0).fit(*draw(0, 3000)))


@pytest.fixture(scope="module")
def forest(plain):
    return weald.Forest(file.from_bytes(file.to_bytes(plain.with_reference(*draw(0, 3000)).model)))


@pytest.fixture(scope="module")
def held_out(plain):
    return plain.with_reference(*draw(1, 3000), held_out=True)


def finding(report, name):
    return next(each for each in report.by_drift if each.name == name)


@pytest.mark.parametrize("data", ["Synthetic, 10", "Hospital", "NHANES"])
def test_the_study_in_brief(data, monkeypatch):
    if not data.startswith("Synthetic"):
        shared_file("data/covid_testing_deid.csv")
    monkeypatch.setattr(drift_study, "WINDOWS", {50: 20, 250: 10, 1000: 4, 30_000: 1})
    monkeypatch.setattr(drift_study, "FAULTY_WINDOWS", 4)
    results = drift_study.study([data], splits=3, evidently=False)
    assert np.concatenate(list(results["False alarms"][data].values())).mean() <= 0.01
    assert len(results["Detection"][data]) >= 4
    for fault, found in results["Detection"][data].items():
        assert np.mean(found) >= 0.95, fault


def test_a_model_with_no_reference_is_unmonitored(plain):
    with pytest.raises(NotApplicableError, match="unmonitored"):
        plain.drift(draw(2, 100)[0])


@pytest.mark.parametrize("rows", [0, 1, 49])
def test_too_few_rows_is_a_state_that_shows_nothing(forest, rows):
    report = forest.drift(draw(2, rows)[0] + 100)
    assert (report.state, report.alarm, report.rows) == ("too_few_rows", False, rows)
    assert (report.by_drift, report.predictions, report.joint) == ((), (), None)


def test_a_trifle_is_no_alarm_however_many_rows_show_it(plain):
    X = draw(3, 100_000)[0]
    X[:, 2] += 0.1
    report = plain.with_reference(draw(2, 50_000)[0]).drift(X)
    assert finding(report, "x2").p_value < 1e-9
    assert report.state == "stable"


def test_the_float_type_that_carries_a_value_makes_no_difference(forest):
    X = draw(2, 2000)[0]
    bins = finding(forest.drift(X.astype(np.float32)), "x4").bins
    assert [bin.label for bin in bins] == ["0.1", "77.7", "80"]
    assert [bin.current for bin in bins] == [np.mean(X[:, 4] == at) for at in (0.1, 77.7, 80)]


def test_labels_say_exactly_what_their_bins_hold(forest):
    X = draw(2, 5000)[0].round(1)
    words = {"over": np.greater, "from": np.greater_equal, "up to": np.less_equal, "under": np.less}
    bins = finding(forest.drift(X), "x3").bins
    assert len(bins) == 12
    for bin in bins:
        limits = [part.rsplit(" ", 1) for part in bin.label.split(", ")]
        inside = np.all([words[word](X[:, 3], float(at)) for word, at in limits], axis=0)
        assert bin.current == inside.mean()
        assert all(len(at) <= 6 for _, at in limits)


def test_features_rank_by_drift_and_by_reliance(forest):
    X = draw(2, 1000)[0]
    X[:, 0] += 0.6
    X[:500, 5] = np.nan
    report = forest.drift(X)
    assert report.features == ["x5", "x0"]
    assert [each.name for each in report.by_impact[:2]] == ["x0", "x5"]
    assert report.by_drift[0].moved_most == ("(missing)", 0, 0.5)


def test_predictions_are_watched_against_either_baseline(forest, held_out):
    X = draw(2, 2000)[0]
    for each, source in ((forest, "cut_trees"), (held_out, "held_out")):
        assert each.watcher.profile.prediction_source == source
        assert not each.drift(X).alarm
        (moved,) = each.drift(X[X[:, 0] > -0.5]).predictions
        assert (moved.name, moved.drifted) == ("probability of 1", True)
        assert sum(bin.current for bin in moved.bins) == pytest.approx(1)
    top = held_out.drift(X).predictions[0].bins[-1]
    assert (top.label, top.current) == ("1", np.mean(held_out.predict_proba(X)[:, 1] == 1))


def test_stumps_still_see_a_pair_come_apart():
    X, y = draw(0, 3000)
    stumps = lightgbm.LGBMClassifier(num_leaves=2, n_estimators=30, verbose=-1).fit(X, y)
    forest, window = weald.convert(stumps).with_reference(X), draw(2, 1000)[0]
    np.random.default_rng(0).shuffle(window[:, 1])
    report = forest.drift(window)
    assert report.joint.drifted
    assert not any(each.drifted for each in report.by_drift)
    assert sorted(report.features) == list(forest.schema.names[:2])


def test_categories_are_named_unless_they_are_rare():
    rng = np.random.default_rng(0)
    wards = [*rng.choice(["<b>", "icu"], 997), "isolation", "isolation", None]
    X = pd.DataFrame({"ward": pd.Categorical(wards), "code": pd.Categorical(np.arange(1000) % 200)})
    model = lightgbm.LGBMRegressor(n_estimators=3, verbose=-1).fit(X, X["ward"] == "icu")
    report = (
        weald.convert(model).with_reference(X).drift(X.assign(ward=["new"] * 100 + wards[100:]))
    )
    assert report.features == ["ward"]
    ward, code = (finding(report, name).bins for name in X)
    assert {bin.label for bin in ward} == {"<b>", "icu", "(unseen)", "(missing)"}
    assert finding(report, "ward").moved_most == ("(unseen)", 0.002, 0.102)
    assert len(code) == 30
    assert code[0].label == "0, 1, 2 and 4 more"


@pytest.mark.parametrize("known_rows", [slice(0, 4000), slice(0, 1500), slice(4000, 8000)])
def test_a_long_tail_of_categories_is_no_alarm_until_it_changes(known_rows):
    rng = np.random.default_rng(0)
    codes = rng.zipf(1.3, 40_000).astype(str)
    X = pd.DataFrame({"code": codes, "length": np.char.str_len(codes) + rng.normal(size=40_000)})
    training = X[:4000].astype({"code": "category"})
    model = lightgbm.LGBMRegressor(n_estimators=5, verbose=-1).fit(training, training["length"])
    forest = weald.convert(model).with_reference(X[known_rows])
    assert finding(forest.drift(X[8000:]), "code").bins[-1].current > 0.05
    assert not forest.drift(X[8000:]).alarm
    assert not forest.drift(X[known_rows]).alarm
    assert forest.drift(X[8000:8250].replace({"code": {"1": "01"}})).features[0] == "code"


@pytest.mark.parametrize("source", ["forest", "held_out"])
def test_counts_add_however_the_rows_were_parted(source, request):
    forest = request.getfixturevalue(source)
    X, watcher = draw(2, 1500)[0], forest.watcher
    rows, tally = forest.encode(X), Tally(watcher)
    parts = [rows[part] for part in np.split(np.arange(1000), [1, 2, 2, 30, 60, 90, 91, 200, 999])]
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(tally.add, parts))
    elsewhere = watcher.new_counts()
    watcher.count(rows[1000:], elsewhere)
    assert watcher.judge(tally.take() + elsewhere) == forest.drift(X)
    assert not tally.take().any()


def test_the_joint_sample_is_bounded_and_fair(forest):
    X, counts = draw(2, 200_000)[0], forest.watcher.new_counts()
    for batch in np.split(X, 100):
        forest.watcher.count(forest.encode(batch[np.argsort(batch[:, 0])]), counts)
    report = forest.watcher.judge(counts)
    assert (report.rows, report.state) == (200_000, "stable")
    assert 2000 < report.joint.rows < 2100 + 64 * 100


def test_foreign_rows_and_counts_are_refused(forest, plain):
    X, watcher = draw(2, 5)[0], forest.watcher
    with pytest.raises(InputError, match="another forest"):
        watcher.count(plain.encode(X), watcher.new_counts())
    with pytest.raises(InputError, match="another forest"):
        Tally(watcher).add(plain.encode(X))
    for counts in (watcher.new_counts()[1:], watcher.new_counts().astype(np.int32)):
        with pytest.raises(InputError, match="counts"):
            watcher.count(forest.encode(X), counts)
        with pytest.raises(InputError, match="counts"):
            watcher.judge(counts)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", range(4))
def test_awkward_forests_and_rows_are_stable_against_their_like(seed):
    shape = random_model(seed, [0, 5, 300][: seed + 1], 3, (1, 5, 300), groups=1 + 3 * seed)
    known, window = np.split(awkward_rows(shape, 4000, seed), 2)
    known[:, 0] = window[:, 0] = np.nan
    forest = weald.Forest(shape).with_reference(known, held_out=seed % 2 == 1)
    report = forest.drift(window)
    assert report.state == "stable"
    for each in (*report.by_drift, *report.predictions):
        assert sum(bin.current for bin in each.bins) == pytest.approx(1)
    assert not forest.drift(known).alarm


def test_a_hundred_classes():
    X = draw(0, 6000)[0]
    classes = np.argsort(np.argsort(X[:, 0])) // 60
    model = RandomForestClassifier(4, random_state=0).fit(X, classes)
    window = draw(2, 2000)[0]
    for held_out in (False, True):
        known = draw(1, 6000)[0] if held_out else X
        forest = weald.convert(model).with_reference(known, held_out=held_out)
        assert not forest.drift(window).alarm
        assert forest.drift(window[window[:, 0] > 0]).predictions[0].drifted


def test_two_thousand_features():
    X, window = np.random.default_rng(0).normal(size=(2, 500, 2000))
    model = DecisionTreeRegressor(max_features=20, random_state=0).fit(X, X[:, 0])
    forest = weald.convert(model).with_reference(X)
    assert not forest.drift(window).alarm
    window[:, 1234] += 0.6
    assert forest.drift(window).features == ["x1234"]
