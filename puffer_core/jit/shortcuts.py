"""Spares numba work that no kernel needs, which halves the wait on first use. No result depends on it."""

from typing import Any

import numba
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler


def compile_once_for_all_constants(dispatcher: Any) -> None:
    """numba compiles a subroutine again for each constant that it is called with."""
    if template := getattr(dispatcher, "get_call_template", None):
        dispatcher.get_call_template = lambda kinds, named: template(
            tuple(map(numba.types.unliteral, kinds)), named
        )


def part_options() -> dict[str, Any]:
    """For a function that only kernels call."""
    return {"_nrt": False, "no_cpython_wrapper": True, "pipeline_class": _PartCompiler}


class _PartLibrary(JITCodeLibrary):  # type: ignore[misc]
    """A part is optimised and assembled within each kernel that calls it, and so need not be on its own."""

    def _optimize_final_module(self) -> None:
        self._finalized = True
        self._get_module_for_linking()  # keeps a copy for the kernels
        for function in self._final_module.functions:
            if not function.is_declaration:
                function.linkage = "available_externally"


class _PartCompiler(Compiler):  # type: ignore[misc]
    def __init__(self, typing: Any, target: Any, library: Any, *others: Any) -> None:
        super().__init__(typing, target, _PartLibrary(target.codegen(), "part"), *others)
