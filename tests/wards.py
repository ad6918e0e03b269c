"""A small table with text categories and gaps, for training and scoring."""

import numpy as np
import pandas as pd


def stays(rows=300, seed=0):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "age": rng.normal(60, 10, rows).round(1),
            "dose": np.where(rng.random(rows) < 0.2, np.nan, rng.random(rows).round(2)),
            "ward": rng.choice(np.array(["007", "north", "south", None]), rows),
            "noise": rng.normal(size=rows).round(2),
        }
    )
    risk = (table.age - 60) / 10 + 2 * (table.ward == "north") + 2 * table.dose.isna()
    risk += rng.normal(0, 0.5, rows)
    return table, {
        "two": np.where(risk > 1, "yes", "no"),
        "three": np.digitize(risk, [0, 1.5]) * 10,
        "quantity": risk.to_numpy(),
    }
