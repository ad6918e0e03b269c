import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.forests import awkward_rows, random_model, reference_leaves, reference_margins
from weald import Forest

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
