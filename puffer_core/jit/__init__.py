"""How every CPU kernel is compiled."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

from puffer_core.jit.cache import use_cache
from puffer_core.jit.shortcuts import compile_once_for_all_constants, part_options

Function = TypeVar("Function", bound=Callable[..., object])


def kernel(function: Function) -> Function:
    """Compile on first use, cache the result, and run without the GIL.

    Never `parallel=True`: Airflow forks, and a fork after such a kernel computes wrong numbers.
    """
    return use_cache(_compiled(function, nogil=True))


def kernel_without_allocation(function: Function) -> Function:
    """A kernel that creates no arrays, and so is spared an atomic reference count on each one it passes."""
    return use_cache(_compiled(function, nogil=True, _nrt=False))


def subroutine(function: Function) -> Function:
    """A part of a kernel without allocation. It is cached with that kernel, and Python cannot call it."""
    return _compiled(function, forceinline=False, **part_options())


def inlined(function: Function) -> Function:
    """A subroutine that is always compiled into its caller."""
    return _compiled(function, forceinline=True, **part_options())


def _compiled(function: Function, **options: Any) -> Function:
    dispatcher = numba.njit(error_model="numpy", no_cfunc_wrapper=True, **options)(function)
    compile_once_for_all_constants(dispatcher)
    return cast(Function, dispatcher)
