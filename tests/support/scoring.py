"""A quality function that a config file can name."""

import os
from pathlib import Path


def longest_first(texts):
    """Inside a task, it fails once for each time that the file `fault` is put in Airflow's home."""
    fault = Path(os.environ.get("AIRFLOW_HOME", ""), "fault")
    if "AIRFLOW_CTX_TASK_ID" in os.environ and fault.exists():
        fault.unlink()
        raise ConnectionResetError("the store hung up")
    return [len(text) for text in texts]
