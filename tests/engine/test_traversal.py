import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.forests import awkward_rows, random_model, reference_leaves, reference_margins
from weald import Forest
from weald.engine import threads
from weald.engine.layout import lay_out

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
    assert lay_out(model).costs.on_values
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
    root = Path(__file__).parents[2]
    subprocess.run([sys.executable, "-c", script], env=os.environ | plain_cpu, cwd=root, check=True)


def check_sweep_and_shap():
    model = random_model(7, [40, 600, 255] * 9, categories=[9])
    forest, X = Forest(model), awkward_rows(model, 256)
    assert lay_out(model).costs.sweep_from < len(X)
    expected = reference_margins(model, reference_leaves(model, forest.encode(X).values))
    np.testing.assert_array_equal(forest.margin(X), expected)
    explained = forest.shap(X[:32])
    np.testing.assert_allclose(explained.base + explained.values.sum(axis=1), expected[:32])
