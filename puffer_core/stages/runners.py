"""Runs the stages of a job, on this process's threads or as tasks elsewhere."""

from typing import Any

import msgspec

from puffer_core.errors import PufferError
from puffer_core.options import Runner, Scorer
from puffer_core.stages.compact import MERGE, CompactJob
from puffer_core.stages.dedup import DEDUP
from puffer_core.stages.ingest_job import IngestJob
from puffer_core.stages.job import Job, Stage
from puffer_core.stages.screen import SCREEN
from puffer_core.stages.sign import SIGN
from puffer_core.stages.site import Address, Site
from puffer_core.stages.write import WRITE
from puffer_core.storage import Traffic

STAGES: dict[str, Stage[Any]] = {stage.name: stage for stage in (SIGN, DEDUP, SCREEN, WRITE, MERGE)}


def run_task(
    site: Site,
    attempt_id: str,
    stage: str,
    task: int,
    tasks: int,
    scorer: Scorer | None,
    threads: int | None = None,
) -> list[Any]:
    """One task's share of a stage. Returns the outputs of its shards."""
    job = (CompactJob if stage == MERGE.name else IngestJob).resume(site, attempt_id, scorer, threads)
    job.attempt.require_valid(site.log.head())
    with job.attempt.watching_for_gc():
        return job.outputs(STAGES[stage], task, tasks)


class _RemoteTask(msgspec.Struct, frozen=True):
    address: Address
    attempt_id: str
    stage: str
    tasks: int
    scorer: Scorer | None
    threads: int

    def __call__(self, task: int) -> Traffic | PufferError:
        site = Site(self.address)
        try:
            run_task(site, self.attempt_id, self.stage, task, self.tasks, self.scorer, self.threads)
        except PufferError as error:
            # Returned, since a runner would retry it and then bury its message.
            return error
        return site.traffic


def run_stages(job: Job[Any], tasks: dict[str, int], runner: Runner | None) -> None:
    """With no runner there is nothing to do: a stage runs here when its outputs are first asked for."""
    if runner is None:
        return
    job.share()
    for stage, count in tasks.items():
        for result in runner.map(
            _RemoteTask(job.site.address, job.attempt.id, stage, count, job.scorer, runner.threads), count
        ):
            if isinstance(result, PufferError):
                raise result
            job.store.count(*msgspec.structs.astuple(result))
