import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import IsolationForest, RandomForestRegressor

import weald
from tests.wards import stays
from weald.errors import InputError, NotApplicableError
from weald.scoring import Request, cluster
from weald.tables import Table, source

X, TARGETS = stays()
NEW = stays(700, seed=1)[0]
IDS = [f"{number:05}" for number in range(len(NEW))][::-1]


def trained(target, **options):
    return weald.train(X.assign(y=TARGETS[target]), "y", trees=10, **options).forest.with_reference(
        X
    )


@pytest.fixture(scope="module")
def forest():
    return trained("two")


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(source, "_BATCH_CELLS", 1)


@pytest.mark.parametrize("suffix", ["csv", "parquet", "jsonl"])
def test_answers_are_the_forests_in_order(tmp_path, forest, suffix):
    path, table = (
        tmp_path / f"in.{suffix}",
        NEW.assign(patient=IDS, other="x").rename(columns=str.upper),
    )
    {
        "csv": lambda: table.assign(PATIENT=" " + table.PATIENT).to_csv(
            path, sep=";", decimal=",", index=False
        ),
        "parquet": lambda: table.to_parquet(path, row_group_size=300),
        "jsonl": lambda: table.to_json(path, orient="records", lines=True),
    }[suffix]()
    seen = []
    rows = weald.score(
        forest,
        path,
        tmp_path / "out.parquet",
        ids=["patient"],
        outliers=True,
        progress=lambda *step: seen.append(step),
    )
    outliers = forest.outlier_score(NEW)
    expected = {
        "patient": IDS,
        "prediction": forest.predict(NEW),
        "probability_no": forest.predict_proba(NEW)[:, 0],
        "probability_yes": forest.predict_proba(NEW)[:, 1],
        "outlier_score": outliers,
        "outlier_percentile": forest.outlier_percentile(outliers),
    }
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "out.parquet"), pd.DataFrame(expected))
    assert seen[-1] == (rows, 1) == (len(NEW), 1)


@pytest.mark.parametrize(
    ("target", "method"),
    [("two", "forest"), ("two", "boosting"), ("three", "boosting"), ("quantity", "forest")],
)
def test_top_shap_values(tmp_path, target, method):
    forest = trained(target, method=method)
    weald.score(forest, NEW, tmp_path / "out.parquet", shap=2)
    out, values = pd.read_parquet(tmp_path / "out.parquet"), forest.shap(NEW).values
    toward = forest.predict(NEW) // 10 if target == "three" else -1
    values = values[np.arange(len(NEW)), :, toward]
    order = np.argsort(-np.abs(values), axis=1, kind="stable")[:, :2]
    np.testing.assert_array_equal(out[["top1_feature", "top2_feature"]], np.array(X.columns)[order])
    np.testing.assert_allclose(
        out[["top1_shap", "top2_shap"]], np.take_along_axis(values, order, 1), atol=1e-12
    )


def test_other_kinds_of_model(tmp_path):
    numbers, out = NEW[["age", "noise"]], tmp_path / "out.parquet"
    several = RandomForestRegressor(3).fit(numbers.to_numpy(), numbers.to_numpy())
    weald.score(weald.convert(several), numbers.assign(id=IDS), out, ids="id")
    np.testing.assert_allclose(
        pd.read_parquet(out)[["prediction_1", "prediction_2"]], several.predict(numbers.to_numpy())
    )
    isolation = IsolationForest(n_estimators=5).fit(numbers)
    weald.score(weald.convert(isolation), NEW, out, outliers=True)
    np.testing.assert_array_equal(pd.read_parquet(out).prediction, isolation.predict(numbers))
    np.testing.assert_allclose(
        pd.read_parquet(out).outlier_score, -isolation.score_samples(numbers)
    )
    written = pd.read_parquet(out)
    assert list(written) == ["prediction", "anomaly_score", "outlier_score"]
    np.testing.assert_allclose(written.anomaly_score, -isolation.score_samples(numbers))
    weald.score(weald.train(X, unsupervised=True, trees=5).forest.with_reference(X), NEW, out)
    assert list(pd.read_parquet(out)) == ["outlier_score", "outlier_percentile"]


def test_unseen_categories_are_counted(tmp_path, forest):
    table = NEW.assign(ward=NEW.ward.replace("north", "North"))
    with pytest.warns(UserWarning, match=f"'ward' .* in {(NEW.ward == 'north').sum()} rows"):
        weald.score(forest, table, tmp_path / "out.parquet")
    assert list(pd.read_parquet(tmp_path / "out.parquet").prediction) == list(forest.predict(table))


def test_a_refusal_leaves_the_files_as_they_were(tmp_path, forest):
    path, out = tmp_path / "in.parquet", tmp_path / "out.csv"
    out.write_text("old")
    NEW.assign(age=NEW.age.mask(NEW.index == 650, np.inf), prediction=1).to_parquet(path)
    for table, output, options, message in (
        (path, out, {}, "in.parquet: column 'age', row 651: the value is infinite"),
        (path, path, {}, "would replace"),
        (path, out, {"ids": ["prediction"]}, "two columns named 'prediction'"),
        (NEW[:0], out, {}, "no rows"),
        (NEW.drop(columns="dose"), out, {}, "is 'dose'"),
    ):
        with pytest.raises(InputError, match=message):
            weald.score(forest, table, output, **options)
    with pytest.raises(NotApplicableError, match="reference"):
        weald.score(weald.train(X, "age", method="tree").forest, path, out, outliers=True)
    assert sorted(tmp_path.iterdir()) == [path, out]
    assert out.read_text() == "old"


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_ray_writes_the_same_file(tmp_path, forest):
    (parts := tmp_path / "parts").mkdir()
    table = NEW.assign(patient=IDS)
    table[:600].to_parquet(parts / "1.parquet", row_group_size=200)
    table[600:].to_parquet(parts / "2.parquet")
    weald.score(forest, table, tmp_path / "here.csv", ids=["patient"])
    nodes = set()

    def note_nodes(rows, done):
        import ray

        nodes.update(node["NodeManagerAddress"] for node in ray.nodes())

    weald.score(
        forest, parts, tmp_path / "there.csv", ids=["patient"], ray="local", progress=note_nodes
    )
    assert (tmp_path / "there.csv").read_text() == (tmp_path / "here.csv").read_text()
    assert nodes == {"127.0.0.1"}


@pytest.mark.parametrize(("cell", "problem"), [("old", "there is text"), (np.inf, "is infinite")])
def test_a_workers_refusal_travels_as_data(tmp_path, forest, monkeypatch, cell, problem):
    monkeypatch.setenv("WEALD_THREADS", "1")  # a worker sets it, and this restores it
    NEW.assign(age=[*NEW.age[1:], cell]).to_csv(path := tmp_path / "bad.csv", index=False)
    parts = cluster._packed([0]).to_pydict()
    *_, chunk = cluster._read(parts, lambda: Table(path), path, forest.schema, Request())
    (answer,) = cluster._Worker(forest, Request())(chunk.to_pydict())
    cluster.thread_count.cache_clear()
    with pytest.raises(InputError, match=f"column 'age', row 701: .*{problem}"):
        raise pickle.loads(answer[0][0].as_py())


def test_an_id_with_three_decimals_is_copied_as_it_is(tmp_path, forest):
    NEW[:2].assign(patient=[1.234, 1.5]).to_json(tmp_path / "in", orient="records", lines=True)
    weald.score(forest, tmp_path / "in", tmp_path / "out.parquet", ids=["patient"])
    assert list(pd.read_parquet(tmp_path / "out.parquet").patient) == ["1.234", "1.5"]
