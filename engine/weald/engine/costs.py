"""Rough costs in CPU cycles. They choose a method and never change an answer."""

from dataclasses import dataclass

import numpy as np

from weald.kernels.rank import Ranking
from weald.kernels.sweep import BLOCK, Questions
from weald.model import Trees
from weald.model.arrays import Floats, Integers

_NEVER = 2**62


@dataclass(frozen=True)
class Costs:
    on_values: bool  # the walk does better to compare values than to rank them first
    sweep_from: int  # the fewest rows that are quicker swept than walked
    row: float  # in a large batch


def estimate(
    trees: Trees, ranking: Ranking, questions: Questions, traffic: Floats, crown: Integers
) -> Costs:
    """`traffic` is the share of rows that pass each split, and `crown` the swept splits."""
    steps, used = traffic.sum(), len(ranking.feature)
    search_steps = np.log2(np.diff(ranking.start)).sum()
    adding = trees.count * trees.width

    on_ranks = 7 * steps + 15 * used + 6 * search_steps
    on_values = 12 * steps if 0 < used == ranking.numeric else np.inf
    walk = min(on_ranks, on_values) + 8 * trees.count + 3 * adding

    masks = len(questions.flag) + len(questions.members)
    block = 4 * len(crown) + 150 * trees.count + 5 * masks + 100 * used + 20_000
    sweep = 15 * used + 3 * search_steps + 15 * (steps - traffic[crown].sum()) + 2 * adding
    pays = walk - sweep > block / BLOCK
    return Costs(
        on_values=bool(on_values < on_ranks),
        sweep_from=max(2, int(block / (walk - sweep))) if pays else _NEVER,
        row=float(sweep + block / BLOCK if pays else walk),
    )
