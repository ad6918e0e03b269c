"""Verify, against an exact MILP, against trying every cell, and against published bounds."""

import json
from dataclasses import replace
from itertools import product

import lightgbm
import numpy as np
import pytest
import xgboost
from scipy.optimize import Bounds, LinearConstraint, milp
from sklearn import ensemble
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import load_svmlight_file
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.tree import DecisionTreeClassifier

import weald
from tests.forests import awkward_rows, random_model
from tests.outside import shared_file
from weald.conversion.floats import just_below, through_float32
from weald.conversion.nodes import NodeTree, flatten
from weald.errors import InputError, NotApplicableError
from weald.model import Feature, Head, Model, Schema, Target

RNG = np.random.default_rng(0)
X = RNG.integers(-6, 7, size=(300, 3)) / 5
SIGNAL = X[:, 0] + X[:, 1] * X[:, 2] + 0.4 * RNG.normal(size=300)
TWO, THREE = SIGNAL > 0, np.digitize(SIGNAL, [-0.5, 0.5])
FOREST = ensemble.RandomForestClassifier(4, random_state=0)  # an even number, so that votes tie


def changed(forest, row, others, tolerance):
    before, after = forest.predict(row[None]), forest.predict(others)
    differs = before != after if tolerance is None else abs(after - before) > tolerance
    return differs.reshape(len(others), -1).any(axis=1)


def every_cell(model, row, radius):
    axes = []
    for index, feature in enumerate(model.schema.features):
        edges = [
            *model.trees.threshold[model.trees.feature == index],
            *(feature.missing_range or ()),
        ]
        near = np.array([*edges, *np.nextafter(edges, np.inf), *np.nextafter(edges, -np.inf)])
        low, high = feature.missing_range or (1, 0)
        moves = (
            feature.kind == "number" and np.isfinite(row[index]) and not low <= row[index] <= high
        )
        axes.append({row[index], *(near[abs(near - row[index]) <= radius] if moves else ())})
    return np.array(list(product(*axes)))


def check(forest, rows, radius, tolerance=None, complete=True):
    result = forest.verify(rows, radius, tolerance=tolerance, time_limit=60 if complete else 0.3)
    assert not (complete and result.undecided.any())
    for at, row in enumerate(rows):
        if result.robust[at]:
            assert not changed(forest, row, every_cell(forest.model, row, radius), tolerance).any()
        elif result.refuted[at]:
            assert changed(forest, row, result.counterexamples[at : at + 1], tolerance).all()
            assert not (abs(result.changes[at] - row) > radius).any()
    assert result.robust.any()
    assert result.refuted.any()


@pytest.mark.parametrize(
    ("model", "y", "tolerance"),
    [
        (DecisionTreeClassifier(random_state=0), THREE, None),
        (FOREST, TWO, None),
        (ensemble.RandomForestClassifier(6, min_samples_leaf=2, random_state=0), THREE, None),
        (FixedThresholdClassifier(FOREST, threshold=0.25), TWO, None),
        (CalibratedClassifierCV(FOREST, method="isotonic", cv=2, ensemble=False), TWO, None),
        (ensemble.GradientBoostingClassifier(n_estimators=30, max_depth=1), TWO, None),
        (ensemble.AdaBoostClassifier(n_estimators=10), TWO, None),
        (ensemble.AdaBoostRegressor(n_estimators=7, random_state=0), SIGNAL, 0.3),
        (ensemble.IsolationForest(n_estimators=3, max_samples=16, random_state=0), None, None),
        (xgboost.XGBClassifier(n_estimators=8, max_depth=3), THREE, None),
        (xgboost.XGBRegressor(n_estimators=8, objective="count:poisson"), THREE, 0.5),
        (
            lightgbm.LGBMClassifier(n_estimators=9, zero_as_missing=True, n_jobs=1, verbose=-1),
            TWO,
            None,
        ),
        (
            lightgbm.LGBMClassifier(
                n_estimators=5, objective="multiclassova", n_jobs=1, verbose=-1
            ),
            THREE,
            None,
        ),
    ],
)
def test_verdicts_agree_with_trying_every_cell(model, y, tolerance):
    check(weald.convert(model.fit(X, y)), X[:30], 0.21, tolerance)


def test_a_mean_of_calibrated_models_is_never_wrongly_robust():
    check(
        weald.convert(CalibratedClassifierCV(FOREST, cv=2).fit(X, TWO)), X[:30], 0.21, None, False
    )
    with pytest.raises(NotApplicableError, match="calibrated one by one"):
        weald.convert(CalibratedClassifierCV(FOREST, cv=2).fit(X, THREE)).verify(X, 0.1)


@pytest.mark.parametrize("tolerance", [0, 1])
def test_awkward_forests_with_gaps_and_categories(tolerance):
    model = random_model(3, [0, 1, 12, 25], numbers=3, categories=(4,), groups=2)
    features = [
        replace(f, missing_range=(0.05, 0.25)) if f.kind == "number" else f
        for f in model.schema.features
    ]
    model = replace(model, schema=replace(model.schema, features=tuple(features)))
    with np.errstate(invalid="ignore"):
        check(weald.Forest(model), awkward_rows(model, 60), 0.3, tolerance)


def furthest_by_milp(model, row, radius, sign):
    """Kantchelian's programme: a variable for each leaf, and one for each distinct question."""
    trees, shape = model.trees, model.trees.topology
    questions = sorted(set(zip(trees.feature, trees.threshold, strict=True)))
    size, rules = trees.leaves + len(questions), []

    def rule(low, high, *terms):
        line = np.zeros(size)
        for where, factor in terms:
            line[where] = factor
        rules.append(LinearConstraint(line, low, high))

    for start, end in zip(shape.leaf_start, shape.leaf_start[1:], strict=False):
        rule(1, 1, (slice(start, end), 1))
    for s in range(trees.splits):
        above = trees.leaves + questions.index((trees.feature[s], trees.threshold[s]))
        rule(-np.inf, 1, (slice(shape.first_leaf[s], shape.middle_leaf[s]), 1), (above, 1))
        rule(-np.inf, 0, (slice(shape.middle_leaf[s], shape.end_leaf[s]), 1), (above, -1))
    for at, (f, threshold) in enumerate(questions):
        own = trees.leaves + at
        rule(int(row[f] - radius > threshold), int(row[f] + radius > threshold), (own, 1))
        if at and questions[at - 1][0] == f:
            rule(0, 1, (own - 1, 1), (own, -1))
    gains = np.concatenate([sign * trees.leaf_value[:, 0], np.zeros(len(questions))])
    best = milp(
        -gains, constraints=rules, integrality=1, bounds=Bounds(0, 1), options={"mip_rel_gap": 0}
    )
    return -sign * best.fun / trees.divisor[0] + trees.base[0]


@pytest.mark.parametrize("seed", range(8))
def test_the_greatest_move_is_that_of_an_exact_milp(seed):
    model = random_model(seed, [1] * 40 if seed == 0 else [8] * 14, numbers=6)
    forest, row = weald.Forest(model), np.random.default_rng(seed).normal(size=(1, 6))
    ends = [furthest_by_milp(model, row[0], 1.0, sign) for sign in (1, -1)]
    most = abs(ends - forest.predict(row)).max()
    assert forest.verify(row, 1.0, tolerance=most + 1e-5).robust.all()
    assert forest.verify(row, 1.0, tolerance=most - 1e-5).refuted.all()


def binary_model(trees, features):
    target = Target((Head(link="sigmoid"),), (0, 1))
    schema = Schema("classification", tuple(Feature(f"x{at}") for at in range(features)), (target,))
    return Model(schema, flatten(trees, base=np.zeros(1), divisor=np.ones(1), ensemble="boosted"))


def test_the_proof_is_about_the_rounded_sum():
    def stumps(*values):
        arrays = [1, -1, -1], [2, -1, -1], [0, 0, 0], [0.0] * 3, [False] * 3
        trees = [NodeTree(*map(np.array, arrays), np.array([[0], *zip(v)])) for v in values]
        return weald.Forest(binary_model(trees, 1))

    # On the right, the true sums are 0.5 and -0.5, and rounding makes them -0.5 and 0.5.
    assert stumps((1e17,) * 2, (0, 1), (-1e17,) * 2, (-0.5,) * 2).verify([[-1]], 2).robust.all()
    assert stumps((1e17,) * 2, (-99, -1), (-1e17,) * 2, (0.5,) * 2).verify([[-1]], 2).refuted.all()


def test_the_breast_cancer_model_meets_its_published_bounds():
    def read(root):
        nodes = [root]
        for node in nodes:
            nodes += node.get("children", [])
        place = {node["nodeid"]: at for at, node in enumerate(nodes)}
        left, right = ([place.get(node.get(side), -1) for node in nodes] for side in ("yes", "no"))
        feature, below, value = (
            np.array([node.get(key, 0) for node in nodes])
            for key in ("split", "split_condition", "leaf")
        )
        threshold = through_float32(just_below(below.astype(np.float32)))
        return NodeTree(
            *map(np.array, (left, right)), feature, threshold, feature < 0, value[:, None]
        )

    dump = json.loads(shared_file("data/breast_cancer_robust.0008.json").read_text())
    rows, y = load_svmlight_file(shared_file("data/example_breast_cancer0.libsvm"), zero_based=True)
    forest, rows = weald.Forest(binary_model(list(map(read, dump)), 11)), rows.toarray()
    result, right = forest.verify(rows, 0.3, smallest_radius=True), forest.predict(rows) == y
    low, high = result.smallest_radius.T
    np.testing.assert_allclose(low, high)
    assert 1 - (result.robust & right).mean() <= 0.13 + 1e-9
    assert (low * right).mean() >= 0.39518
    radii = np.tile(high[:, None], 11)
    assert forest.verify(rows, radii).refuted.all()
    assert forest.verify(rows, np.nextafter(radii, 0)).robust.all()


def test_time_ends_a_hard_search_as_undecided():
    forest = weald.Forest(random_model(0, [15] * 400, numbers=40))
    result = forest.verify(
        np.zeros((2, 40)), 2, tolerance=110, time_limit=0.01, smallest_radius=True
    )
    assert result.undecided.all()
    assert np.isnan(result.counterexamples).all()
    assert (result.smallest_radius[:, 0] < 2).all()


def test_bad_arguments_are_refused_by_name():
    model = random_model(0, [3], categories=(3,))
    forest, rows = weald.Forest(model), awkward_rows(model, 2)
    for arguments, message in (
        ({"radius": -1, "tolerance": 1}, "radius must be"),
        ({"radius": {"c0": 1}, "tolerance": 1}, "'c0': a category cannot have a radius"),
        ({"radius": 1}, "needs a tolerance"),
        ({"radius": 1, "tolerance": 1, "time_limit": np.nan}, "time_limit"),
    ):
        with pytest.raises(InputError, match=message):
            forest.verify(rows, **arguments)
    assert forest.verify(rows[:0], 1, tolerance=1, smallest_radius=True).robust.shape == (0,)


@pytest.mark.parametrize(("value", "excluded"), [(1.5, 1.0), (0.5, np.nextafter(1.0, 2))])
def test_a_counterexample_is_never_an_excluded_number(value, excluded):
    stump = NodeTree(
        *np.array([[1, -1, -1], [2, -1, -1], [0, 0, 0]]),
        threshold=np.ones(3),
        missing_right=np.zeros(3, bool),
        value=np.array([[0.0], [-1.0], [1.0]]),
    )
    trees = flatten([stump], base=np.zeros(1), divisor=np.ones(1), ensemble="boosted")
    target = Target((Head(link="sigmoid"),), (0, 1))
    schema = Schema("classification", (Feature("x", excluded=(float(excluded),)),), (target,))
    forest, rows = weald.Forest(Model(schema, trees)), np.array([[value]])
    result = forest.verify(rows, 1.5, smallest_radius=True)
    assert forest.predict(result.counterexamples) != forest.predict(rows)
    np.testing.assert_allclose(result.smallest_radius, [[abs(value - 1)] * 2])
    assert not forest.verify(rows, abs(value - excluded)).refuted.any()
