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


def kernel_without_allocation(function: Function) -> Function:
    return cast(Function, numba.njit(cache=True, nogil=True, error_model="numpy", _nrt=False)(function))


_INTERNAL = {"error_model": "numpy", "_nrt": False, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}


def subroutine(function: Function) -> Function:
    return cast(Function, numba.njit(**_INTERNAL)(function))


def inlined(function: Function) -> Function:
    return cast(Function, numba.njit(forceinline=True, **_INTERNAL)(function))
