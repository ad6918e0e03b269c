"""Sends each row of a batch to one of two methods."""

from collections.abc import Callable

import numpy as np

from weald.model.arrays import Flags, Floats

Method = Callable[..., Floats]


def either(flags: Flags, if_set: Method, otherwise: Method, *arrays: np.ndarray) -> Floats:
    """Each method takes its own rows of `arrays`. The usual batch goes one way, uncopied."""
    count = np.count_nonzero(flags)
    if count in (0, len(flags)):
        return (if_set if count else otherwise)(*arrays)
    found = if_set(*(array[flags] for array in arrays))
    answers = np.empty((len(flags), found.shape[1]))
    answers[flags], answers[~flags] = found, otherwise(*(array[~flags] for array in arrays))
    return answers
