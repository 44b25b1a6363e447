"""Compaction as tasks, for every DAG that can leave a tier full."""

from typing import Any

from airflow.sdk import task
from airflow.sdk.exceptions import AirflowSkipException

from puffer_core.airflow.config import Config
from puffer_core.airflow.errors import handles_errors
from puffer_core.airflow.runs import Run, log
from puffer_core.airflow.tasks.stages import Json, Share, push_plan, stage_tasks, ticket_from
from puffer_core.execution import scheduled
from puffer_core.execution.budget import Budget
from puffer_core.operations.compact import Compact
from puffer_core.options import CompactOptions
from puffer_core.stages.pipelines import COMPACT
from puffer_core.summaries import counted


def compaction(config: Config, corpus: str | None = None) -> tuple[Any, Any]:
    """Its first task, which skips the rest unless a tier is full, and its last."""
    planned = plan_compaction(corpus)
    return planned, stage_tasks(config, COMPACT, planned, commit_compaction, corpus=corpus)


@task(multiple_outputs=False)
@handles_errors
def plan_compaction(corpus: str | None) -> list[Share]:
    run = Run(corpus)
    is_possible = not run.params.get("dry_run") and run.corpus.exists()
    ticket = scheduled.plan(_compact(run), run.config.min_tasks) if is_possible else None
    if not ticket or not ticket.attempt:
        raise AirflowSkipException("No tier is full.")
    return push_plan(ticket, "commit_compaction")


@task
@handles_errors
def commit_compaction(ticket: Json, corpus: str | None = None) -> int:
    compact = _compact(Run(corpus))
    merges = scheduled.commit(compact, ticket_from(ticket))
    scheduled.publish(compact, ticket_from(ticket))
    log.info("Committed %s.", counted(merges, "merge"))
    return merges


def _compact(run: Run) -> Compact:
    options = run.options(CompactOptions)
    return Compact(run.corpus.session(), Budget.of(options), options.everything)
