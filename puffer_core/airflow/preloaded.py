"""The `airflow` command with the engine loaded first, so that each task it forks starts a second sooner."""

import importlib
import runpy

import numpy as np

from puffer_core.index.rows import add_checksums

# Nothing here may start a pool of threads or touch a GPU, since neither survives a fork.
_MODULES = (
    "puffer_core.operations.ingest",
    "puffer_core.documents.parquet.file",
    "puffer_core.signatures.cpu",
    "puffer_core.airflow.tasks.approval",
    "puffer_core.airflow.tasks.ingest",
    "puffer_core.airflow.plugin.links",
    "s3fs",
    # Loading the engine's kernels imports these.
    "numba.cpython.listobj",
    "numba.np.arrayobj",
    "numpy.ma",
)

if __name__ == "__main__":
    for name in _MODULES:
        importlib.import_module(name)
    add_checksums(np.zeros((1, 2), np.uint64), np.uint64(0))  # numba sets itself up at its first call
    runpy.run_module("airflow", run_name="__main__", alter_sys=True)
