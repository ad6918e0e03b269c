"""The accuracy figures of docs/training.md: python -m benchmarks.training_study DATA_DIRECTORY."""

import sys
from pathlib import Path

import numpy as np
from sklearn.ensemble import IsolationForest
from sklearn.metrics import roc_auc_score

import weald
from benchmarks.report import table
from weald.tables import read_table


def methods(data: Path) -> str:
    rows = []
    for method in ("tree", "forest", "extra-trees", "bagging", "adaboost", "vadaboost", "boosting"):
        report = weald.train(data / "spam.csv", "spam", test_column="test", method=method).report
        errors = {name: f"{score.error:.1%}" for name, score in report.scores.items()}
        rows.append(
            [method, *(errors.get(name, "") for name in ("training", "out-of-bag", "test"))]
        )
    return table(["Method", "Training error", "Out-of-bag error", "Test error"], rows)


def planted_outliers(data: Path, seed: int) -> tuple[float, float]:
    """The AUC of the unsupervised forest and of an isolation forest, on their training rows."""
    columns, rng = read_table(data / "SDSS_ptsrc_train.tab.gz"), np.random.default_rng(1000 + seed)
    del columns["Class"]
    real = len(columns["u_g"])
    rows = {name: np.append(own, rng.choice(own, real // 100)) for name, own in columns.items()}
    planted = np.arange(real + real // 100) >= real
    forest = weald.train(rows, unsupervised=True, seed=seed).forest.with_reference(rows)
    matrix = np.column_stack(list(rows.values()))
    isolation = -IsolationForest(random_state=seed).fit(matrix).score_samples(matrix)
    return roc_auc_score(planted, forest.outlier_score(rows)), roc_auc_score(planted, isolation)


def outliers(data: Path) -> str:
    aucs = np.array([planted_outliers(data, seed) for seed in range(10)])
    names = ("`--unsupervised`", "Isolation forest")
    rows = [
        [name, f"{own.mean():.3f}", f"{own.min():.3f}"]
        for name, own in zip(names, aucs.T, strict=True)
    ]
    return table(["", "Mean AUC", "Lowest"], rows)


def variance_penalties(data: Path) -> str:
    """Ten random halvings of each table, the same for every penalty."""
    penalties, rows = (0, 0.5, 1), []
    for file, target in (("spam.csv", "spam"), ("cellprofiler_feature.csv", "class")):
        columns, errors = read_table(data / file), np.empty((10, len(penalties)))
        for seed, at in np.ndindex(errors.shape):
            columns["test"] = np.random.default_rng(seed).permutation(len(columns[target])) % 2
            errors[seed, at] = weald.train(
                columns,
                target,
                test_column="test",
                method="vadaboost",
                variance_penalty=penalties[at],
            ).report.error
        spreads = 200 * (errors - errors[:, :1]).std(axis=0, ddof=1) / np.sqrt(len(errors))
        cells = zip(errors.mean(axis=0), spreads, strict=True)
        rows.append([file, *(f"{e:.2%}" + (f" ± {s:.2f}" if s else "") for e, s in cells)])
    return table(["", "λ = 0 (AdaBoost)", "λ = 0.5", "λ = 1"], rows)


if __name__ == "__main__":
    for study in (methods, outliers, variance_penalties):
        print(study(Path(sys.argv[1])), end="\n\n", flush=True)
