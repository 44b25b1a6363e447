"""Stages that fan out as mapped tasks."""

from typing import TYPE_CHECKING, Any

import msgspec
from airflow.sdk import XComArg, task

from puffer_core.airflow.config import Config, Stage
from puffer_core.airflow.runs import Run, engine_errors, log
from puffer_core.airflow.scheduling import placement

if TYPE_CHECKING:
    from puffer_core.operations.steps import Ticket

Json = dict[str, Any]


@task
def split(ticket: Json, stage: Stage) -> list[tuple[int, int]]:
    """One share for each task that the plan gives `stage`. Airflow maps only over a whole return value."""
    count = ticket["tasks"][stage]
    return [(number, count) for number in range(count)]


def mapped(config: Config, stage: Stage, ticket: XComArg, shares: XComArg, corpus: str | None = None) -> Any:
    placed = task(task_id=stage, multiple_outputs=False, **placement(config, stage))(_run_share)
    return placed.partial(stage=stage, ticket=ticket, corpus=corpus).expand(share=shares)


def ticket_from(plain: Json) -> "Ticket":
    from puffer_core.operations.steps import Ticket

    return msgspec.convert(plain, Ticket)


@engine_errors
def _run_share(stage: Stage, ticket: Json, corpus: str | None, share: tuple[int, int]) -> Json:
    from puffer_core.operations.steps import stage_step

    run, (number, count) = Run(corpus), share
    scorer = None if stage == "compact" else run.scorer
    report = stage_step(run.corpus.site(), ticket_from(ticket), stage, number, count, scorer)
    log.info("%s, task %d of %d: %s", stage, number + 1, count, report.describe())
    return report.to_dict()
