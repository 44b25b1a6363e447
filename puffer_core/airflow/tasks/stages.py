"""A pipeline's stages as tasks. Those that can be shared out are mapped."""

from collections.abc import Sequence
from typing import Any

import msgspec
from airflow.sdk import TriggerRule, chain, get_current_context, task
from msgspec.structs import replace

from puffer_core.airflow.config import Config
from puffer_core.airflow.errors import handles_errors, skip_tasks
from puffer_core.airflow.runs import Run, log
from puffer_core.airflow.scheduling import placement
from puffer_core.execution import scheduled
from puffer_core.execution.job import Step
from puffer_core.execution.scheduled import Ticket
from puffer_core.rule import Rule
from puffer_core.signatures import open_signer
from puffer_core.summaries import megabytes

Json = dict[str, Any]
Share = tuple[int, int]  # a task's number, and how many tasks its stage has

TICKET = "ticket"  # the key of the plan's XCom
MOST_DIGESTS = 100  # in a task's XCom; the release's record has them all


def stage_tasks(
    config: Config, pipeline: Sequence[Step], planned: Any, commit: Any, placed_as: str = "", **given: Any
) -> Any:
    """Adds a task for each stage of `pipeline`, and returns the `commit` task that follows them.

    `planned` is the output of a task that returns `push_plan(...)`. `commit` gets the ticket and `given`.
    With `placed_as`, all stages take that entry of the config's queues and pools.
    """
    ticket, shares, tasks = planned[TICKET], {pipeline[0].cut: planned}, []
    for name, cut in pipeline:
        placed = task(task_id=name, multiple_outputs=False, **placement(config, placed_as or name))(
            _run_share
        )
        arguments: Json = {
            "pipeline": [step.name for step in pipeline],
            "stage": name,
            "ticket": ticket,
            "corpus": given.get("corpus"),
        }
        if cut and cut not in shares:
            shares[cut] = split.override(task_id=f"split_{cut}")(ticket, name)
        tasks.append(
            placed.partial(**arguments).expand(share=shares[cut])
            if cut
            else placed(**arguments, share=(0, 1))
        )
    committed = commit(ticket=ticket, **given)
    committed.operator.trigger_rule = TriggerRule.NONE_FAILED_MIN_ONE_SUCCESS
    chain(*tasks, committed)
    tasks[0] >> committed  # for when the stages between them are skipped
    return committed


def push_plan(ticket: Ticket, committer: str, about: Json | None = None) -> list[Share]:
    """Pushes the ticket and `about` as an XCom, and returns the shares of the first stage.

    In a small run, starting a task costs more than its stage does. So the task `committer` runs the stages
    itself, unless one has another queue or pool. Signing always has a task, since it may need a GPU.
    """
    context: Any = get_current_context()
    planner = context["task"]
    group, stages = planner.task_group, [name for name in ticket.tasks if name != "sign"]
    tasks = [planner.dag.get_task(group.child_id(name)) for name in (*stages, committer)]
    if ticket.is_small and len({(one.queue, one.pool) for one in tasks}) == 1:
        ticket = replace(ticket, folded=tuple(stages))
        splits = [name for name in planner.downstream_task_ids if name.startswith(group.child_id("split_"))]
        skip_tasks([*splits, *map(group.child_id, stages)])
        log.info("This run is small, so %s also does these stages: %s.", committer, ", ".join(stages))
    context["ti"].xcom_push(TICKET, ticket.to_dict() | (about or {}))
    return _shares(next(iter(ticket.tasks.values())))


@task
def split(ticket: Json, stage: str) -> list[Share]:
    """The shares of a later stage. Airflow maps only over a return value, and a task has only one."""
    return _shares(ticket["tasks"][stage])


def _shares(count: int) -> list[Share]:
    return [(number, count) for number in range(count)]


def ticket_from(plain: Json) -> Ticket:
    return msgspec.convert(plain, Ticket)


@handles_errors
def _run_share(pipeline: list[str], stage: str, ticket: Json, corpus: str | None, share: Share) -> Json:
    """The body of every stage's task."""
    from puffer_core.stages.jobs import job_type_of

    run, (number, count), signs = Run(corpus), share, stage == "sign"
    if signs and ticket["needs_gpu"]:
        open_signer(Rule(), "gpu")
    session, scorer = run.corpus.session(), run.scorer if signs else None
    outputs = scheduled.run_task(session, job_type_of(pipeline), ticket_from(ticket), stage, share, scorer)
    files = [file for signed in outputs for file in signed.files] if signs else []
    documents, device = sum(file.rows for file in files), outputs[0].device if signs and outputs else None
    signed = f" {documents:,} documents signed on {device}." if device else ""
    read, written = megabytes(session.traffic.bytes_read), megabytes(session.traffic.bytes_written)
    done = f"shards done: {len(outputs)}.{signed} Corpus: {read} read, {written} written."
    log.info("%s, task %d of %d: %s", stage, number + 1, count, done if outputs else "nothing is left to do.")
    return {
        "stage": stage,
        "task": number,
        "shards": len(outputs),
        "documents": documents,
        "device": device,
        "input_digests": {file.path: file.digest for file in files[:MOST_DIGESTS]},
        "traffic": msgspec.to_builtins(session.traffic),
    }
