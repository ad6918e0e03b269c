"""Rough costs in CPU cycles. They choose a method and never change an answer."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from weald.kernels.abreast import LANES, Lineup
from weald.kernels.rank import Ranking
from weald.kernels.simd import looks_up_quickly
from weald.kernels.sweep import BLOCK, Questions
from weald.model import Trees
from weald.model.arrays import Floats, Integers

Method = Literal["ranks", "values", "abreast"]
_NEVER = 2**62


@dataclass(frozen=True)
class Costs:
    method: Method  # for rows that are too few to sweep
    sweep_from: int  # the fewest rows that are quicker swept than walked
    row: float  # in a large batch


def estimate(
    trees: Trees,
    ranking: Ranking,
    questions: Questions,
    lineup: Lineup,
    traffic: Floats,
    crown: Integers,
) -> Costs:
    """`traffic` is the share of rows that pass each split, and `crown` the swept splits."""
    steps, used = traffic.sum(), len(ranking.feature)
    thresholds = np.diff(ranking.start)
    search_steps = np.log2(thresholds)
    numeric = used == ranking.numeric
    adding = trees.count * trees.width

    to_rank, cursors = 15 * used + 6 * search_steps.sum(), 8 * trees.count
    methods: dict[Method, float] = {"ranks": to_rank + (7 if numeric else 10) * steps + cursors}
    # Their nodes are three times the size, which tells once they leave the cache.
    if numeric and trees.leaves < 50_000:
        methods["values"] = 6 * steps + cursors
    if len(lineup.steps) and looks_up_quickly():
        tables = next(count for count in (1, 2, 4) if count * LANES >= len(lineup.cell))
        step = 5 + 3 * tables + used - ranking.numeric
        methods["abreast"] = to_rank + step * len(lineup.steps) + trees.count
    method = min(methods, key=methods.__getitem__)
    walk = methods[method] + 3 * adding

    masks = 5 * len(questions.flag) + 1.5 * len(questions.members)
    block = 4 * len(crown) + 70 * trees.count + masks + 30 * used + 20_000
    asking = np.where(questions.unranked, 1.5 + thresholds / 6, 15 + 3 * search_steps).sum()
    sweep = asking + 15 * (steps - traffic[crown].sum()) + 2 * adding
    pays = walk - sweep > block / BLOCK
    return Costs(
        method=method,
        sweep_from=max(2, int(block / (walk - sweep))) if pays else _NEVER,
        row=float(sweep + block / BLOCK if pays else walk),
    )
