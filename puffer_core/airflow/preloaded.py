"""The `airflow` command with the engine loaded first, so that each task it forks starts a second sooner."""

import importlib
import runpy

import numpy as np

from puffer_core.arrays import Array
from puffer_core.jit import kernel

# Nothing here may start a pool of threads or touch a GPU, since neither survives a fork.
_MODULES = (
    "puffer_core.operations.ingest",
    "puffer_core.documents.parquet.file",
    "puffer_core.signatures.cpu",
    "puffer_core.airflow.tasks.approved",
    "puffer_core.airflow.tasks.ingest",
    "puffer_core.airflow.plugin.links",
    "s3fs",
    # Loading the engine's kernels imports these.
    "numba.cpython.listobj",
    "numba.np.arrayobj",
    "numpy.ma",
)


@kernel
def _first(values: Array) -> int:
    """numba sets itself up at a process's first call of a kernel."""
    return int(values[0])


if __name__ == "__main__":
    for name in _MODULES:
        importlib.import_module(name)
    _first(np.zeros(1, np.int64))
    runpy.run_module("airflow", run_name="__main__", alter_sys=True)
