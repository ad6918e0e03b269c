"""False alerts, and the naming of a harmful feature, by simulation, for docs/monitoring.md.

    WEALD_TEST_DATA=... python -m benchmarks.monitor_study [--splits 20] [--only STUDY]

Models take turns between a random forest, XGBoost and LightGBM, and no baseline is held out.
"""

import argparse
from collections.abc import Iterable, Iterator
from itertools import pairwise

import lightgbm
import numpy as np
import pandas as pd
import xgboost
from sklearn.ensemble import RandomForestRegressor

import weald
from benchmarks import drift_study
from benchmarks.report import table
from weald.analysis.alarm import Alarm
from weald.analysis.feedback import Grader, Sums, Verdict, judge, next_baseline
from weald_server.monitor.drift import report_severity
from weald_server.settings import Settings

MONTH = 30 * 86_400
ROOM = 0  # the column
ROOM_EFFECTS = np.array([-0.5, 0.5, -1.2, -0.8, 0.0, 0.2, 0.8, 1.2])  # the first two are swapped
WINDOW, A_DAY, LATE_DAYS = 500, 100, 30


def surgeries(rows: int, rng: np.random.Generator, swapped: bool = False) -> tuple:
    """Simulated: eight equally used rooms, nine other features, and noise with a sigma of 1."""
    X, room = rng.standard_normal((rows, 10)), rng.integers(8, size=rows)
    y = ROOM_EFFECTS[room] + 1.5 * X[:, 1] + X[:, 2] + (X[:, 3] > 0) + rng.standard_normal(rows)
    X[:, ROOM] = np.where(swapped & (room < 2), 1 - room, room)
    return X, y


def trained(X: np.ndarray, y: np.ndarray, turn: int) -> weald.Forest:
    models = (
        RandomForestRegressor(20, min_samples_leaf=5, max_features=0.5, random_state=0),
        xgboost.XGBRegressor(n_estimators=80, max_depth=3, learning_rate=0.15, n_jobs=1),
        lightgbm.LGBMRegressor(n_estimators=60, num_leaves=12, n_jobs=1, verbose=-1),
    )
    return weald.convert(models[turn % 3].fit(X, y))


def graded(forest: weald.Forest, X: object, y: np.ndarray, bins: tuple | None = None) -> Sums:
    grader = Grader(forest)
    return grader.grade(forest.encode(X), grader.truth(y, len(y)), bins=bins)


def verdicts(windows: Iterable[Sums]) -> list[Verdict]:
    found, baseline = [], None
    for window in windows:
        found.append(judge(window, baseline))
        baseline = next_baseline(baseline, window, found[-1])
    return found


def one_version(turn: int, rng: np.random.Generator) -> tuple[list[Verdict], list[Verdict]]:
    """Verdicts before and after the swap. In every other split the baseline is one window."""
    forest, calm = trained(*surgeries(5000, rng), turn), 1 if turn % 2 else 11
    found = verdicts(graded(forest, *surgeries(WINDOW, rng, n >= calm)) for n in range(calm + 10))
    return found[1:calm], found[calm:]


def retrained(turn: int, rng: np.random.Generator) -> tuple[list[Verdict], list[Verdict]]:
    """A new version each week, from the last 50 days of outcomes that have come, 30 days late.

    The swap is on day 25. Later versions are trained on it, so the study ends before they are.
    """
    first, swap, end = 50 + LATE_DAYS, 25, 25 + LATE_DAYS
    parts = [surgeries(A_DAY, rng, day - first >= swap) for day in range(first + end)]
    X, y = map(np.concatenate, zip(*parts, strict=True))
    days, bins = [], None
    for day in range(end):
        if day % 7 == 0:
            known = slice(day * A_DAY, (day + first - LATE_DAYS) * A_DAY)
            forest = trained(X[known], y[known], turn)
            bins = bins or Grader(forest).bins
        days.append(graded(forest, *parts[first + day], bins))
    step = WINDOW // A_DAY
    found = verdicts(sum(days[n + 1 : n + step], days[n]) for n in range(0, end, step))
    return found[1 : swap // step], found[swap // step :]


def swap_study(splits: int) -> Iterator[list[str]]:
    for name, study in (("One version", one_version), ("Weekly retraining", retrained)):
        runs = [study(turn, np.random.default_rng(turn)) for turn in range(splits)]
        calm, swapped = ([each for run in runs for each in run[side]] for side in (0, 1))
        yield [
            name,
            share([each.severity >= 1 for each in calm]),
            share([each.hurting[:1] == (ROOM,) for each in swapped]),
            share([each.loss_severity >= 1 for each in swapped]),
        ]


def alerts(severities: Iterable[float]) -> int:
    alarms = [Alarm()]
    for severity in severities:
        alarms.append(alarms[-1].after(severity))
    return sum(new.raised > old.raised for old, new in pairwise(alarms))


def alert_study(splits: int) -> Iterator[list[str]]:
    """A month of the most windows that the default settings allow, shared among the splits."""
    settings = Settings()
    drift_windows = round(MONTH / settings.drift_window_seconds / splits)
    outcome_windows = round(MONTH / settings.outcome_window_seconds / splits)
    for name in ("Synthetic, 10", "Synthetic, 100", "Hospital", "NHANES", "Spam"):
        drift, outcomes = [], []
        for turn in range(splits):
            rng = np.random.default_rng(turn)
            split = drift_study.DATA[name](rng)
            forest, prepare = drift_study.train(split, turn)
            X, y = unseen(name, split, rng)
            rows = forest.encode(prepare(X))
            # Small windows fail by their own luck, and large ones by the reference's.
            size = settings.drift_window_rows * (1, 8)[turn % 2]
            drawn = (rng.choice(len(y), size, size > len(y)) for _ in range(drift_windows))
            drift.append([report_severity(forest.drift(rows[each])) for each in drawn])
            grader, size = Grader(forest), settings.outcome_window_rows
            truth = grader.truth(y, len(y))
            drawn = (rng.choice(len(y), size, False) for _ in range(outcome_windows))
            windows = (grader.grade(rows[each], truth[each], explained=64) for each in drawn)
            outcomes.append([each.severity for each in verdicts(windows)])
        yield [name] + [
            cell
            for runs in (drift, outcomes)
            for cell in (share(np.ravel(runs) >= 1), str(sum(map(alerts, runs))))
        ]


def unseen(name: str, split: drift_study.Split, rng: np.random.Generator) -> tuple:
    """Rows that the model was not trained on, with their labels."""
    if name.startswith("Synthetic"):
        fresh = [drift_study.DATA[name](rng) for _ in range(10)]
        X = pd.concat([each.training for each in fresh])
        return X, np.concatenate([each.labels for each in fresh])
    X, y = drift_study.read_table(name)
    return X.drop(split.training.index), y.drop(split.training.index).to_numpy()


def share(flags: object) -> str:
    return f"{np.mean(flags):.1%} of {np.size(flags):,}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--splits", type=int, default=20)
    parser.add_argument("--only", choices=["swap", "alerts"])
    arguments = parser.parse_args()
    if arguments.only != "alerts":
        head = ["", "Fail before the swap", "Name the room first", "Fail on the loss alone"]
        print(table(head, list(swap_study(arguments.splits))), end="\n\n")
    if arguments.only != "swap":
        head = ["", "Drift windows that fail", "Alerts", "Outcome windows that fail", "Alerts"]
        print(table(head, list(alert_study(arguments.splits))))


if __name__ == "__main__":
    main()
