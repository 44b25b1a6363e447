"""How Airflow is to run the DAGs and their tasks, as the config file has it."""

from datetime import timedelta
from typing import Any, get_args

from puffer_core.airflow.config import Config, Stage
from puffer_core.airflow.errors import RetryUnlessFinal


def dag_defaults(config: Config) -> dict[str, Any]:
    """The arguments that every DAG here takes."""
    for_tasks = placement(config, "default") | {
        "retries": config.retries,
        "retry_delay": timedelta(seconds=config.retry_seconds),
        "retry_exponential_backoff": 2.0,
        "retry_policy": RetryUnlessFinal(),
        "show_return_value_in_logs": False,
    }
    return {"default_args": for_tasks, "is_paused_upon_creation": False, "tags": {"puffer"}}


def placement(config: Config, stage: str) -> dict[str, Any]:
    """The queue and pool of a stage, where the config file gives it any."""
    tables: dict[str, dict[Any, str]] = {"queue": config.queues, "pool": config.pools}
    # fetch_signatures, verify and decide have no setting of their own, and share that of screen_history.
    name = stage if stage in get_args(Stage) else "screen_history"
    return {argument: table[name] for argument, table in tables.items() if name in table}
