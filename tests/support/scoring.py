"""A quality function that a config file can name."""

import os
from contextlib import suppress
from pathlib import Path


def longest_first(texts):
    """Inside a task, it fails once for each time that the file `fault` is put in Airflow's home."""
    if "AIRFLOW_CTX_TASK_ID" in os.environ:
        with suppress(FileNotFoundError):
            Path(os.environ["AIRFLOW_HOME"], "fault").unlink()
            raise ConnectionResetError("the store hung up")
    return [len(text) for text in texts]
