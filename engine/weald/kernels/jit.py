"""How kernels are compiled."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np
from numba import extending, njit

# In a kernel, int() of a narrower integer stays narrow, so indices are widened with np.int64.
Int = int | np.int64
Function = TypeVar("Function", bound=Callable[..., Any])
_PART = {
    "error_model": "numpy",
    "no_cpython_wrapper": True,
    "no_cfunc_wrapper": True,
    "_nrt": False,
}

# numba's own decorators carry no types.
intrinsic: Callable[[Any], Any] = extending.intrinsic


def kernel(function: Function) -> Function:
    """An entry point from Python: compiled once a machine, and run without the GIL."""
    return cast(Function, njit(cache=True, nogil=True, error_model="numpy")(function))


def inline(function: Function) -> Function:
    """A part of a kernel. It cannot allocate, and so pays for no reference counting."""
    return cast(Function, njit(forceinline=True, **_PART)(function))


def subroutine(function: Function) -> Function:
    """As `inline`, but left as a call, so that its loops have the registers to themselves."""
    return cast(Function, njit(**_PART)(function))


def bind(function: Function, *example: Any) -> Function:
    """The kernel compiled for exactly these argument types, to be called with no type check.

    Typing a tuple of arrays takes longer than scoring a row, so hot paths do it once.
    """
    dispatcher: Any = function
    return cast(Function, dispatcher.compile(tuple(map(dispatcher.typeof_pyval, example))))
