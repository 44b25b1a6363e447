"""Starts one ingest for each release that becomes ready in a landing folder."""

from datetime import UTC, datetime
from typing import Any

from airflow.providers.standard.operators.trigger_dagrun import TriggerDagRunOperator
from airflow.sdk import DAG

from puffer_core.airflow import INGEST_DAG
from puffer_core.airflow.config import load_config
from puffer_core.airflow.scheduling import dag_defaults
from puffer_core.airflow.tasks.failures import explain_failure
from puffer_core.airflow.watch import WaitForRelease

config = load_config()

with DAG(
    "puffer_watch",
    description=__doc__,
    schedule="@continuous" if config.watched else None,
    start_date=datetime(2025, 1, 1, tzinfo=UTC),
    max_active_runs=1,
    **dag_defaults(config),
) as dag:
    found: Any = WaitForRelease(task_id="wait_for_release").output
    start = TriggerDagRunOperator(
        task_id="start_ingest",
        trigger_dag_id=INGEST_DAG,
        trigger_run_id=found["run_id"],
        conf=found["conf"],
        logical_date=None,
        skip_when_already_exists=True,
    )
    start >> explain_failure()
