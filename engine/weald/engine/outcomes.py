"""From margins to what callers ask for: values, probabilities and labels."""

import numpy as np

from weald.kernels.link import LINKS, apply_link
from weald.model import Curve, Head, Target
from weald.model.arrays import Floats, Integers


def scores(target: Target, margins: Floats) -> Floats:
    """(rows, classes) of probabilities, or (rows, 1) of a regression's values."""
    total = _head_scores(target.heads[0], len(target.classes), margins)
    if len(target.heads) > 1:
        for head in target.heads[1:]:
            total += _head_scores(head, len(target.classes), margins)
        total /= len(target.heads)
    return total


def choices(target: Target, margins: Floats) -> Integers:
    """(rows,): the index of each row's class."""
    cutoff = target.cutoff
    if cutoff is None:
        chosen: Integers = scores(target, margins).argmax(axis=1)
        return chosen
    if cutoff.on == "probability":
        score = scores(target, margins)[:, cutoff.positive]
    else:
        score = margins[:, target.heads[0].first] * (1 if cutoff.positive else -1)
    return np.where(score >= cutoff.value, cutoff.positive, 1 - cutoff.positive)


def _head_scores(head: Head, classes: int, margins: Floats) -> Floats:
    out = np.empty((len(margins), classes or 1))
    apply_link(margins, head.first, head.width, LINKS.index(head.link), float(head.scale), out)
    return _calibrated(head.curves, out) if head.curves else out


def _calibrated(curves: tuple[Curve, ...], raw: Floats) -> Floats:
    if curves[0].kind == "temperature":
        logits = np.log(np.clip(raw, curves[0].clip, 1 - curves[0].clip) + curves[0].b)
        apply_link(logits, 0, raw.shape[1], LINKS.index("softmax"), float(curves[0].a), raw)
        return raw
    if raw.shape[1] == 2:
        positive = _along(curves[0], raw[:, 1])
        return np.column_stack([1.0 - positive, positive])
    each = np.column_stack([_along(curve, raw[:, index]) for index, curve in enumerate(curves)])
    total = each.sum(axis=1, keepdims=True)
    uniform: Floats = np.full_like(each, 1 / len(curves))
    np.divide(each, total, out=uniform, where=total != 0)
    return uniform


def _along(curve: Curve, score: Floats) -> Floats:
    if curve.kind == "isotonic":
        return np.interp(score, curve.x, curve.y)
    if curve.kind == "logit_sigmoid":
        score = np.clip(score, curve.clip, 1 - curve.clip)
        score = np.log(score / (1 - score))
    probability: Floats = np.exp(-np.logaddexp(0.0, curve.a * score + curve.b))
    return probability
