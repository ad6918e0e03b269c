"""False alarms and detection of `forest.drift`, by simulation. docs/drift.md reports the results.

    WEALD_TEST_DATA=... python -m benchmarks.drift_study [--splits 20] [--evidently]

Each split trains a model, gives it its own training rows as the reference, and draws windows from
the other rows. Splits take turns with an unpruned random forest, XGBoost and LightGBM.
"""

import argparse
import os
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
import xgboost
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

import weald
from benchmarks.report import table

WINDOWS = {50: 50, 250: 30, 1000: 15, 10_000: 3, 100_000: 1}  # rows: how many a split
FAULTY_WINDOWS = 10
EVIDENTLY_ROWS = 50, 250, 1000, 10_000
NARROW = 20  # features; with more, Evidently takes seconds a window

Rows = pd.DataFrame | np.ndarray


@dataclass
class Split:
    training: pd.DataFrame
    labels: np.ndarray
    window: Callable[[int], pd.DataFrame]


def synthetic(features: int, rng: np.random.Generator) -> Split:
    """Gaussian features, of which the first two are correlated at 0.7, and one category."""

    def draw(rows: int) -> pd.DataFrame:
        X = rng.standard_normal((rows, features - 1), np.float32)
        X[:, 1] = 0.7 * X[:, 0] + np.sqrt(0.51) * X[:, 1]
        room = pd.Categorical.from_codes(rng.integers(8, size=rows), list("ABCDEFGH"))
        return pd.DataFrame(X).add_prefix("x").assign(room=room)

    X = draw(2000)
    signal = X["x0"] + X["x1"] + X["x2"] + X["x3"] * X["x4"] + (X["room"] == "A")
    return Split(X, (signal + rng.normal(size=len(X)) > 0).to_numpy(int), draw)


def real(name: str, rng: np.random.Generator) -> Split:
    """Half the table trains. Windows repeat rows of the other half only if they outnumber it."""
    X, y = read_table(name)
    training, rest = np.array_split(rng.permutation(len(X)), 2)

    def draw(rows: int) -> pd.DataFrame:
        return X.iloc[rng.choice(rest, rows, replace=rows > len(rest))].reset_index(drop=True)

    return Split(X.iloc[training], y.to_numpy()[training], draw)


@cache
def read_table(name: str) -> tuple[pd.DataFrame, pd.Series]:
    def read(file: str, **options: object) -> pd.DataFrame:
        return pd.read_csv(Path(os.environ["WEALD_TEST_DATA"]) / "data" / file, **options)

    if name == "NHANES":
        y = read("NHANESI_subset_y.csv")["y"]
        X = read("NHANESI_subset_X.csv", index_col=0)
        return X, (y > 0).astype(int)
    if name == "Spam":
        frame = read("spam.csv").drop(columns="test")
        return frame.drop(columns="spam"), frame["spam"]
    if name == "T cells":
        frame = read("cellprofiler_feature.csv")
        return frame.drop(columns="class"), frame["class"].astype("category").cat.codes
    if name == "Quasars":
        frame = read("SDSS_QSO.tab.gz", sep=r"\s+")
        return frame.filter(like="_mag"), frame["z"]
    frame = read("covid_testing_deid.csv")
    texts = ["gender", "clinic_name", "demo_group", "payor_group", "patient_class"]
    numbers = ["age", "drive_thru_ind", "orderset", "col_rec_tat", "rec_ver_tat"]
    X = frame[texts + numbers].astype(dict.fromkeys(texts, "category"))
    return X, (frame["result"] == "positive").astype(int)


DATA = {f"Synthetic, {width}": partial(synthetic, width) for width in (10, 100, 500)} | {
    name: partial(real, name) for name in ("Hospital", "Quasars", "NHANES", "Spam", "T cells")
}


def categories_of(X: pd.DataFrame) -> list[str]:
    return list(X.select_dtypes("category"))


def train(split: Split, turn: int) -> tuple[weald.Forest, Callable[[pd.DataFrame], Rows]]:
    """A monitored forest, and what its rows must go through: text goes only to LightGBM."""
    regression = split.labels.dtype.kind == "f"
    if turn % 3 == 0:
        kind = RandomForestRegressor if regression else RandomForestClassifier
        model = kind(20, max_features="sqrt", max_samples=min(len(split.labels), 8000))
    elif turn % 3 == 1:
        kind = xgboost.XGBRegressor if regression else xgboost.XGBClassifier
        model = kind(n_estimators=50, max_bin=64, n_jobs=1)
    else:
        kind = lightgbm.LGBMRegressor if regression else lightgbm.LGBMClassifier
        model = kind(n_estimators=50, max_bin=63, n_jobs=1, verbose=-1)

    def prepare(X: pd.DataFrame) -> Rows:
        if turn % 3 == 2 and categories and X.shape[1] <= NARROW:
            return X
        return X.assign(**{name: X[name].cat.codes for name in categories}).to_numpy(np.float32)

    categories = categories_of(split.training)
    model.set_params(random_state=turn).fit(prepare(split.training), split.labels)
    return weald.convert(model).with_reference(prepare(split.training), split.labels), prepare


def faults(
    split: Split, forest: weald.Forest, rng: np.random.Generator
) -> Iterator[tuple[str, str | None, pd.DataFrame]]:
    """Each fault's name, the feature to blame, and a window that has the fault."""
    training = split.training
    ranked = list(training.columns[np.argsort(-forest.watcher.reliance, kind="stable")])
    numbers = [name for name in ranked if name not in categories_of(training)]
    related = training[numbers[:10]].corr("spearman").abs().to_numpy() * np.tri(
        len(numbers[:10]), k=-1
    )
    for _ in range(FAULTY_WINDOWS):
        name, X = rng.choice(numbers[:5]), split.window(250)
        yield "Half sigma", name, X.assign(**{name: X[name] + training[name].std() / 2})
        yield "20% blank", name, X.assign(**{name: X[name].mask(X.index < 50)})
        for factor in (2.2, 10):
            yield f"Unit times {factor}", name, X.assign(**{name: X[name] * factor})
        if categories_of(training):
            name = rng.choice(categories_of(training))
            column = X[name].cat.add_categories("new").mask(X.index < 25, "new")
            yield "New category", name, X.assign(**{name: column})
        if related.max() >= 0.5:
            name = numbers[rng.choice(np.unravel_index(related.argmax(), related.shape))]
            X = split.window(1000)
            yield "Shuffled", None, X.assign(**{name: rng.permutation(X[name])})


def evidently_alarms(reference: pd.DataFrame, window: pd.DataFrame) -> tuple[bool, bool]:
    """With its defaults: whether any column drifted, and whether the data set (half) did."""
    os.environ["DO_NOT_TRACK"] = "1"
    from evidently import Report
    from evidently.metrics import DriftedColumnsCount

    plain = dict.fromkeys(categories_of(reference), object)
    run = Report([DriftedColumnsCount()]).run(window.astype(plain), reference.astype(plain))
    share = run.dict()["metrics"][0]["value"]["share"]
    return share > 0, share >= 0.5


def study(names: list[str], splits: int, evidently: bool) -> dict[str, dict]:
    """For each table of results, its outcomes by row and column."""
    results: dict[str, dict] = defaultdict(lambda: defaultdict(lambda: defaultdict(list)))
    for name in names:
        for turn in range(splits):
            rng = np.random.default_rng([list(DATA).index(name), turn])
            split = DATA[name](rng)
            forest, prepare = train(split, turn)
            compared = evidently and split.training.shape[1] <= NARROW
            for rows, windows in WINDOWS.items():
                for number in range(windows):
                    X = split.window(rows)
                    alarm = forest.drift(prepare(X)).alarm
                    results["False alarms"][name][f"{rows:,} rows"].append(alarm)
                    if compared and number == 0 and rows in EVIDENTLY_ROWS:
                        alarms = (alarm, *evidently_alarms(split.training, X))
                        judges = ("Weald", "Evidently, any column", "Evidently, data set")
                        for judge, raised in zip(judges, alarms, strict=True):
                            results["On the same windows"][judge][f"{rows:,} rows"].append(raised)
            for fault, blamed, X in faults(split, forest, rng):
                report = forest.drift(prepare(X))
                names = dict(zip(split.training, forest.schema.names, strict=True))
                right = blamed is None or report.features[:1] == [names[blamed]]
                results["Detection"][name][fault].append(report.alarm and right)
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="*", default=list(DATA), help=f"of {list(DATA)}")
    parser.add_argument("--splits", type=int, default=20)
    parser.add_argument("--evidently", action="store_true", help="needs the evidently package")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", RuntimeWarning)
    for title, outcomes in study(arguments.data, arguments.splits, arguments.evidently).items():
        columns = list(dict.fromkeys(column for row in outcomes.values() for column in row))
        rows = [
            [name, *(f"{np.mean(row[column]):.1%}" if column in row else "" for column in columns)]
            for name, row in outcomes.items()
        ]
        print(table([title, *columns], rows), end="\n\n")


if __name__ == "__main__":
    main()
