"""Compaction as tasks, for every DAG that can leave a tier full."""

from typing import Any

from airflow.sdk import task
from airflow.sdk.exceptions import AirflowSkipException

from puffer_core.airflow.config import Config
from puffer_core.airflow.runs import Run, engine_errors, log
from puffer_core.airflow.tasks.stages import Json, stage_tasks, ticket_from
from puffer_core.execution import scheduled
from puffer_core.execution.budget import Budget
from puffer_core.operations.compact import Compact
from puffer_core.options import CompactOptions
from puffer_core.stages.pipelines import COMPACT
from puffer_core.summaries import counted


def compaction(config: Config, corpus: str | None = None) -> tuple[Any, Any]:
    """Its first task, which skips the rest unless a tier is full, and its last."""
    ticket: Any = plan_compaction(corpus)
    committed = commit_compaction(ticket, corpus)
    stage_tasks(config, COMPACT, ticket, corpus) >> committed
    return ticket, committed


@task(multiple_outputs=False)
@engine_errors
def plan_compaction(corpus: str | None) -> Json:
    run = Run(corpus)
    ticket = scheduled.plan(_compact(run), run.config.min_tasks) if run.corpus.exists() else None
    if not ticket or not ticket.attempt:
        raise AirflowSkipException("No tier is full.")
    return ticket.to_dict()


@task
@engine_errors
def commit_compaction(ticket: Json, corpus: str | None) -> int:
    compact = _compact(Run(corpus))
    merges = scheduled.commit(compact, ticket_from(ticket))
    scheduled.publish(compact, ticket_from(ticket))
    log.info("Committed %s.", counted(merges, "merge"))
    return merges


def _compact(run: Run) -> Compact:
    options = run.options(CompactOptions)
    return Compact(run.corpus.session(), Budget.of(options), options.everything)
