"""Turns shares of the margins into shares of the loss."""

import numpy as np

from weald.analysis.loss import row_losses
from weald.model import Schema
from weald.model.arrays import Floats

_LEAST_STEP = 1e-9


def loss_slopes(
    schema: Schema, margins: Floats, others: Floats, truth: Floats
) -> tuple[Floats, Floats]:
    """For each row and each background row, with margins `others`: the loss per unit of margin.

    Returns slopes (rows, outputs, others) with Σ slope · Δmargin = Δloss exactly, and each row's
    mean loss on the background's margins. With one output a slope is Δloss / Δmargin. With several,
    the margins change over one at a time, and the slopes of both orders are averaged.
    """
    rows, outputs = margins.shape
    start, end = np.tile(others, (rows, 1)), np.repeat(margins, len(others), axis=0)
    truth = np.repeat(truth, len(others), axis=0)
    # Where two margins are equal, a tiny step finds the loss's derivative.
    step = _LEAST_STEP * (1 + np.abs(start))
    tied = np.abs(end - start) < step
    end = np.where(tied, start - step, end)
    first_loss = row_losses(schema, start, truth)

    slopes = np.zeros_like(start)
    orders = [range(outputs), range(outputs)[::-1]][: min(outputs, 2)]
    for order in orders:
        mixed, before = start.copy(), first_loss
        for output in order:
            mixed[:, output] = end[:, output]
            after = row_losses(schema, mixed, truth)
            # Log loss has no derivative at a probability of 0, which a vote can give.
            cliff = tied[:, output] & (np.abs(after - before) > 1e-3 * (1 + before))
            slopes[:, output] += np.where(cliff, 0, after - before) / len(orders)
            before = after
    slopes /= end - start
    shape = (rows, len(others))
    return slopes.reshape(*shape, outputs).transpose(0, 2, 1), first_loss.reshape(shape).mean(
        axis=1
    )
