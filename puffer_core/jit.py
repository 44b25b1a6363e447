"""How every CPU kernel is compiled, and where the compiled code is kept."""

import hashlib
import os
import pickle
import pkgutil
import re
import stat
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., object])

_PACKAGE = Path(__file__).resolve().parent
_OWN_IMPORT = re.compile(rb"^from puffer_core\.([\w.]+) import", re.MULTILINE)
_CALLED_FROM_KERNELS_ONLY = {"_nrt": False, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
# What `_KernelCache` needs of numba. None of it is public.
_CACHE_HOOKS = (
    "numba.core.compiler:CompileResult._rebuild",
    "numba.core.compiler:CompileResult._reduce",
    "numba.core.runtime:rtsys.initialize",
    "numba.core.serialize:dumps",
)


def kernel(function: Function) -> Function:
    """Compile on first use, cache the result, and run without the GIL.

    Never `parallel=True`: Airflow forks, and a fork after such a kernel computes wrong numbers.
    """
    return _cached(_compiled(function, nogil=True))


def kernel_without_allocation(function: Function) -> Function:
    """A kernel that creates no arrays, and so is spared an atomic reference count on each one it passes."""
    return _cached(_compiled(function, nogil=True, _nrt=False))


def subroutine(function: Function) -> Function:
    """A part of a kernel without allocation. It is cached with that kernel, and Python cannot call it."""
    return _compiled(function, **_CALLED_FROM_KERNELS_ONLY)


def inlined(function: Function) -> Function:
    """A subroutine that is always compiled into its caller."""
    return _compiled(function, forceinline=True, **_CALLED_FROM_KERNELS_ONLY)


def _compiled(function: Function, **options: bool) -> Function:
    return cast(Function, numba.njit(error_model="numpy", **options)(function))


def _cached(function: Function) -> Function:
    dispatcher: Any = function
    if hasattr(dispatcher, "_cache") and _has_cache_hooks() and (folder := cache_folder()):
        dispatcher._cache = _KernelCache(dispatcher.py_func, folder)
    return function


@cache
def _has_cache_hooks() -> bool:
    try:
        return all(map(pkgutil.resolve_name, _CACHE_HOOKS))
    except (ImportError, AttributeError):
        return False


@cache
def cache_folder() -> Path | None:
    """The first folder that this user, and no other, can write. With none, nothing is cached."""
    for folder in _candidate_folders():
        with suppress(OSError):
            folder.parent.mkdir(0o755, parents=True, exist_ok=True)
            folder.mkdir(0o700, exist_ok=True)
            if _is_private(folder):
                tempfile.TemporaryFile(dir=folder).close()
                return folder.resolve()
    return None


def _candidate_folders() -> Iterator[Path]:
    name = f"puffer-kernels-{os.geteuid()}"
    if numba.config.CACHE_DIR:
        yield Path(numba.config.CACHE_DIR, name)
    yield _PACKAGE / "__pycache__" / name
    user_cache = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))
    if user_cache.is_absolute():
        yield user_cache / name
    with suppress(OSError):
        yield Path(tempfile.gettempdir(), name)


def _is_private(folder: Path) -> bool:
    """The cache holds pickles and machine code: whoever can write or swap it can run code as this user."""
    user, own = os.geteuid(), folder.lstat()
    if own.st_uid != user or not stat.S_ISDIR(own.st_mode) or own.st_mode & (stat.S_IWGRP | stat.S_IWOTH):
        return False
    for parent in folder.resolve().parents:
        if parent == _PACKAGE:
            break  # whoever can change the package needs no cache for that
        status = parent.stat()
        shared = status.st_mode & (stat.S_IWGRP | stat.S_IWOTH) and not status.st_mode & stat.S_ISVTX
        if shared or status.st_uid not in (0, user):
            return False
    return True


@cache
def _source_digest(path: Path) -> str:
    """Covers the modules that `path` imports from, since a kernel embeds their functions and constants."""
    digest, paths = hashlib.sha256(), [path]
    for source in paths:
        text, imports = _read_module(source)
        digest.update(text)
        paths.extend(module for module in imports if module not in paths)
    return digest.hexdigest()[:16]


@cache
def _read_module(path: Path) -> tuple[bytes, list[Path]]:
    text = path.read_bytes()
    stems = (_PACKAGE.joinpath(*name.decode().split(".")) for name in _OWN_IMPORT.findall(text))
    return text, [stem / "__init__.py" if stem.is_dir() else stem.with_suffix(".py") for stem in stems]


class _KernelCache:
    """One file for each kernel and signature, named after all that it depends on, so none is ever stale.

    numba's own cache misses edits to imported files, trusts any folder, and can mix up the entries of two
    processes that compile at once.
    """

    def __init__(self, function: Any, folder: Path) -> None:
        self._name = f"{function.__module__}.{function.__qualname__}"
        self.cache_path = folder  # numba reads this name
        self._digest = _source_digest(Path(function.__code__.co_filename))

    def load_overload(self, signature: Any, context: Any) -> Any:
        # numba would first import its whole compiler here, which takes longer than a small ingest.
        numba.core.runtime.rtsys.initialize(context)
        try:
            payload = pickle.loads(self._file(signature, context.codegen()).read_bytes())
        except (OSError, EOFError, pickle.UnpicklingError):
            return None
        return numba.core.compiler.CompileResult._rebuild(context, *payload)

    def save_overload(self, signature: Any, compiled: Any) -> None:
        if compiled.library.has_dynamic_globals:
            return
        # A full disk costs the next process a compilation, and no more.
        with suppress(OSError), tempfile.TemporaryDirectory(dir=self.cache_path) as staging:
            with open(Path(staging, "code"), "wb") as staged:
                staged.write(numba.core.serialize.dumps(compiled._reduce()))
                staged.flush()
                os.fsync(staged.fileno())
            os.replace(staged.name, self._file(signature, compiled.codegen))

    def _file(self, signature: Any, codegen: Any) -> Path:
        checked = numba.config.BOUNDSCHECK
        key = (self._digest, str(signature), codegen.magic_tuple(), numba.__version__, sys.version, checked)
        return Path(self.cache_path, f"{self._name}-{hashlib.sha256(repr(key).encode()).hexdigest()[:24]}")
