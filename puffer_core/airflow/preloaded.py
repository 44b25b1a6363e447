"""The `airflow` command with the engine imported first, so that each task it forks starts a second sooner."""

import importlib
import runpy

# Imports only. Nothing here may start a thread or touch a GPU, since neither survives a fork.
_MODULES = (
    "puffer_core.operations.ingest",
    "puffer_core.documents.parquet.file",
    "puffer_core.signatures.cpu",
    "s3fs",
)

if __name__ == "__main__":
    for name in _MODULES:
        importlib.import_module(name)
    runpy.run_module("airflow", run_name="__main__", alter_sys=True)
