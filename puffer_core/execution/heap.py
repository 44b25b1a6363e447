"""Keeps memory that has been freed from counting against the budget. It acts only under glibc."""

import ctypes
import mmap
import os
import sys
from functools import cache
from pathlib import Path

from puffer_core.threads import usable_cores

_M_ARENA_MAX = -8


@cache
def _glibc() -> ctypes.CDLL | None:
    library = ctypes.CDLL(None) if sys.platform == "linux" else None
    return library if hasattr(library, "malloc_trim") else None


@cache
def share_heaps() -> None:
    """Otherwise each thread gets heaps of its own, from glibc and Arrow, and holds on to its largest batch.

    It changes the whole process, so only the command and Airflow's tasks call it, and never the library.
    """
    if library := _glibc():
        os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
        library.mallopt(_M_ARENA_MAX, max(1, usable_cores() // 2))  # with fewer, threads queue for one


def give_back_above(limit: int) -> None:
    """Return free pages if the process holds more than `limit`. Taking them again costs time."""
    library = _glibc()
    if library and int(Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE > limit:
        import pyarrow as pa

        pa.default_memory_pool().release_unused()
        library.malloc_trim(0)
