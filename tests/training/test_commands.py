import signal
import subprocess
import sys

import joblib
import pandas as pd
import pytest
from sklearn.tree import DecisionTreeClassifier

import weald
from tests.wards import stays
from weald_server.command import main

X, TARGETS = stays()


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("WEALD_REGISTRY", "registry")
    table = X.assign(Outcome=TARGETS["two"], row=X.index)
    table.to_csv("stays.csv", sep=";", decimal=",", index=False)

    def run(line):
        monkeypatch.setattr(sys, "argv", ["weald", *line.split()])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, "".join(capsys.readouterr())

    handler = signal.getsignal(signal.SIGTERM)
    yield run
    signal.signal(signal.SIGTERM, handler)


def test_the_library_imports_no_trainer_and_no_arrow():
    code = "import sys, weald; print({'sklearn', 'pyarrow', 'ray'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_from_a_table_to_scores(run, tmp_path):
    train = "train stays.csv --target outcome --name m --trees 20 --class-weights yes=2"
    status, shown = run(train)
    assert status == 1
    assert "'row' looks like an id" in shown
    assert "Publishing is stopped" in (tmp_path / "m-report.html").read_text("utf-8")
    assert not (tmp_path / "registry").exists()

    status, shown = run(f"{train} --drop row --split-features 0.5")
    assert status == 0
    assert all(
        words in shown for words in ("held-out", "true \\ predicted", "Published m version 1")
    )
    assert run(train)[0] == 1
    assert "Published as version 1" in (tmp_path / "m-report.html").read_text("utf-8")

    assert run("score stays.csv --name m --id row --output out.csv")[0] == 0
    assert list(pd.read_csv("out.csv").prediction) == list(weald.load("registry", "m").predict(X))

    X.assign(dose=X.dose * 1000).to_parquet("moved.parquet")
    X[:5].to_parquet("few.parquet")
    for table, expected, words in (
        ("stays.csv", 0, "No drift in 300 rows"),
        ("moved.parquet", 3, "Drift in 300 rows: dose"),
        ("few.parquet", 4, "Too few rows"),
    ):
        status, shown = run(f"drift {table} --name m")
        assert status == expected
        assert words in shown


def test_a_tree_is_drawn_with_names_as_text(run):
    table = {
        "ward\x1b[2J": ["a", "a", "a", "a", "b", "b", "c", "c"] * 2,
        "age": [1, 1, 1, 2, 1, 1, 1, 1] * 2,
        "y": ["ill", "ill", "ill", "well", "well", "well", "well", "well"] * 2,
    }
    weald.train(table, "y", method="tree", registry="registry", name="m")
    assert run("inspect --name m --tree 0")[1].splitlines() == [
        "Is ward\\x1b[2J 'a'?",
        "├─ yes: Is age above 1.5?",
        "│  ├─ yes: well (100%), weight 2",
        "│  └─ no, or missing: ill (100%), weight 6",
        "└─ no, or missing: well (100%), weight 8",
    ]
    assert "├─ yes: ... 2 leaves" in run("inspect --name m --tree 0 --depth 1")[1]
    assert "from 0 to 0" in run("inspect --name m --tree 1")[1]


def test_publish_reads_the_reference_as_the_model_needs_it(run):
    numbers = X[["age", "dose"]].rename(columns=str.upper)
    joblib.dump(DecisionTreeClassifier().fit(numbers, TARGETS["two"]), "tree.joblib")
    command = "publish tree.joblib --trust-pickle --name m --reference stays.csv --target outcome"
    assert run(command)[0] == 0
    forest = weald.load("registry", "m")
    assert forest.model.reference.loss.mean < 0.01
    assert not forest.drift(numbers).alarm
