import numpy as np
import pytest

import weald
from tests.forests import awkward_rows, random_model
from weald.engine.encoder import Rows
from weald.training.shuffling import Shuffler


@pytest.mark.parametrize("out_of_bag", [False, True])
def test_changed_margins_are_those_of_the_changed_rows(out_of_bag):
    groups = 1 if out_of_bag else 2
    model = random_model(0, [0, 1, 30, 200], categories=(5,), width=2, groups=groups)
    forest, rng = weald.Forest(model), np.random.default_rng(0)
    rows = forest.encode(awkward_rows(model, 60))
    voters = None
    if out_of_bag:
        voters = rng.random((60, model.trees.count)) < 0.5
        voters[:, 0] = True

    def margins(rows):
        if voters is None:
            return forest.margin(rows)
        votes = model.trees.leaf_value[forest.leaf_indices(rows)]
        return votes.mean(axis=1, where=voters[..., None])

    shuffler = Shuffler(forest, rows, margins(rows), voters)
    for feature in range(rows.values.shape[1]):
        mixed = Rows(rows.values.copy(), rows.encoder)
        mixed.values[:, feature] = values = rng.permutation(rows.values[:, feature])
        np.testing.assert_allclose(shuffler.margins(feature, values), margins(mixed), atol=1e-12)
