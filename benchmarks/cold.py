"""A new container, as far as compiled code goes."""

import compileall
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import puffer_core
from benchmarks.common import scratch


@contextmanager
def new_installation() -> Iterator[dict[str, str]]:
    """Environment variables under which a command has bytecode, as after `pip install`, and no kernels.

    Kernels are also looked for inside the package, so the command is given a copy of it.
    """
    with scratch() as folder:
        package = folder / "site" / "puffer_core"
        shutil.copytree(
            Path(puffer_core.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__")
        )
        compileall.compile_dir(package, quiet=1)
        (empty := folder / "empty").mkdir()
        caches = dict.fromkeys(["NUMBA_CACHE_DIR", "XDG_CACHE_HOME", "TMPDIR"], str(empty))
        yield caches | {"PYTHONPATH": str(package.parent), "PYTHONSAFEPATH": "1"}
