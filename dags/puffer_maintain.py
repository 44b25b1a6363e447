"""Repairs, compacts, collects and checks every configured corpus."""

from airflow.sdk import DAG, Param, TaskGroup

from puffer_core.airflow.config import load_config
from puffer_core.airflow.forms import form
from puffer_core.airflow.scheduling import dag_defaults
from puffer_core.airflow.tasks.compaction import compaction
from puffer_core.airflow.tasks.upkeep import check, gc, repair
from puffer_core.options import CompactOptions, GcOptions, RepairOptions

config = load_config()
any_corpus = Param(
    None, "By default, all.", type=["string", "null"], enum=[*config.corpora, None], title="Corpus"
)

with DAG(
    "puffer_maintain",
    description=__doc__,
    schedule=config.maintenance_schedule or None,
    max_active_runs=1,
    params=form(config, CompactOptions, GcOptions, RepairOptions, without=["dry_run"])
    | {"corpus": any_corpus},
    **dag_defaults(config),
) as dag:
    for name in config.corpora:
        with TaskGroup(name):
            first, last = compaction(config, name)
            repair(name) >> first
            last >> gc(name) >> check(name)
