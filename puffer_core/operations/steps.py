"""Ingest, withdrawal and compaction as steps for a scheduler. They share only the store and a small ticket.

Each step can be run again at any time. Once its attempt has ended, a step changes nothing.
"""

import dataclasses
from bisect import bisect_right
from contextlib import suppress
from datetime import datetime
from typing import Any, TypeVar

from msgspec.structs import replace

from puffer_core.errors import SupersededError, VoidedError
from puffer_core.index.tiers import due_merges
from puffer_core.operations.creation import Wanted
from puffer_core.operations.ingest import finish, ingest, plan_ingest, tasks_of
from puffer_core.operations.withdraw import withdraw
from puffer_core.options import CompactOptions, IngestOptions, Resources, Scorer, WithdrawOptions, locations
from puffer_core.results import IngestReport, Report, WithdrawReport
from puffer_core.rule import Rule
from puffer_core.signatures import open_signer
from puffer_core.stages.attempt import FOLDERS, Attempt, Budget, end_attempt
from puffer_core.stages.commit import Committed, commit_release, report_of
from puffer_core.stages.compact import MERGE, CompactJob, commit_merges
from puffer_core.stages.ingest_job import IngestJob
from puffer_core.stages.runners import run_task
from puffer_core.stages.settle import settle_unfinished
from puffer_core.stages.sign import SIGN, SignedSlice
from puffer_core.stages.site import Site
from puffer_core.storage import Traffic
from puffer_core.version import __version__

Options = TypeVar("Options", bound=Resources)

MOST_DIGESTS = 100


class Ticket(Report, frozen=True, kw_only=True):
    """What a plan hands to the later steps."""

    attempt: str | None  # None if no stage has anything to do
    tasks: dict[str, int]  # for each stage, in order
    manifest_version: int
    rule: Rule | None = None
    release: str | None = None
    run_id: str | None = None
    files: int = 0
    input_bytes: int = 0
    created: bool = False
    needs_gpu: bool = False  # for signing
    code_version: str = __version__


class TaskReport(Report, frozen=True, kw_only=True):
    stage: str
    task: int
    shards: int  # 0 if the attempt has ended
    documents: int = 0
    device: str | None = None
    input_digests: dict[str, str]  # at most MOST_DIGESTS; the release's record has them all
    traffic: Traffic = Traffic()

    def describe(self) -> str:
        if not self.shards:
            return "nothing is left to do."
        signed = f" {self.documents:,} documents signed on {self.device}." if self.device else ""
        read, written = self.traffic.bytes_read / 1e6, self.traffic.bytes_written / 1e6
        return f"shards done: {self.shards}.{signed} Corpus: {read:,.1f} MB read, {written:,.1f} MB written."


def begin_step(site: Site, run_id: str, asked_at: datetime | None = None) -> None:
    """Fix which commits came before a run, ahead of anything that can fail.

    A repeated run gives `asked_at`: its first try may have ended before this, or before there was a corpus.
    """

    def time_of(version: int) -> datetime:
        return datetime.fromisoformat(site.log.at(version).commits[-1].time)

    if head := site.log.find_head():
        versions = range(1, head.version + 1)
        site.run_start(run_id, bisect_right(versions, asked_at, key=time_of) if asked_at else None)


def plan_step(site: Site, options: IngestOptions, wanted: Wanted, min_tasks: int = 1) -> Ticket:
    """`options.run_id` must be set. Raises `SupersededError` for a run that later commits made obsolete."""
    if options.dry_run and not site.log.exists():
        return Ticket(attempt=None, tasks=tasks_of(None), manifest_version=0, release=options.release)
    plan, same, created = plan_ingest(site, options, wanted, min_tasks)
    budget, attempt = Budget.of(on_any_worker(options)), None
    if not same:
        attempt = Attempt.begin(site, budget, shared=True)
        IngestJob(attempt, plan).share()
    head = site.log.head()
    return Ticket(
        attempt=attempt.id if attempt else None,
        tasks=tasks_of(None) if same else tasks_of(plan, min_tasks),
        manifest_version=head.version,
        rule=head.settings.rule,
        release=plan.release,
        run_id=plan.run_id,
        files=len(plan.files),
        input_bytes=sum(file.source.size for file in plan.files),
        created=created,
        needs_gpu=options.device == "gpu",
    )


def stage_step(
    site: Site, ticket: Ticket, stage: str, task: int, tasks: int, scorer: Scorer | None = None
) -> TaskReport:
    outputs: list[Any] = []
    if ticket.needs_gpu and stage == SIGN.name:
        open_signer(Rule(), "gpu")
    if ticket.attempt:
        # The commit step starts a voided attempt again.
        with suppress(VoidedError):
            outputs = run_task(site, ticket.attempt, stage, task, tasks, scorer)
    signed = [output for output in outputs if isinstance(output, SignedSlice)]
    files = [file for one in signed for file in one.files]
    return TaskReport(
        stage=stage,
        task=task,
        shards=len(outputs),
        documents=sum(file.rows for file in files),
        device=signed[0].device if signed else None,
        input_digests={file.path: file.digest for file in files[:MOST_DIGESTS]},
        traffic=site.traffic,
    )


def commit_step(site: Site, ticket: Ticket, options: IngestOptions, wanted: Wanted) -> IngestReport:
    """Raises `SupersededError` for a run that later commits made obsolete."""
    head = site.log.find_head()
    live = head.find(options.release) if head else None
    if live and not live.blocked and options.run_id and live.run_id == options.run_id:
        replaced = head and any(w.by.run_id == options.run_id for w in head.withdrawals)
        report = report_of(site, Committed("replaced" if replaced else "ingested", live))
        return replace(report, created=ticket.created)
    if ticket.attempt:
        with suppress(VoidedError):
            job = IngestJob.resume(site, ticket.attempt, options.quality_function)
            if not options.dry_run:
                settle_unfinished(site, job.attempt.budget)
            with job.attempt.watching_for_gc():
                report = report_of(site, commit_release(job))
            if options.dry_run:
                job.attempt.end(FOLDERS)
            return replace(report, created=ticket.created, traffic=site.traffic)
    return replace(ingest(site, on_any_worker(options), wanted), traffic=site.traffic)


def publish_step(site: Site, ticket: Ticket, report: IngestReport, options: IngestOptions) -> IngestReport:
    """`report` is the commit step's. Raises `SupersededError` if that release has since gone."""
    if options.dry_run:
        return report
    release = site.log.head().find(report.release)
    finish(site, report.release, Budget.of(on_any_worker(options)), locations(options.inputs_at))
    if ticket.attempt:
        end_attempt(site, ticket.attempt)
    if release is None or release.commit != report.commit or release.blocked:
        raise SupersededError(
            f"Release {report.release!r} was withdrawn or replaced after this run committed it."
        )
    current = report_of(site, Committed(report.outcome, release, report.restoration))
    return replace(current, created=report.created, traffic=report.traffic.plus(site.traffic))


def withdraw_step(site: Site, options: WithdrawOptions) -> WithdrawReport:
    """Leaves compaction to the steps below."""
    report = withdraw(site, on_any_worker(options))
    return replace(report, seconds=site.seconds, traffic=site.traffic)


def plan_compaction_step(site: Site, options: CompactOptions, min_tasks: int = 1) -> Ticket:
    """The ticket has no attempt unless a merge is due."""
    head = site.log.find_head()
    if head is None or not due_merges(head, options.everything):
        return Ticket(attempt=None, tasks={MERGE.name: 1}, manifest_version=head.version if head else 0)
    job = CompactJob.of(Attempt.begin(site, Budget.of(options), shared=True), options.everything)
    job.share()
    return Ticket(
        attempt=job.attempt.id, tasks=job.tasks(min_tasks), manifest_version=job.attempt.base.version
    )


def commit_compaction_step(site: Site, ticket: Ticket) -> int:
    """Returns how many merges were committed. What is not merged now stays due."""
    if ticket.attempt is None:
        return 0
    merges = 0
    with suppress(VoidedError):
        job = CompactJob.resume(site, ticket.attempt)
        with job.attempt.watching_for_gc():
            merges = commit_merges(job)
    end_attempt(site, ticket.attempt)
    return merges


def on_any_worker(options: Options) -> Options:
    """Only signing is sent to workers with a GPU, so only signing can insist on one."""
    return dataclasses.replace(options, device="auto") if options.device == "gpu" else options
