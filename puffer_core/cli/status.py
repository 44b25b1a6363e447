"""A corpus's status in words and tables."""

from collections.abc import Iterator

from puffer_core.cli.terminal import table
from puffer_core.index.manifest import Release
from puffer_core.results import Status
from puffer_core.summaries import counted

LATEST_RELEASES = 50


def status_lines(status: Status, everything: bool) -> Iterator[str]:
    yield f"{status.corpus}, version {status.manifest_version}"
    yield f"Rule: {status.rule.describe()}." + (" Keeps rows lost to history." if status.keep_removed else "")
    yield (
        f"{counted(len(status.releases), 'release')}, {counted(status.documents, 'document')}, "
        f"{status.kept:,} kept for publishing, {counted(len(status.segments), 'segment')}."
    )
    releases = status.releases if everything else status.releases[-LATEST_RELEASES:]
    if releases:
        rows: list[list[str | int]] = [
            [r.name, r.documents, r.kept, r.removed_internal, r.removed_historical, _notes(r, status)]
            for r in releases
        ]
        yield from ["", *table(["release", "documents", "kept", "internal", "historical", ""], rows)]
    if len(releases) < len(status.releases):
        yield f"and {len(status.releases) - len(releases):,} earlier ones (see --history)"
    if status.owed or status.unpublished:
        yield from ["", "Published files are behind the manifest. `puffer repair` finishes them."]
    if status.compaction_due:
        yield from ["", "A tier is full. `puffer compact` merges it, as does the next ingest."]
    commits: list[list[str | int]] = [
        [c.version, c.time, c.kind, c.release or "", c.run_id or "", c.reason or ""] for c in status.history
    ]
    yield from ["", *table(["version", "time", "commit", "release", "run", "reason"], commits)]


def _notes(release: Release, status: Status) -> str:
    notes = {
        "blocked": release.blocked,
        "protected": release.protected,
        "index only": not release.publishes,
        f"{release.owed:,} owed": release.owed > 0,
        "not yet published": release.name in status.unpublished,
    }
    return ", ".join(note for note, applies in notes.items() if applies)
