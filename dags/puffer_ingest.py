"""Deduplicates one release against itself and all before it, and publishes the rows that it keeps."""

from typing import Any

from airflow.sdk import DAG

from puffer_core.airflow.config import load_config
from puffer_core.airflow.forms import add_form, form
from puffer_core.airflow.plugin.links import link_to_release
from puffer_core.airflow.scheduling import dag_defaults
from puffer_core.airflow.tasks.follow_up import follow_up
from puffer_core.airflow.tasks.ingest import commit, plan, publish
from puffer_core.airflow.tasks.stages import TICKET, stage_tasks
from puffer_core.options import IngestOptions
from puffer_core.stages.pipelines import INGEST

config = load_config()

with DAG("puffer_ingest", description=__doc__, **dag_defaults(config)) as dag:
    planned: Any = plan()
    committed = stage_tasks(config, INGEST, planned, commit)
    follow_up(config, publish(planned[TICKET], committed))
    link_to_release(dag)

add_form(dag, form(config, IngestOptions))
