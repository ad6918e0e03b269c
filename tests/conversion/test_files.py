import contextlib
import pickle
import subprocess
import sys

import catboost
import joblib
import lightgbm
import numpy as np
import onnx
import pytest
import xgboost
from sklearn.tree import DecisionTreeClassifier

import weald
from tests.conversion import test_lightgbm, test_onnx, test_xgboost
from tests.conversion.agreement import assert_agrees, data, edge_rows, published
from tests.outside import shared_file
from weald.errors import ConversionError

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.mark.parametrize(
    "name",
    [
        "airline",
        "constant_tree",
        "dart_breast_cancer",
        "multiclass",
        "sparse_categorical",
        "toy_categorical",
    ],
)
def test_other_peoples_lightgbm(name):
    path = shared_file(f"models/lgb_{name}.txt")
    forest, booster = published(path), lightgbm.Booster(model_file=path)
    test_lightgbm.assert_booster_agrees(booster, forest, edge_rows(forest, 300))


@pytest.mark.parametrize("name", ["ruby", "toy_categorical"])
def test_other_peoples_xgboost(name):
    path = shared_file(f"models/xgb_{name}.json")
    forest = published(path)
    test_xgboost.assert_booster_agrees(xgboost.Booster(model_file=path), forest, edge_rows(forest))


@pytest.mark.parametrize("name", ["lightgbm", "randomforest", "xgb"])
def test_other_peoples_onnx(name):
    path = shared_file(f"models/onnx_{name}.onnx")
    test_onnx.assert_runtime_agrees(onnx.load(path), published(path))


def test_other_peoples_catboost():
    path = shared_file("models/cb_regressor.cbm")
    forest = published(path)
    assert_agrees(catboost.CatBoostRegressor().load_model(path), forest, edge_rows(forest))


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("xgb_legacy_mushroom.model", r"old binary format.*save_model\('model.json'\)"),
        *[(f"cb_{name}.cbm", "categorical") for name in ("multiclass", "titanic", "uncertainty")],
    ],
)
def test_other_peoples_files_that_are_refused(name, cause):
    with pytest.raises(ConversionError, match=f"{name}: .*{cause}"):
        weald.convert(shared_file(f"models/{name}"))


class Marker:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return self.path.touch, ()


@pytest.mark.parametrize("protocol", [0, 2, 5])
def test_a_pickle_is_never_opened_implicitly(tmp_path, protocol):
    (path := tmp_path / "model.json").write_bytes(pickle.dumps(Marker(tmp_path / "ran"), protocol))
    with pytest.raises(ConversionError, match="pickle"):
        weald.convert(path)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("compress", [0, 3, "gzip", "bz2", "xz", "lzma"])
def test_a_trusted_pickle_is_a_live_model(tmp_path, compress):
    X, y = data(0, "words")
    joblib.dump(model := DecisionTreeClassifier().fit(X, y), path := tmp_path / "model", compress)
    with pytest.raises(ConversionError, match="--trust-pickle"):
        weald.convert(path)
    forest = published(path, trust_pickle=True)
    assert forest.model.origin.details["checked_rows"] > 0
    assert_agrees(model, forest, X)


@pytest.fixture(scope="module")
def saved():
    X, y = data(1, "value")
    booster = test_xgboost.train(X, y)
    return {
        "json": bytes(booster.save_raw("json")),
        "ubj": bytes(booster.save_raw("ubj")),
        "txt": lightgbm.train({"verbose": -1}, lightgbm.Dataset(X, y), 3)
        .model_to_string()
        .encode(),
        "onnx": test_onnx.stump().SerializeToString(),
    }


@pytest.mark.parametrize("kind", ["json", "ubj", "txt", "onnx"])
def test_damaged_files_are_refused_cleanly(saved, kind, tmp_path):
    content, path, rng = saved[kind], tmp_path / "model", np.random.default_rng(0)
    for end in np.linspace(0, len(content) - 35, 40).astype(int):
        path.write_bytes(content[:end])
        with pytest.raises(ConversionError):
            weald.convert(path)
    for at in rng.integers(len(content), size=100):
        path.write_bytes(content[:at] + bytes([rng.choice(list(b"-019.\xff"))]) + content[at + 1 :])
        with contextlib.suppress(ConversionError), np.errstate(all="ignore"):
            forest = weald.convert(path)
            assert len(forest.margin(np.zeros((1, len(forest.schema.features))))) == 1


@pytest.mark.parametrize(
    ("content", "cause"),
    [(b"a,b\n1,2\n", "no model file"), (b'{"tree_info": []}', "a dump"), (b"CBM1..", "CatBoost")],
)
def test_other_files(tmp_path, content, cause):
    with pytest.raises(ConversionError, match="cannot be read"):
        weald.convert(tmp_path / "model")
    (tmp_path / "model").write_bytes(content)
    with pytest.raises(ConversionError, match=cause):
        weald.convert(tmp_path / "model")


def test_files_are_read_without_their_libraries(saved, tmp_path):
    for kind in ("json", "ubj", "txt"):
        (tmp_path / kind).write_bytes(saved[kind])
    script = """if True:
        import sys, weald
        for kind in ("json", "ubj", "txt"):
            weald.convert(kind)
        assert not {"sklearn", "xgboost", "lightgbm", "catboost", "onnx"} & set(sys.modules)
    """
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
