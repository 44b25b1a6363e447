"""A corpus's status in words and tables."""

from collections.abc import Iterator

from puffer_core.catalog.manifest import Release
from puffer_core.cli.terminal import table
from puffer_core.results import Status
from puffer_core.summaries import counted, receipt_lines

LATEST_RELEASES = 50
_UNAPPLIED = [
    "An earlier version of PUFFER made this block, and left any copies in earlier releases published.",
    "`puffer check` lists them. Block the release again to take them out.",
]


def status_lines(status: Status, everything: bool) -> Iterator[str]:
    yield f"{status.corpus}, version {status.manifest_version}"
    yield f"Rule: {status.rule.describe()}." + " Keeps removed rows." * status.keep_removed
    if status.newest_wins or any(release.priority for release in status.releases):
        among_equals = "later" if status.newest_wins else "earlier"
        yield f"The copy in the higher release is kept. Of equal priorities, the {among_equals} comes first."
    yield (
        f"{counted(len(status.releases), 'release')}, {counted(status.documents, 'document')}, "
        f"{status.kept:,} kept for publishing, {counted(len(status.segments), 'segment')}."
    )
    latest = sorted(release.commit for release in status.releases)[-LATEST_RELEASES:]
    releases = [release for release in status.releases if everything or release.commit >= latest[0]]
    if releases:
        rows: list[list[str | int]] = [
            [r.name, r.documents, r.kept, r.removed_internal, r.removed_historical, _notes(r, status)]
            for r in releases
        ]
        yield from ["", *table(["release", "documents", "kept", "internal", "historical", ""], rows)]
    if len(releases) < len(status.releases):
        yield f"and {len(status.releases) - len(releases):,} earlier ones (see --history)"
    for receipt in status.exclusions:
        if not receipt.lifted:
            facts = [receipt.kind, f"version {receipt.commit}", receipt.time, receipt.run_id, receipt.reason]
            about = ", ".join(filter(None, facts))
            yield from ["", f"Exclusion {receipt.name} ({about})"]
            yield from (
                f"  {line}" for line in (receipt_lines(receipt) if receipt.is_applied else _UNAPPLIED)
            )
    if status.snapshots:
        pinned: list[list[str | int]] = [
            [
                one.name,
                one.commit,
                one.time,
                one.files,
                one.rows,
                f"erasures changed {counted(len(one.erased), 'file')}" * bool(one.erased),
            ]
            for one in status.snapshots
        ]
        yield from ["", *table(["snapshot", "version", "time", "files", "rows", ""], pinned)]
    if status.owed or status.unpublished:
        yield from ["", "Published files are behind the manifest. `puffer repair` finishes them."]
    if status.compaction_due:
        yield from ["", "A tier is full. `puffer compact` merges it, as does the next ingest."]
    commits: list[list[str | int]] = [
        [
            c.version,
            c.time,
            c.kind,
            c.release or c.exclusion or c.snapshot or "",
            c.run_id or "",
            c.reason or "",
        ]
        for c in status.history
    ]
    yield from ["", *table(["version", "time", "commit", "release", "run", "reason"], commits)]


def _notes(release: Release, status: Status) -> str:
    notes = {
        "blocked": release.blocked,
        f"priority {release.priority}": release.priority != 0,
        f"against {' '.join(release.against or ['none'])}": release.against is not None,
        "protected": release.protected,
        f"{release.excluded:,} excluded": release.excluded > 0 and not release.blocked,
        "not published": not release.publishes,
        f"{release.owed:,} owed": release.owed > 0,
        "not yet published": release.name in status.unpublished,
    }
    return ", ".join(note for note, applies in notes.items() if applies)
