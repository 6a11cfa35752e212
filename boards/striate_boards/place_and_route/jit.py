"""Compilation of the placer's and the router's inner loops."""

from collections.abc import Callable
from typing import Any, cast

import numba
import numpy as np

to_int64 = cast(Callable[[Any], int], np.int64)
"""Widens an integer in a kernel, where `int` would keep its type."""


def compile_kernel[**P, T](function: Callable[P, T]) -> Callable[P, T]:
    """Compile `function` on its first call. The compiled code does not check array indices.

    Numba's cache is not used, because it misses a change to a kernel that another module calls.
    """
    return cast(Callable[P, T], numba.njit(function, error_model="numpy"))
