"""An ingest from plan to report. Its steps are apart so that a DAG can run each as a task."""

import os
import tempfile
import time
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from msgspec.structs import replace

from puffer_core.errors import UsageError
from puffer_core.index.manifest import Release
from puffer_core.operations.creation import Wanted, ensure_corpus
from puffer_core.options import AddOptions, IngestOptions, KeysOptions, locations
from puffer_core.results import IngestReport
from puffer_core.rule import Rule
from puffer_core.signatures import open_signer
from puffer_core.stages.attempt import Attempt, Budget, restarting
from puffer_core.stages.commit import Committed, commit_release, report_of
from puffer_core.stages.dedup import DEDUP
from puffer_core.stages.ingest_job import IngestJob
from puffer_core.stages.job import task_count
from puffer_core.stages.plan import (
    IngestPlan,
    cut_slices,
    has_same_files,
    list_inputs,
    reading_of,
    require_columns,
    standing,
)
from puffer_core.stages.release.records import Reading
from puffer_core.stages.runners import run_stages
from puffer_core.stages.screen import SCREEN
from puffer_core.stages.settle import settle, settle_unfinished
from puffer_core.stages.sign import SIGN, sign_keys
from puffer_core.stages.site import Site
from puffer_core.stages.write import WRITE
from puffer_core.threads import usable_cores

TASK_BYTES = 256 << 20
INDEX_TASK_BYTES = 2 << 30  # of input; the index stages do far less work for each byte


def plan_ingest(
    site: Site, options: IngestOptions, wanted: Wanted, slots: int = 1
) -> tuple[IngestPlan, Release | None, bool]:
    """The plan, the release that it is the same as if there is one, and whether the corpus was created."""
    listing, reading = list_inputs(site, options), reading_of(options)
    if not site.log.exists():
        # A mistake should not leave a corpus behind, with its rule fixed.
        require_columns(site, listing.files[0], reading.columns)
    created = ensure_corpus(site, wanted)
    # One thread decodes about as fast as two sign.
    slices = cut_slices(listing.files, max(slots, (options.workers or usable_cores()) // 2))
    plan = replace(_plan(site, options, reading), files=listing.files, skipped=listing.skipped, slices=slices)
    same, _ = site.on_head(
        lambda head: standing(site, head, plan, lambda old: has_same_files(site, plan.files, old))
    )
    return plan, same, created


def tasks_of(plan: IngestPlan | None, at_least: int = 1) -> dict[str, int]:
    """How many tasks each stage gets, in the order of the stages."""
    slices, weight = (len(plan.slices), plan.weight) if plan else (1, 0)
    by_file = min(slices, max(at_least, task_count(weight, TASK_BYTES)))
    by_key = max(min(at_least, slices), task_count(weight, INDEX_TASK_BYTES))
    return {SIGN.name: by_file, DEDUP.name: by_key, SCREEN.name: by_key, WRITE.name: by_file}


def ingest(site: Site, options: IngestOptions, wanted: Wanted) -> IngestReport:
    if options.dry_run and not site.log.exists():
        return _in_empty_corpus(site, wanted, lambda empty: ingest(empty, options, wanted))
    runner, budget = options.runner, Budget.of(options)
    slots = runner.slots if runner else 1
    if options.device == "gpu" and not runner:
        open_signer(Rule(), options.device)
    plan, same, created = plan_ingest(site, options, wanted, slots)

    def run() -> IngestReport:
        with Attempt.begin(site, budget, shared=runner is not None).running() as attempt:
            job = IngestJob(attempt, plan, options.quality_function)
            run_stages(job, tasks_of(plan, slots), runner)
            return _conclude(site, plan, budget, commit_release(job))

    _finish_others(site, plan, budget)
    report = _conclude(site, plan, budget, Committed("unchanged", same)) if same else restarting(run)
    return replace(report, created=created)


def ingest_keys(site: Site, options: KeysOptions, wanted: Wanted) -> IngestReport:
    head = site.log.find_head()
    if (head.settings.rule if head else wanted.rule or Rule()).verifies:
        raise UsageError(
            "Keys alone cannot be verified. Make the corpus with a rule that does not verify, such as "
            "Rule.preset('puffer')."
        )
    if options.dry_run and head is None:
        return _in_empty_corpus(site, wanted, lambda empty: ingest_keys(empty, options, wanted))
    created, budget = ensure_corpus(site, wanted), Budget.of(options)
    plan = replace(_plan(site, options, Reading(publish=False)), slices=[(0, 1)])
    batches: Iterable[Any] = [options.keys] if isinstance(options.keys, np.ndarray) else options.keys

    def run() -> IngestReport:
        with Attempt.begin(site, budget).running() as attempt:
            job, started = IngestJob(attempt, plan), time.time()
            job.adopt(SIGN, [sign_keys(job, batches)], started)
            return _conclude(site, plan, budget, commit_release(job))

    _finish_others(site, plan, budget)
    # An iterator cannot be read a second time.
    return replace(restarting(run) if isinstance(batches, list) else run(), created=created)


def finish(site: Site, name: str, budget: Budget, moved_to: Sequence[str]) -> None:
    """Publish all that a commit changed."""
    head = site.log.seen()
    release = head.find(name)
    if release and release.publishes:
        settle(site, name, budget, moved_to)
    settle_unfinished(site, budget)


def _conclude(site: Site, plan: IngestPlan, budget: Budget, committed: Committed) -> IngestReport:
    report = report_of(site, committed)
    if not plan.dry_run:
        finish(site, plan.release, budget, [*plan.inputs_at, *_folders_of(plan)])
    return report


def _plan(site: Site, options: AddOptions, reading: Reading) -> IngestPlan:
    return IngestPlan(
        release=options.release,
        reading=reading,
        started=site.run_start(None if options.dry_run else options.run_id),
        run_id=options.run_id,
        replace=options.replace,
        protect=options.protect,
        restore=options.restore,
        inputs_at=[site.sources.normalise(place) for place in locations(options.inputs_at)],
        dry_run=options.dry_run,
    )


def _folders_of(plan: IngestPlan) -> list[str]:
    """Where this plan found its inputs, in case a lost file must be written again."""
    return sorted(
        {
            file.source.url.removesuffix(file.path)
            for file in plan.files
            if file.source.url.endswith(file.path)
        }
    )


def _finish_others(site: Site, plan: IngestPlan, budget: Budget) -> None:
    if not plan.dry_run:
        settle_unfinished(site, budget)


def _in_empty_corpus(site: Site, wanted: Wanted, run: Callable[[Site], IngestReport]) -> IngestReport:
    """A dry run creates nothing, not even the corpus."""
    with tempfile.TemporaryDirectory() as folder:
        empty = Site(replace(site.address, url=os.path.realpath(folder)), progress=site.progress)
        ensure_corpus(empty, wanted)
        return replace(run(empty), manifest_version=0)
