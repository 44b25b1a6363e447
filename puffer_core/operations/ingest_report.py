"""The report of an ingest, from what the corpus stores."""

from bisect import bisect_right
from collections import Counter
from typing import Literal

from puffer_core.catalog.manifest import OWN_RELEASE, Manifest, Release
from puffer_core.catalog.paths import data_folder
from puffer_core.catalog.records import ReleaseRecord
from puffer_core.execution.session import Session
from puffer_core.results import CommonWitness, IngestReport

IngestOutcome = Literal["ingested", "replaced", "unchanged", "dry_run"]

# A witness is named if it took this share of the documents that are no exact copies, and this many.
_LARGE_SHARE, _MANY = 0.1, 10


def ingest_report(session: Session, head: Manifest, release: Release, outcome: IngestOutcome) -> IngestReport:
    record, url = session.record(release.record), session.store.url
    lost = sum((Counter(chunk.witnesses) for chunk in record.chunks), Counter[int]())
    return IngestReport(
        release=release.name,
        outcome=outcome,
        documents=release.documents,
        kept=release.kept,
        removed_internal=release.removed_internal,
        removed_historical=release.removed_historical,
        overlap={other.name: lost[other.commit] for other in head.in_order if lost[other.commit]},
        publishes=release.publishes,
        excluded=release.excluded,
        quarantined=record.quarantined,
        empty=record.empty,
        crowded_keys=record.crowded_keys,
        files=sum(file.source is not None for file in record.files),
        skipped=record.skipped,
        output=f"{url}/{data_folder(release.name)}" if release.publishes and outcome != "dry_run" else None,
        quarantine_files=[f"{url}/{file.quarantine.path}" for file in record.files if file.quarantine],
        input_digest=record.input_digest,
        rule=head.settings.rule,
        manifest_version=head.version,
        commit=None if outcome == "dry_run" else release.commit,
        device=record.device,
        code_version=record.code_version,
        run_id=record.run_id,
        common_witness=_common_witness(session, head, release, record),
        seconds=record.seconds,
    )


def _common_witness(
    session: Session, head: Manifest, release: Release, record: ReleaseRecord
) -> CommonWitness | None:
    counts: Counter[tuple[int, int]] = Counter()
    for commit, position, count in filter(None, (chunk.commonest for chunk in record.chunks)):
        counts[release.commit if commit == OWN_RELEASE else commit, position] += count
    distinct = release.documents - sum(chunk.copies for chunk in record.chunks)
    for (commit, position), count in counts.most_common(1):
        if count >= max(_MANY, _LARGE_SHARE * distinct):
            theirs = session.record(next(other.record for other in head.releases if other.commit == commit))
            number = bisect_right(theirs.file_starts, position) - 1
            row = position - theirs.file_starts[number]
            return CommonWitness(release=theirs.name, file=theirs.files[number].path, row=row, removed=count)
    return None
