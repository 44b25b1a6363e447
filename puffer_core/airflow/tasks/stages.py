"""A pipeline's stages as tasks. Those that can be shared out are mapped."""

from collections.abc import Sequence
from typing import Any

import msgspec
from airflow.sdk import chain, task

from puffer_core.airflow.config import Config
from puffer_core.airflow.runs import Run, engine_errors, log
from puffer_core.airflow.scheduling import placement
from puffer_core.execution import scheduled
from puffer_core.execution.job import Step
from puffer_core.execution.scheduled import Ticket
from puffer_core.rule import Rule
from puffer_core.signatures import open_signer

Json = dict[str, Any]

MOST_DIGESTS = 100  # in a task's XCom; the release's record has them all


def stage_tasks(
    config: Config, pipeline: Sequence[Step], ticket: Any, corpus: str | None = None, placed_as: str = ""
) -> Any:
    """Returns the last. With `placed_as`, all of them take that entry of the config's queues and pools."""
    shares: dict[str, Any] = {}
    tasks = []
    for name, cut in pipeline:
        placed = task(task_id=name, multiple_outputs=False, **placement(config, placed_as or name))(
            _run_share
        )
        given: Json = {
            "pipeline": [step.name for step in pipeline],
            "stage": name,
            "ticket": ticket,
            "corpus": corpus,
        }
        if cut and cut not in shares:
            shares[cut] = split.override(task_id=f"split_{cut}")(ticket, name)
        tasks.append(
            placed.partial(**given).expand(share=shares[cut]) if cut else placed(**given, share=(0, 1))
        )
    chain(*tasks)
    return tasks[-1]


@task
def split(ticket: Json, stage: str) -> list[tuple[int, int]]:
    """One share for each task that the plan gives `stage`. Airflow maps only over a whole return value."""
    count = ticket["tasks"][stage]
    return [(number, count) for number in range(count)]


def ticket_from(plain: Json) -> Ticket:
    return msgspec.convert(plain, Ticket)


@engine_errors
def _run_share(
    pipeline: list[str], stage: str, ticket: Json, corpus: str | None, share: tuple[int, int]
) -> Json:
    from puffer_core.stages.jobs import job_type_of

    run, (number, count), signs = Run(corpus), share, stage == "sign"
    if signs and ticket["needs_gpu"]:
        open_signer(Rule(), "gpu")
    session, scorer = run.corpus.session(), run.scorer if signs else None
    outputs = scheduled.run_task(session, job_type_of(pipeline), ticket_from(ticket), stage, share, scorer)
    files = [file for signed in outputs for file in signed.files] if signs else []
    documents, device = sum(file.rows for file in files), outputs[0].device if signs and outputs else None
    signed = f" {documents:,} documents signed on {device}." if device else ""
    read, written = session.traffic.bytes_read / 1e6, session.traffic.bytes_written / 1e6
    done = f"shards done: {len(outputs)}.{signed} Corpus: {read:,.1f} MB read, {written:,.1f} MB written."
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
