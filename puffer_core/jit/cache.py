"""Where compiled kernels are kept.

Each user has a cache of code for their own processor, which fills as kernels are first used. `puffer warm`
makes a shared one, of code for any recent processor, that nothing else writes to.
"""

import hashlib
import logging
import os
import pickle
import pkgutil
import re
import stat
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import nullcontext, suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import numba

from puffer_core.errors import UsageError

Function = TypeVar("Function", bound=Callable[..., object])

log = logging.getLogger(__name__)

_FOLDER = "puffer-kernels"
_PORTABLE = "x86-64-v3"
_PORTABLE_NEEDS = ("avx", "avx2", "bmi", "bmi2", "f16c", "fma", "lzcnt", "movbe", "xsave")
_PACKAGE = Path(__file__).resolve().parents[1]
_OWN_IMPORT = re.compile(rb"^from puffer_core\.([\w.]+) import", re.MULTILINE)
# What `_KernelCache` needs of numba. None of it is public.
_CACHE_HOOKS = (
    "numba.core.compiler:CompileResult._rebuild",
    "numba.core.compiler:CompileResult._reduce",
    "numba.core.runtime:rtsys.initialize",
    "numba.core.serialize:dumps",
)


def use_cache(function: Function) -> Function:
    dispatcher: Any = function
    if hasattr(dispatcher, "_cache") and _has_cache_hooks():
        dispatcher._cache = _KernelCache(dispatcher.py_func)
    return function


def fill_shared_cache() -> Path:
    """From now on, this process compiles for the shared cache. Call it before any kernel is imported."""
    if not (_has_cache_hooks() and (folder := _first_writable(_FOLDER, 0o755))):
        raise UsageError("Compiled code cannot be kept here. Set NUMBA_CACHE_DIR to a folder of your own.")
    os.environ.update(NUMBA_CPU_NAME=portable_processor(), NUMBA_CPU_FEATURES="")
    numba.config.reload_config()
    _KernelCache.filling = folder
    return folder


@cache
def portable_processor() -> str:
    features = numba.core.codegen.get_host_cpu_features().split(",")
    return _PORTABLE if all(f"+{name}" in features for name in _PORTABLE_NEEDS) else "generic"


@cache
def _has_cache_hooks() -> bool:
    try:
        return all(map(pkgutil.resolve_name, _CACHE_HOOKS))
    except (ImportError, AttributeError):
        return False


@cache
def cache_folder() -> Path | None:
    """This user's cache. With none, whatever the shared one lacks is compiled in each process."""
    return _first_writable(f"{_FOLDER}-{os.geteuid()}", 0o700)


@cache
def _shared_folders() -> list[Path]:
    return [
        folder for parent in _places() if os.path.isdir(folder := parent / _FOLDER) and _is_trusted(folder)
    ]


def _first_writable(name: str, mode: int) -> Path | None:
    for parent in _places():
        with suppress(OSError):
            parent.mkdir(0o755, parents=True, exist_ok=True)
            (folder := parent / name).mkdir(mode, exist_ok=True)
            if _is_trusted(folder):
                tempfile.TemporaryFile(dir=folder).close()
                return folder.resolve()
    return None


def _places() -> Iterator[Path]:
    if numba.config.CACHE_DIR:
        yield Path(numba.config.CACHE_DIR)
    yield _PACKAGE / "__pycache__"
    user_cache = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))
    if user_cache.is_absolute():
        yield user_cache
    with suppress(OSError):
        yield Path(tempfile.gettempdir())


def _is_trusted(folder: Path) -> bool:
    """The cache holds pickles and machine code: whoever can write or swap it can run code as this user."""
    # Whoever owns the package needs no cache for that.
    owners, own = (0, os.geteuid(), _PACKAGE.stat().st_uid), folder.lstat()
    if (
        own.st_uid not in owners
        or not stat.S_ISDIR(own.st_mode)
        or own.st_mode & (stat.S_IWGRP | stat.S_IWOTH)
    ):
        return False
    for parent in folder.resolve().parents:
        if parent == _PACKAGE:
            break
        status = parent.stat()
        shared = status.st_mode & (stat.S_IWGRP | stat.S_IWOTH) and not status.st_mode & stat.S_ISVTX
        if shared or status.st_uid not in owners:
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


@cache
def _announce_wait() -> None:
    log.warning("Compiling for this machine, once: about 10 seconds. `puffer warm` does this ahead of time.")


class _KernelCache:
    """One file for each kernel and signature, named after all that it depends on, so none is ever stale.

    numba's own cache misses edits to imported files, trusts any folder, and can mix up the entries of two
    processes that compile at once.
    """

    filling: Path | None = None  # the shared cache, while `puffer warm` runs

    def __init__(self, function: Any) -> None:
        self._name = f"{function.__module__}.{function.__qualname__}"
        self.cache_path = self.filling or cache_folder()  # numba reads this name
        self._digest = _source_digest(Path(function.__code__.co_filename))

    def load_overload(self, signature: Any, context: Any) -> Any:
        # numba would first import its whole compiler here, which takes longer than a small ingest.
        numba.core.runtime.rtsys.initialize(context)
        for file in self._files(signature, context.codegen().magic_tuple()):
            with suppress(OSError, EOFError, pickle.UnpicklingError):
                return numba.core.compiler.CompileResult._rebuild(context, *pickle.loads(file.read_bytes()))
        if self._name.endswith(".sign_texts") and not self.filling:
            _announce_wait()  # it comes first, and takes longest
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        if compiled.library.has_dynamic_globals or not self.cache_path:
            return
        # A full disk costs the next process a compilation, and no more.
        tolerant = nullcontext() if self.filling else suppress(OSError)
        with tolerant, tempfile.TemporaryDirectory(dir=self.cache_path) as staging:
            with open(Path(staging, "code"), "wb") as staged:
                staged.write(numba.core.serialize.dumps(compiled._reduce()))
                staged.flush()
                os.fchmod(staged.fileno(), 0o644)
                os.fsync(staged.fileno())
            os.replace(staged.name, next(self._files(signature, compiled.codegen.magic_tuple())))

    def _files(self, signature: Any, target: tuple[str, str, str]) -> Iterator[Path]:
        """`target` is the platform, the processor and its features."""

        def name(target: tuple[str, str, str]) -> str:
            checked = numba.config.BOUNDSCHECK
            key = (self._digest, str(signature), target, numba.__version__, sys.version, checked)
            return f"{self._name}-{hashlib.sha256(repr(key).encode()).hexdigest()[:24]}"

        if self.cache_path:
            yield self.cache_path / name(target)
        if not self.filling:
            yield from (folder / name((target[0], portable_processor(), "")) for folder in _shared_folders())
