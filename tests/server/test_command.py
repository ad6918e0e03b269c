import subprocess
import sys
from importlib.metadata import version

import joblib
import numpy as np
from sklearn.ensemble import RandomForestClassifier
from sklearn.tree import DecisionTreeClassifier

import weald
from tests.serving import WEALD


def run(*arguments):
    return subprocess.run([WEALD, *map(str, arguments)], capture_output=True, text=True)


def test_help_imports_nothing_heavy():
    code = "import sys, weald_server.command; print({'numpy', 'grpc'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_publish_opens_a_pickle_only_when_trusted(tmp_path):
    X = np.random.default_rng(0).normal(size=(80, 2))
    y = X[:, 0] > 0
    saved, table, registry = tmp_path / "m.joblib", tmp_path / "t.csv", tmp_path / "registry"
    joblib.dump(DecisionTreeClassifier().fit(X, y * 1), saved)
    np.savetxt(table, np.column_stack([X, y]), "%g", ",", header="x0,x1,y", comments="")
    publish = "publish", saved, "--registry", registry, "--name", "m"

    refused = run(*publish)
    assert (refused.returncode, refused.stderr.count("\n"), registry.exists()) == (1, 1, False)
    done = run(*publish, "--trust-pickle", "--reference", table, "--target", "y")
    assert done.stdout == "Published m version 1. It is live.\n", done.stderr
    assert weald.load(registry, "m").model.reference.rows == 80


def test_publish_takes_the_real_class_as_the_model_has_it(tmp_path):
    X, saved = np.arange(20.0)[:, None], tmp_path / "m.joblib"
    joblib.dump(RandomForestClassifier(2).fit(X, np.arange(20.0) // 10), saved)
    publish = "publish", saved, "--registry", tmp_path, "--name", "m", "--trust-pickle"
    done = run(*publish, "--real-class", "1")
    assert not done.returncode, done.stderr
    assert weald.load(tmp_path, "m").model.real_class == 1


def test_publish_takes_ids_as_written_and_labels_as_the_model_has_them(tmp_path):
    X = np.arange(20.0)[:, None]
    saved, table = tmp_path / "m.joblib", tmp_path / "t.csv"
    joblib.dump(DecisionTreeClassifier().fit(X, np.arange(20) % 2), saved)
    table.write_text("mrn,age,y\n" + "".join(f"{n:04},{n},{n % 2}\n" for n in range(20)))
    done = run(
        *("publish", saved, "--registry", tmp_path, "--name", "m", "--trust-pickle"),
        *("--reference", table, "--target", "y", "--id", "mrn", "--keep-rows"),
    )
    assert not done.returncode, done.stderr
    found = weald.load(tmp_path, "m").neighbors([[7]], 1)
    assert repr((found.ids.item(), found.labels.item())) == "('0007', 1)"


def test_version():
    assert run("--version").stdout == f"weald {version('weald')}\n"
