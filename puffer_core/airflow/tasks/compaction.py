"""Compaction as tasks, for every DAG that can leave a tier full."""

from typing import Any

from airflow.sdk import task
from airflow.sdk.exceptions import AirflowSkipException

from puffer_core.airflow.config import Config
from puffer_core.airflow.runs import Run, engine_errors, log
from puffer_core.airflow.tasks.stages import Json, mapped, split, ticket_from
from puffer_core.options import CompactOptions
from puffer_core.summaries import counted


def compaction(config: Config, corpus: str | None = None) -> tuple[Any, Any]:
    """Its first task, which skips the rest unless a tier is full, and its last."""
    ticket: Any = plan_compaction(corpus)
    shares: Any = split.override(task_id="split_segments")(ticket, "compact")
    committed = commit_compaction(ticket, corpus)
    mapped(config, "compact", ticket, shares, corpus) >> committed
    return ticket, committed


@task(multiple_outputs=False)
@engine_errors
def plan_compaction(corpus: str | None) -> Json:
    from puffer_core.operations.steps import plan_compaction_step

    run = Run(corpus)
    options = CompactOptions(**run.keywords(CompactOptions))
    ticket = plan_compaction_step(run.corpus.site(), options, run.config.min_tasks)
    if ticket.attempt is None:
        raise AirflowSkipException("No tier is full.")
    return ticket.to_dict()


@task
@engine_errors
def commit_compaction(ticket: Json, corpus: str | None) -> int:
    from puffer_core.operations.steps import commit_compaction_step

    merges = commit_compaction_step(Run(corpus).corpus.site(), ticket_from(ticket))
    log.info("Committed %s.", counted(merges, "merge"))
    return merges
