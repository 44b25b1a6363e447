"""Repairs, compacts, collects and checks every configured corpus."""

from typing import Any

from airflow.sdk import DAG, TaskGroup

from puffer_core.airflow.assets import corpus_asset
from puffer_core.airflow.config import load_config
from puffer_core.airflow.forms import add_form, any_corpus, form
from puffer_core.airflow.scheduling import dag_defaults
from puffer_core.airflow.tasks.compaction import compaction
from puffer_core.airflow.tasks.maintenance import announce, check, gc, repair, summarise
from puffer_core.options import CompactOptions, GcOptions, RepairOptions

config = load_config()

with DAG(
    "puffer_maintain",
    description=__doc__,
    schedule=config.maintenance_schedule or None,
    max_active_runs=1,
    **dag_defaults(config),
) as dag:
    summary = summarise()
    for name, corpus in config.corpora.items():
        with TaskGroup(name):
            first, last = compaction(config, name)
            repaired: Any = repair(name)
            repaired >> first
            last >> gc(name) >> check(name) >> summary
            announce.override(outlets=[corpus_asset(corpus)])(name, repaired) >> summary

add_form(
    dag,
    form(config, CompactOptions, GcOptions, RepairOptions, without=["dry_run"])
    | {"corpus": any_corpus(config)},
)
