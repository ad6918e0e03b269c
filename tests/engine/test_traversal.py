import os
import subprocess
import sys
from copy import deepcopy
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.forests import awkward_rows, random_model, reference_leaves, reference_margins
from weald import Forest
from weald.engine import threads
from weald.engine.encoder import Encoder
from weald.engine.layout import lay_out
from weald.engine.layout.costs import Costs
from weald.engine.traversal import Traversal
from weald.errors import InputError, LimitError, RowError
from weald.model import Feature

TREE_SIZES = st.sampled_from([0, 1, 2, 7, 8, 9, 63, 127, 128, 254, 255, 256, 257, 900])


@settings(max_examples=60)
@given(
    seed=st.integers(0, 2**32),
    sizes=st.lists(TREE_SIZES, min_size=1, max_size=9),
    numbers=st.integers(1, 5),
    categories=st.lists(st.sampled_from([0, 1, 7, 8, 40]), max_size=3),
    width=st.sampled_from([1, 2, 5]),
    groups=st.sampled_from([1, 1, 3]),
    chain=st.sampled_from([0, 0.3, 1]),
    rows=st.sampled_from([1, 2, 31, 255, 256, 257, 600]),
)
def test_agrees_with_the_plain_traversal(rows, **shape):
    model = random_model(**shape)
    forest, X = Forest(model), awkward_rows(model, rows)
    leaves = reference_leaves(model, forest.encode(X).values)
    np.testing.assert_array_equal(forest.leaf_indices(X), leaves)
    np.testing.assert_array_equal(forest.margin(X), reference_margins(model, leaves))


@pytest.mark.parametrize(("width", "groups"), [(1, 1), (2, 1), (1, 3), (6, 2)])
def test_a_rows_answer_does_not_depend_on_its_batch(width, groups):
    model = random_model(1, [30, 700, 255, 0, 3000] * 5, 6, [12], width, groups)
    forest, X = Forest(model), awkward_rows(model, 20_011)
    whole = forest.margin(X)
    for size in (1, 3, 50, 257, 5000):
        for start in range(0, len(X), 997):
            part = slice(start, start + size)
            np.testing.assert_array_equal(forest.margin(X[part]), whole[part])
            np.testing.assert_array_equal(forest.predict(X[part]).ravel(), whole[part].ravel())


@pytest.mark.parametrize("method", ["ranks", "values", "abreast"])
@settings(max_examples=25)
@given(
    seed=st.integers(0, 2**32),
    sizes=st.lists(st.sampled_from([0, 1, 7, 31, 127, 128, 255]), min_size=1, max_size=3),
    copies=st.sampled_from([1, 1, 23]),
    numbers=st.sampled_from([1, 4, 20, 50]),
    categories=st.lists(st.sampled_from([0, 1, 8, 40]), max_size=3),
    width=st.sampled_from([1, 2]),
    groups=st.sampled_from([1, 3]),
)
def test_each_method_for_few_rows_is_right(method, sizes, copies, categories, **shape):
    categories = [] if method == "values" else categories
    model = random_model(sizes=sizes * copies, categories=categories, **shape)
    with chosen(method):
        forest, X = Forest(model), awkward_rows(model, 12)
        leaves = reference_leaves(model, forest.encode(X).values)
        np.testing.assert_array_equal(forest.leaf_indices(X), leaves)
        np.testing.assert_array_equal(forest.margin(X), reference_margins(model, leaves))


def chosen(method):
    return patch("weald.engine.layout.estimate", return_value=Costs(method, 100, 1.0))


@pytest.mark.parametrize("method", ["ranks", "values", "abreast"])
@pytest.mark.parametrize("rows", [50, 300])
def test_float32_rows_meet_many_thresholds_where_they_are(method, rows):
    model = random_model(8, [200] * 6, numbers=2)
    thresholds = np.random.default_rng(0).normal(size=model.trees.splits).astype(np.float32)
    thresholds = thresholds + np.resize([0, 1e-12, -1e-12], len(thresholds))
    model = replace(model, trees=replace(model.trees, threshold=thresholds))
    X = awkward_rows(model, rows).astype(np.float32)
    X[np.isinf(X)] = 0
    expected = reference_margins(model, reference_leaves(model, X.astype(float)))[:, 0]
    with chosen(method), patch.object(Encoder, "encode", side_effect=AssertionError):
        np.testing.assert_array_equal(Forest(model).predict(X), expected)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("rows", [1, 9000])
def test_rows_that_are_read_in_place_are_still_checked(dtype, rows):
    model = random_model(9, [30] * 40, numbers=2)
    features = Feature("a", valid_range=(-0.1, 0.1)), Feature("b", allow_missing=False)
    forest = Forest(replace(model, schema=replace(model.schema, features=features)))
    X = np.zeros((rows, 2), dtype)
    X[-1] = np.nan, 5
    before = X.copy()
    np.testing.assert_array_equal(forest.predict(X), forest.predict(X.tolist()))
    np.testing.assert_array_equal(X, before)
    just_over = np.float32(0.1)
    for bad, name in [((just_over, 0), "a"), ((-just_over, 0), "a"), ((0, np.nan), "b")]:
        X[-1] = bad
        with pytest.raises(RowError, match=f"row {rows - 1}.*'{name}'"):
            forest.predict(X)


def test_arrays_of_any_layout_give_the_same_answers():
    forest = Forest(random_model(10, [30] * 40))
    X = np.random.default_rng(0).integers(-2, 3, (300, 4)) / 2
    locked = X.copy()
    locked.flags.writeable = False
    others = np.asfortranarray(X), X.repeat(2, axis=1)[:, ::2], X.astype(">f8"), X.astype("f2")
    for other in (locked, *others):
        for rows in (3, 300):
            np.testing.assert_array_equal(forest.predict(other[:rows]), forest.predict(X[:rows]))


def test_only_categorical_features():
    model = random_model(2, [5, 400], numbers=0, categories=[3, 300])
    forest, X = Forest(model), awkward_rows(model, 300)
    expected = reference_leaves(model, forest.encode(X).values)
    np.testing.assert_array_equal(forest.leaf_indices(X), expected)


def test_no_rows_give_empty_answers():
    forest = Forest(random_model(3, [4, 4]))
    nothing = np.empty((0, 4))
    assert forest.predict(nothing).shape == (0,)
    assert forest.leaves(nothing).shape == (0, 2)
    assert forest.similarity(nothing, np.zeros((3, 4))).shape == (0, 3)


@pytest.mark.parametrize("sizes", [[3, 0, 9], [2000]])
def test_wide_tables_and_lone_trees_walk_on_values(sizes):
    model = random_model(4, sizes, numbers=60)
    assert lay_out(model).costs.method == "values"
    forest, X = Forest(model), awkward_rows(model, 700)
    leaves = reference_leaves(model, X)
    np.testing.assert_array_equal(forest.leaf_indices(X), leaves)
    np.testing.assert_array_equal(forest.predict(X[:9]), reference_margins(model, leaves)[:9, 0])


def test_a_huge_tree_with_few_distinct_values():
    model = random_model(5, [70_000, *[300] * 12], categories=[5], width=2, chain=0)
    model = replace(model, trees=replace(model.trees, leaf_value=model.trees.leaf_value.round()))
    layout = lay_out(model)
    assert layout.nodes.fields.dtype == np.uint32
    assert len(layout.leaves.value) < 100
    forest, X = Forest(model), awkward_rows(model, 300)
    expected = reference_leaves(model, forest.encode(X).values)
    for rows in (1, 300):
        np.testing.assert_array_equal(forest.leaf_indices(X[:rows]), expected[:rows])
        np.testing.assert_array_equal(
            forest.margin(X[:rows]), reference_margins(model, expected[:rows])
        )


def test_threads_give_the_same_answers(monkeypatch):
    model = random_model(6, [60] * 200)
    forest, X = Forest(model), awkward_rows(model, 30_000)
    answers = []
    for count in (1, 3):
        monkeypatch.setattr(threads, "thread_count", lambda count=count: count)
        answers.append(forest.margin(X))
    np.testing.assert_array_equal(*answers)


def test_the_kernels_are_right_without_avx(tmp_path):
    plain_cpu = {"NUMBA_CPU_NAME": "generic", "NUMBA_CACHE_DIR": str(tmp_path)}
    script = f"import {__name__} as tests; tests.check_sweep_and_shap()"
    script = f"import logging; logging.basicConfig(level='INFO'); {script}"
    root = Path(__file__).parents[2]
    command, env = [sys.executable, "-c", script], os.environ | plain_cpu
    said = subprocess.check_output(command, env=env, cwd=root, stderr=subprocess.STDOUT, text=True)
    assert said.count("compiling the kernels") == 1


def check_sweep_and_shap():
    model = random_model(7, [40, 600, 255] * 9, categories=[9])
    forest, X = Forest(model), awkward_rows(model, 256)
    assert lay_out(model).costs.sweep_from < len(X)
    expected = reference_margins(model, reference_leaves(model, forest.encode(X).values))
    np.testing.assert_array_equal(forest.margin(X), expected)
    np.testing.assert_array_equal(forest.margin(X[:1]), expected[:1])
    explained = forest.shap(X[:32])
    np.testing.assert_allclose(explained.base + explained.values.sum(axis=1), expected[:32])


def test_a_deep_copy_outlives_its_original():
    model = random_model(11, [30] * 40, categories=[5])
    traversal, encoder = Traversal(model), Encoder(model.schema)
    X = awkward_rows(model, 5)
    expected = traversal.margins(encoder.encode(X))
    traversal, encoder, model = *deepcopy((traversal, encoder)), None
    _litter = [np.full(size, -1) for size in range(1, 3000)]  # fills what was freed
    np.testing.assert_array_equal(traversal.margins(encoder.encode(X)), expected)


def test_encoded_rows_keep_their_shape_and_limits_hold():
    forest = Forest(random_model(12, [5, 5]))
    rows = forest.encode(np.arange(12.0).reshape(3, 4) - 6)
    np.testing.assert_array_equal(forest.predict(rows[::-1]), forest.predict(rows)[::-1])
    for which in (0, np.s_[:, :2], rows.values > 0):
        with pytest.raises(InputError, match="taken whole"):
            rows[which]
    with threads.work_limit(1e-12), pytest.raises(LimitError):
        forest.margin(rows)
