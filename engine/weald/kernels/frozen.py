"""Hands a kernel a model's arrays as one address.

numba takes as long to unpack twenty arrays from Python as a forest takes to score a row. So they
are laid out once, as numba would lay them out, and the kernel reads them from there.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, TypeVar

import numpy as np
from numba import typeof

from weald.kernels.jit import bind, intrinsic

Result = TypeVar("Result")


class _Bound(partial[Result]):
    def __deepcopy__(self, _: object) -> "_Bound[Result]":
        return self  # a copy would hold the same address, but not keep alive what is there


def with_frozen(kernel: Callable[..., Result], fixed: Any, *example: Any) -> Callable[..., Result]:
    """As `bind`, for a kernel that passes its first two arguments to `thaw` to get `fixed`.

    That is arrays, ints and floats, in tuples.
    """
    words = np.fromiter(_words(fixed), np.int64)
    handle = words.ctypes.data, typeof(fixed)
    bound = _Bound(bind(kernel, *handle, *example), *handle)
    vars(bound)["kept_alive"] = words, fixed
    return bound


@intrinsic
def thaw(_: Any, address: Any, kind: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        layout = context.get_value_type(signature.return_type)
        return builder.load(builder.inttoptr(args[0], layout.as_pointer()))

    return kind.instance_type(address, kind), generate


def _words(value: Any) -> Iterator[int]:
    if isinstance(value, tuple):
        for member in value:
            yield from _words(member)
    elif isinstance(value, np.ndarray):
        no_owner = 0, 0  # so that nothing counts references to it
        yield from (*no_owner, value.size, value.itemsize, value.ctypes.data)
        yield from (*value.shape, *value.strides)
    else:
        yield int(np.array(value, {int: np.int64, float: np.float64}[type(value)]).view(np.int64))
