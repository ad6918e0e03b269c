"""Small random data, rows that sit on thresholds, and the comparison with a library's answers."""

import tempfile

import numpy as np
import pandas as pd
import pytest

import weald
from weald.errors import RowError


def data(seed, task="binary", gaps=False, rows=240):
    """One-decimal numbers, which float32 cannot hold, so that rounding matters."""
    rng = np.random.default_rng(seed)
    X = (rng.normal(size=(rows, 4)) * [1, 10, 1, 100]).round(1)
    signal = X[:, 0] + X[:, 1] / 10 * X[:, 2] + X[:, 3] / 200 + rng.normal(size=rows) / 2
    if gaps:
        X[:, :3][rng.random((rows, 3)) < 0.15] = np.nan
        signal += 2 * np.isnan(X[:, 2])
    return X, target(signal, task)


def target(signal, task):
    three = np.digitize(signal, np.quantile(signal, [0.3, 0.7]))
    return {
        "value": signal,
        "positive": np.exp(signal / 3),
        "share": 1 / (1 + np.exp(-signal)),
        "values": np.column_stack([signal, np.cos(signal)]),
        "binary": (three == 2).astype(int),
        "three": three,
        "words": np.array(["low", "mid", "high"])[three],
        "yes_no": np.array(["no", "no", "yes"])[three],
        "flags": np.column_stack([three == 0, signal > np.median(signal)]).astype(int),
        "mixed": np.column_stack([three == 0, three * 10]),
    }[task]


def patients(seed, task="binary", rows=300):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "age": rng.normal(60, 15, rows).round(1),
            "ward": rng.choice(["icu", "er", "day", "rare"], rows, p=[0.4, 0.3, 0.27, 0.03]),
            "heart rate": rng.normal(0, 2, rows).round(),
            "site": rng.choice([40, 7, 19, 300], rows),
        }
    )
    signal = frame.age / 15 + 2 * (frame.ward == "er") + frame.site % 3 + frame["heart rate"] / 2
    for name in ("age", "ward"):
        frame[name] = frame[name].mask(rng.random(rows) < 0.1)
    signal += frame.age.isna() - 1.5 * frame.ward.isna()
    return frame, target(signal.to_numpy(), task)


def edge_columns(forest, count, seed):
    """Each threshold, its float64 and float32 neighbours, and every odd value that Weald takes."""
    rng, trees, columns = np.random.default_rng(seed), forest.model.trees, {}
    for index, feature in enumerate(forest.schema.features):
        odd = [np.nan] * 4 * feature.allow_missing
        if feature.kind == "category":
            pool = list(feature.categories)
            if feature.allow_unseen:
                odd += ["never seen"] if feature.is_text else [-1, -0.5, 0.5, 2.7, 1e6]
        else:
            at = trees.threshold[trees.feature == index]
            at = np.append(at[np.abs(at) < 1e30], 0.0)
            pool = [at, at.astype(np.float32)]
            pool = np.concatenate(
                pool + [np.nextafter(each, end) for each in pool for end in (-np.inf, np.inf)]
            )
            odd += [end for end in feature.valid_range if np.isinf(end)] + [0.0, 1e-36, -1e-36]
            for end in feature.missing_range or ():
                odd += [end, np.nextafter(end, np.inf), np.nextafter(end, -np.inf)]
        kind = object if feature.is_text else float
        column = rng.choice(np.array(pool, kind), count)
        if odd:
            column = np.where(
                rng.random(count) < 0.15, rng.choice(np.array(odd, kind), count), column
            )
        columns[feature.name] = column
    return columns


def edge_rows(forest, count=600, seed=0):
    return np.column_stack(list(edge_columns(forest, count, seed).values()))


def edge_frame(forest, count=600, seed=0):
    return pd.DataFrame(edge_columns(forest, count, seed))


def assert_close(ours, theirs, float32=False):
    theirs = np.asarray(theirs, float)
    tolerance = {"rtol": 1e-5, "atol": 2e-6} if float32 else {"rtol": 1e-9, "atol": 1e-12}
    np.testing.assert_allclose(np.reshape(ours, theirs.shape), theirs, **tolerance)


def assert_same_leaves(forest, X, theirs):
    np.testing.assert_array_equal(forest.leaves(X), np.reshape(theirs, (len(X), -1)))


def assert_agrees(model, forest, X, float32=False):
    """For anything with scikit-learn's methods."""
    if forest.schema.task == "regression":
        assert_close(forest.predict(X), model.predict(X), float32)
        return
    ours, theirs = forest.predict_proba(X), model.predict_proba(X)
    for one, other in (
        zip(ours, theirs, strict=True) if isinstance(theirs, list) else [(ours, theirs)]
    ):
        assert_close(one, other, float32)
    labels = model.predict(X)
    # Sums in float32 may break a near-tie either way.
    clear = np.diff(np.sort(theirs)[:, -2:])[:, 0] > 1e-6 if float32 else slice(None)
    np.testing.assert_array_equal(forest.predict(X).reshape(labels.shape)[clear], labels[clear])


def published(model, **options):
    """The model after the check at publish and a trip through its file."""
    with tempfile.TemporaryDirectory() as registry:
        return weald.load(registry, "m", weald.publish(registry, "m", model, **options))


def assert_same_refusals(model, forest, row):
    """Puts each odd value into each column of one row."""
    for index, name in enumerate(forest.schema.names):
        for value in (np.nan, np.inf, -np.inf, 1e39):
            X = np.array([row, row])
            X[1, index] = value
            try:
                model.predict(X)
            except ValueError:
                with pytest.raises(RowError, match=f"row 1, feature '{name}'"):
                    forest.predict(X)
            else:
                np.testing.assert_allclose(forest.predict(X), model.predict(X), rtol=1e-5)
