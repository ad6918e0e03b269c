"""The accuracy figures of docs/noise.md and docs/robustness.md. They do not depend on timing.

Run `python -m benchmarks.noise_study [synthetic] [quasars] [robust]`. The last two read
WEALD_TEST_DATA. The reference implementation is measured if `PRF` can be imported.
"""

import os
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.datasets import load_breast_cancer, make_classification
from sklearn.ensemble import (
    HistGradientBoostingClassifier,
    RandomForestClassifier,
    RandomForestRegressor,
)

import weald
from benchmarks import report

TREES, SEEN, UNSEEN, FEATURES = 25, 2000, 3000, 15
NAMES = [f"x{at}" for at in range(FEATURES)]


def synthetic(seed: int, noise: float, doubt: float) -> tuple[np.ndarray, ...]:
    """Values, their errors, true classes, and the training labels with their chance of being 1."""
    rng = np.random.default_rng(seed)
    X, y = make_classification(SEEN + UNSEEN, FEATURES, n_informative=10, random_state=seed)
    sigma = noise * X.std(axis=0) * rng.random(X.shape)
    flipping = doubt * rng.random(SEEN)
    labels = y[:SEEN] ^ (rng.random(SEEN) < flipping)
    return X + sigma * rng.normal(size=X.shape), sigma, y, labels, abs(labels - flipping)


def fit_both(X: np.ndarray, sigma: np.ndarray, labels: np.ndarray, chance: np.ndarray) -> tuple:
    """Weald's forest, and the reference's or None."""
    errors = {name: f"{name}_error" for name in NAMES}
    table = pd.DataFrame(np.hstack([X, sigma])[:SEEN], columns=[*NAMES, *errors.values()])
    forest = weald.train(
        table.assign(y=labels, chance=chance),
        "y",
        method="probabilistic-forest",
        trees=TREES,
        errors=errors,
        class_probabilities={1: "chance"},
    ).forest
    if not find_spec("PRF"):
        return forest, None
    import PRF

    np.random.seed(0)
    chances = np.column_stack([1 - chance, chance])
    return forest, PRF.prf(n_estimators=TREES).fit(X=X[:SEEN], dX=sigma[:SEEN], py=chances)


def study_synthetic() -> None:
    for noise, doubt in ((1, 0), (2, 0), (0, 0.5), (0, 1), (1, 0.5)):
        scores = []
        for seed in range(3):
            X, sigma, y, labels, chance = synthetic(seed, noise, doubt)
            forest, reference = fit_both(X, sigma, labels, chance)
            plain = RandomForestClassifier(TREES, random_state=0).fit(X[:SEEN], labels)
            answers = [plain.predict(X[SEEN:]), forest.predict(X[SEEN:], sigma=sigma[SEEN:])]
            answers += [reference.predict(X[SEEN:], sigma[SEEN:])] if reference else []
            scores.append([(each == y[SEEN:]).mean() for each in answers])
        means = " ".join(f"{mean:.1%}" for mean in np.mean(scores, axis=0))
        print(f"noise {noise}, doubt {doubt}: plain, Weald, reference: {means}", flush=True)


def data_file(name: str) -> Path:
    return Path(os.environ["WEALD_TEST_DATA"]) / "data" / name


def study_quasars() -> None:
    table = pd.read_csv(data_file("SDSS_QSO.tab.gz"), sep=r"\s+").sample(20_000, random_state=0)
    bands = [f"{band}_mag" for band in "ugriz"]
    errors = {band: f"sig_{band}" for band in bands}
    table = table[(table[[*bands, *errors.values()]] > 0).all(axis=1)]  # 0 marks a failed measure
    seen, unseen = table[:10_000], table[10_000:]
    rows, sigma = unseen[bands], unseen[list(errors.values())].to_numpy()
    plain = RandomForestRegressor(TREES, min_samples_leaf=5, random_state=0)
    options = {"method": "probabilistic-forest", "trees": TREES}
    forests = {
        "scikit-learn's forest": weald.convert(plain.fit(seen[bands], seen["z"])),
        "without errors": weald.train(seen[[*bands, "z"]], "z", **options).forest,
        "with errors": weald.train(
            seen[[*bands, *errors.values(), "z"]], "z", errors=errors, **options
        ).forest,
    }
    for name, forest in forests.items():
        misses = [forest.predict(rows, sigma=given) - unseen["z"] for given in (None, sigma)]
        rmse = [f"{(miss**2).mean() ** 0.5:.3f}" for miss in misses]
        print(f"{name}: RMSE without and with sigma on {len(rows):,} rows: {rmse}", flush=True)


def study_robust() -> None:
    spam = pd.read_csv(data_file("spam.csv")).rename(columns={"spam": "y"})
    X, y = load_breast_cancer(return_X_y=True, as_frame=True)
    cancer = X.assign(y=y, test=(np.arange(len(y)) % 3 == 0).astype(int))
    lines = []
    for name, table, share in (("Spambase", spam, 0.1), ("Breast cancer", cancer, 0.3)):
        features, is_test = table.drop(columns=["y", "test"]), table["test"] == 1
        radius = (share * features[~is_test].std()).to_dict()
        for depth in (1, 4):
            ordinary = HistGradientBoostingClassifier(max_depth=depth, early_stopping=False)
            options = {"method": "robust-boosting", "depth": depth, "radius": radius}
            line = [name, str(depth)]
            for forest in (
                weald.convert(ordinary.fit(features[~is_test], table["y"][~is_test])),
                weald.train(table, "y", test_column="test", **options).forest,
            ):
                wrong = forest.predict(features[is_test]) != table["y"][is_test]
                result = forest.verify(features[is_test], radius)
                line += [f"{wrong.mean():.1%}", f"{(wrong | ~result.robust).mean():.1%}"]
                line[-1] += f" ({result.undecided.sum()} undecided)" * bool(result.undecided.any())
            lines.append(line)
    print(report.table(["Data", "Depth", "Error", "Verified", "Robust: error", "Verified"], lines))


if __name__ == "__main__":
    studies = {"synthetic": study_synthetic, "quasars": study_quasars, "robust": study_robust}
    for chosen in sys.argv[1:] or studies:
        studies[chosen]()
