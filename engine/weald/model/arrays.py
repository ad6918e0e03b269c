"""Names for the array types that a model is made of."""

import numpy as np
from numpy.typing import NDArray

from weald.errors import InvalidModelError

Floats = NDArray[np.float64]
Indices = NDArray[np.int32]
Integers = NDArray[np.int64]
Flags = NDArray[np.bool_]
Bytes = NDArray[np.uint8]


def require(condition: object, problem: str) -> None:
    """Refuse the model unless `condition` holds, for every element if it is an array."""
    if not (condition.all() if isinstance(condition, np.ndarray) else condition):
        raise InvalidModelError(problem)


def require_array(name: str, array: np.ndarray, dtype: type, *shape: int | None) -> None:
    """Refuse an array of another type or shape. A length of None may be anything."""
    fits = array.ndim == len(shape) and all(
        wanted in (None, actual) for wanted, actual in zip(shape, array.shape, strict=True)
    )
    expected = ", ".join("any" if length is None else str(length) for length in shape)
    require(
        fits and array.dtype == dtype and array.flags.c_contiguous,
        f"{name} must be a contiguous {np.dtype(dtype)} array of shape ({expected}), "
        f"but is {array.dtype} of shape {array.shape}",
    )
