"""Stage: add a release to the manifest, after catching up with whatever committed meanwhile."""

from typing import Literal, NamedTuple

from msgspec.structs import replace

from puffer_core.index.layout import segment_path
from puffer_core.index.manifest import Manifest, Release
from puffer_core.results import IngestReport, Restoration
from puffer_core.stages.dedup import level_0
from puffer_core.stages.ingest_job import IngestJob
from puffer_core.stages.plan import standing
from puffer_core.stages.release.records import ReleaseRecord, data_folder
from puffer_core.stages.revision.revise import Reviser
from puffer_core.stages.settle import settle_unfinished
from puffer_core.stages.site import Site, new_commit
from puffer_core.stages.write import written_record


class Committed(NamedTuple):
    outcome: Literal["ingested", "replaced", "unchanged", "dry_run"]
    release: Release
    restoration: Restoration | None = None


def commit_release(job: IngestJob) -> Committed:
    attempt, site, plan = job.attempt, job.site, job.plan
    record = written_record(job)
    record_id = attempt.save(record)
    site.shelf.put(segment_path(attempt.id), level_0(job))
    reviser = Reviser(attempt, plan.restore, plan.inputs_at, plan.dry_run)
    result: Committed

    def change(head: Manifest) -> Manifest | None:
        nonlocal result
        same, old = standing(site, head, plan, lambda other: other.input_digest == record.input_digest)
        if same:
            result = Committed("unchanged", same)
            return None
        if old and not plan.dry_run:
            settle_unfinished(site, attempt.budget)
        commit = new_commit(
            head, "replace" if old else "ingest", attempt.id, release=plan.release, run_id=plan.run_id
        )
        entry = record.counted_in(replace(job.entry(0, head), record=record_id))
        target = (head.withdrawing(old, commit) if old else head).having(entry)
        target = reviser.revised(target, [r for r in target.releases if r.commit >= (old or entry).commit])
        outcome: Literal["ingested", "replaced"] = "replaced" if old else "ingested"
        result = Committed(
            "dry_run" if plan.dry_run else outcome, target.releases[-1], reviser.restoration if old else None
        )
        if plan.dry_run:
            return None
        return (target.republishing(plan.release, None) if entry.publishes else target).after(commit)

    attempt.commit(change)
    return result


def report_of(site: Site, committed: Committed) -> IngestReport:
    outcome, release, restoration = committed
    release, record = site.on_head(lambda head: _as_it_stands(site, head, committed))
    head = site.log.seen()
    url = site.store.url
    folder = f"{url}/{data_folder(release.name)}"
    return IngestReport(
        release=release.name,
        outcome=outcome,
        documents=release.documents,
        kept=release.kept,
        removed_internal=release.removed_internal,
        removed_historical=release.removed_historical,
        quarantined=record.quarantined,
        empty=record.empty,
        crowded_keys=record.crowded_keys,
        files=sum(file.source is not None for file in record.files),
        skipped=record.skipped,
        output=folder if release.publishes and outcome != "dry_run" else None,
        quarantine_files=[f"{url}/{file.quarantine.path}" for file in record.files if file.quarantine],
        input_digest=record.input_digest,
        rule=head.settings.rule,
        manifest_version=head.version,
        commit=None if outcome == "dry_run" else release.commit,
        device=record.device,
        code_version=record.code_version,
        run_id=record.run_id,
        restoration=restoration,
        seconds=record.seconds,
    )


def _as_it_stands(site: Site, head: Manifest, committed: Committed) -> tuple[Release, ReleaseRecord]:
    """Another writer may already have revised or withdrawn it."""
    current = next((other for other in head.releases if other.id == committed.release.id), committed.release)
    return current, site.record(current.record)
