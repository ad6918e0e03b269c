"""Index arrays as the kernels take them."""

import numpy as np

from weald.model.arrays import Indices


def starts(sizes: np.ndarray | list[int]) -> Indices:
    return int32(np.concatenate([[0], np.cumsum(sizes)]))


def int32(values: np.ndarray) -> Indices:
    return values.astype(np.int32)
