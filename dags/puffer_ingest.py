"""Deduplicates one release against itself and all before it, and publishes the rows that it keeps."""

from typing import Any

from airflow.sdk import DAG, chain

from puffer_core.airflow.config import load_config
from puffer_core.airflow.forms import form
from puffer_core.airflow.plugin.links import link_to_release
from puffer_core.airflow.scheduling import dag_defaults
from puffer_core.airflow.tasks.aftermath import aftermath
from puffer_core.airflow.tasks.ingest import commit, plan, publish
from puffer_core.airflow.tasks.stages import mapped, split
from puffer_core.options import IngestOptions

config = load_config()

with DAG(
    "puffer_ingest",
    description=__doc__,
    params=form(config, IngestOptions),
    **dag_defaults(config),
) as dag:
    ticket: Any = plan()
    by_file = split.override(task_id="split_files")(ticket, "sign")
    by_key = split.override(task_id="split_keys")(ticket, "dedup_internal")
    committed: Any = commit(ticket)
    chain(
        mapped(config, "sign", ticket, by_file),
        mapped(config, "dedup_internal", ticket, by_key),
        mapped(config, "screen_history", ticket, by_key),
        mapped(config, "write", ticket, by_file),
        committed,
    )
    aftermath(config, publish(ticket, committed))
    link_to_release(dag)
