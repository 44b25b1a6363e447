"""How every CPU kernel is compiled."""

from collections.abc import Callable
from typing import TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., object])


def kernel(function: Function) -> Function:
    """Compile on first use, cache the result, and run without the GIL.

    Never `parallel=True`: Airflow forks, and a fork after such a kernel computes wrong numbers.
    """
    return cast(Function, numba.njit(cache=True, nogil=True, error_model="numpy")(function))
