"""A simulated ward, its model, and a clock that tests move."""

import time

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingRegressor

import weald

DAY = 86_400
START = 1_750_000_000 // DAY * DAY
ROOM = '<b>"room"</b>\\'  # a name must stay text wherever it goes
ROOMS = list("ABCDEFGH")
EFFECTS = np.array([-0.5, 0.5, -1.2, -0.8, 0.0, 0.2, 0.8, 1.2])


class Clock:
    def __init__(self):
        self.now = START

    def __call__(self):
        return self.now


def patients(rows, seed, swapped=False):
    """Rows, and their outcomes with a residual sigma of 1."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.standard_normal((rows, 3)), columns=["age", "weight", "pulse"])
    room = rng.integers(8, size=rows)
    y = EFFECTS[room] + 1.5 * X["age"] + X["weight"] + rng.standard_normal(rows)
    X[ROOM] = pd.Categorical.from_codes(np.where(swapped & (room < 2), 1 - room, room), ROOMS)
    return X, y.to_numpy()


def publish(registry, name="stay", seed=0, monitored=True):
    X, y = patients(3000, seed)
    model = HistGradientBoostingRegressor(max_iter=30, learning_rate=0.25, max_leaf_nodes=8)
    reference = {"reference": X, "labels": y} if monitored else {}
    return weald.publish(registry, name, model.fit(X, y), **reference)


def send_outcomes(client, rows, seed, *, at=START, version=1, swapped=False, **options):
    X, y = patients(rows, seed, swapped)
    return client.feedback(
        "stay", X, y, version=version, predicted_at=at, id=f"call {seed}", **options
    )


def until(condition):
    """What `condition` gives once that is true. The limit only keeps a failure from hanging."""
    deadline = time.monotonic() + 60
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never came true"
        time.sleep(0.05)
    return found
