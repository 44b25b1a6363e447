"""Puts the outputs of `write` together into a new record for each release that has changed."""

from collections import defaultdict
from typing import Any

from msgspec.structs import replace

from puffer_core.results import Restoration
from puffer_core.stages.change import ChangeJob, Finding, Revision
from puffer_core.stages.write import WRITE, Written


def save_revisions(job: ChangeJob[Any]) -> dict[str, Revision]:
    """Store the new records. Returns them by release id, with those of the transaction's earlier jobs."""
    by_commit: dict[int, list[Written]] = defaultdict(list)
    for written in job.outputs(WRITE):
        if written.files or written.chunks or written.missing or written.commit == job.newcomer:
            by_commit[written.commit].append(written)
    removed = job.after_rounds().removed

    def save(commit: int) -> tuple[str, Revision]:
        release, record, outputs = job.releases[commit], job.record(commit), by_commit[commit]
        files, chunks = [*record.files], [*record.chunks]
        for one in outputs:
            for at, file in one.files.items():
                files[at] = file
            for at, chunk in one.chunks.items():
                chunks[at] = chunk
        record = replace(record, files=files, chunks=chunks, removed=removed.get(commit, record.removed))
        restored, displaced, excluded, rewitnessed = map(
            sum, zip((0, 0, 0, 0), *(m for one in outputs for m in one.moves), strict=True)
        )
        effect = Restoration(
            restored=restored,
            restored_by_release={release.name: restored},
            displaced=displaced,
            displaced_by_release={release.name: displaced},
            excluded=excluded,
            excluded_by_release={release.name: excluded},
            rewitnessed=rewitnessed,
            files_rewritten=sum(len(one.staged) for one in outputs),
            missing_inputs=sorted(url for one in outputs for url in one.missing),
        )
        origin = "" if commit == job.newcomer else release.record
        earlier = job.plan.carried.get(release.id) or Revision(origin, "", Restoration())
        record_id = job.transaction.save(job.finished(commit, record))
        return release.id, Revision(earlier.origin, record_id, earlier.effect.plus(effect))

    carried: dict[str, Revision] = job.plan.carried
    return carried | dict(job.store.each(save, by_commit))


def findings_of(job: ChangeJob[Any]) -> dict[str, list[Finding]]:
    """What the commit's new exclusions caught, by release id, also in the transaction's earlier jobs."""
    found: dict[str, list[Finding]] = {job.releases[commit].id: [] for commit in job.plan.unmet}
    for written in job.outputs(WRITE):
        found.get(job.releases[written.commit].id, []).extend(written.findings)
    earlier: dict[str, list[Finding]] = job.plan.findings
    return earlier | found
