"""Link functions."""

import math
from typing import get_args

from weald.kernels.jit import Int, inline, kernel
from weald.model.arrays import Floats
from weald.model.schema import Link

LINKS = get_args(Link)
IDENTITY, SIGMOID, SOFTMAX, EXP, SOFTPLUS, SIGNED_SQUARE, STEP = range(len(LINKS))


@kernel
def apply_link(
    margins: Floats, first: Int, width: int, link: int, scale: float, out: Floats
) -> None:
    """Score the margins `first` to `first + width`. One score p fills two columns as (1 - p, p)."""
    for row in range(len(margins)):
        if link == SOFTMAX:
            highest, total = -math.inf, 0.0
            for column in range(width):
                highest = max(highest, scale * margins[row, first + column])
            for column in range(width):
                out[row, column] = math.exp(scale * margins[row, first + column] - highest)
                total += out[row, column]
            for column in range(width):
                out[row, column] /= total
        else:
            for column in range(width):
                out[row, column] = link_one(link, scale * margins[row, first + column])
        if out.shape[1] > width:
            out[row, 0], out[row, 1] = 1.0 - out[row, 0], out[row, 0]


@inline
def link_one(link: int, margin: float) -> float:
    if link == SIGMOID:
        return 1.0 / (1.0 + math.exp(-margin))
    if link == EXP:
        return math.exp(margin)
    if link == SOFTPLUS:
        return max(margin, 0.0) + math.log1p(math.exp(-abs(margin)))
    if link == SIGNED_SQUARE:
        return margin * abs(margin)
    if link == STEP:
        return 1.0 if margin > 0.0 else 0.0
    return margin
