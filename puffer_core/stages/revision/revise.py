"""Prepares every new record that a commit needs, so that each manifest is a whole and consistent state."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from puffer_core.errors import InputError
from puffer_core.index.manifest import Manifest, Release
from puffer_core.results import Restoration
from puffer_core.stages.attempt import Attempt
from puffer_core.stages.release.records import FileRecord, ReleaseRecord
from puffer_core.stages.revision.rescreen import Rescreened, rescreen
from puffer_core.stages.revision.restore import Restorer, Source, with_files
from puffer_core.threads import on_threads

MOST_LISTED = 20


class _Revision(NamedTuple):
    record_id: str
    record: ReleaseRecord
    restored: int = 0
    rewitnessed: int = 0
    files: frozenset[int] = frozenset()  # rewritten, or in a dry run due to be
    missing: tuple[str, ...] = ()


class Reviser:
    """Keeps its work between tries at a commit, so that a loser only catches up."""

    def __init__(
        self,
        attempt: Attempt,
        restore: bool = True,
        moved_to: Sequence[str] = (),
        dry_run: bool = False,
    ) -> None:
        self._attempt, self._restore, self._moved_to, self._dry_run = attempt, restore, moved_to, dry_run
        self._revisions: dict[str, _Revision] = {}  # by the record that each started from
        self.restoration = Restoration()

    def revised(
        self, target: Manifest, releases: Sequence[Release], lost: Mapping[int, set[int]] | None = None
    ) -> Manifest:
        """`target`, with `releases` brought up to date. `lost` names more files to rewrite, by commit."""
        site = self._attempt.site
        records = site.store.each(lambda release: site.record(release.record), releases)
        for release, record in zip(releases, records, strict=True):
            self._revisions.setdefault(release.record, _Revision(release.record, record))
        current = {release.commit: self._revisions[release.record].record for release in releases}
        with site.timed("rescreen"):
            changes = rescreen(self._attempt, target, current)
        for commit, numbers in (lost or {}).items():
            change = changes.get(commit) or Rescreened(current[commit], set(), 0, 0)
            changes[commit] = change._replace(changed_files=change.changed_files | numbers)
        with site.timed("rewrite"):
            self._rewrite(
                [(r, changes[r.commit]) for r in releases if r.commit in changes], target, can_defer=not lost
            )

        revisions = [(release, self._revisions[release.record]) for release in releases]
        for release, revision in revisions:
            if revision.record_id != release.record:
                target = target.having(
                    revision.record.counted_in(replace(release, record=revision.record_id))
                )
            if revision.files:
                target = target.republishing(release.name, release.record)
        self.restoration = self._summary([(r, done) for r, done in revisions if r.commit <= target.version])
        return target

    def _rewrite(self, changes: list[tuple[Release, Rescreened]], target: Manifest, can_defer: bool) -> None:
        attempt = self._attempt
        restorers = {
            r: Restorer(attempt, self._revisions[r.record].record, change.record) for r, change in changes
        }
        due = [
            (r, n)
            for r, change in changes
            for n in sorted(change.changed_files)
            if change.record.files[n].published
        ]

        def is_deferred(release: Release) -> bool:
            """A release that has not yet committed is always written in full."""
            return not self._restore and release.commit <= target.version

        def find(item: tuple[Release, int]) -> Source | None:
            release, number = item
            is_published = (
                release.commit <= target.version and number not in self._revisions[release.record].files
            )
            return restorers[release].source_of(number, self._moved_to, is_published)

        wanted = [item for item in due if not is_deferred(item[0])]
        sources = dict(zip(wanted, on_threads(find, wanted, attempt.workers), strict=True))
        missing = {
            (r, n): _origin(restorers[r].record.files[n]) for (r, n), found in sources.items() if not found
        }
        if missing and not self._dry_run:
            raise InputError(missing_inputs_message(list(missing.values()), can_defer))

        def rewrite(item: tuple[Release, int]) -> FileRecord:
            release, number = item
            source = sources.get(item)
            if self._dry_run or not source:
                file = (
                    restorers[release].owing(number)
                    if is_deferred(release)
                    else restorers[release].record.files[number]
                )
            else:
                file = restorers[release].rewritten(number, source, -(-attempt.workers // len(due)))
            advance(1)
            return file

        advance = attempt.site.meter("restore", len(due)) if due else lambda _: None
        files = dict(zip(due, on_threads(rewrite, due, attempt.workers), strict=True))

        def save(item: tuple[Release, Rescreened]) -> None:
            release, change = item
            mine = [number for number in change.changed_files if (release, number) in files]
            record = with_files(change.record, ((number, files[release, number]) for number in mine))
            before = self._revisions[release.record]
            self._revisions[release.record] = _Revision(
                attempt.save(record),
                record,
                before.restored + change.restored,
                before.rewitnessed + change.rewitnessed,
                before.files | {number for number in mine if not is_deferred(release)},
                tuple(missing[release, number] for number in sorted(mine) if (release, number) in missing),
            )

        on_threads(save, changes, attempt.workers)

    @staticmethod
    def _summary(revisions: list[tuple[Release, _Revision]]) -> Restoration:
        restored = Counter({release.name: revision.restored for release, revision in revisions})
        return Restoration(
            restored=restored.total(),
            rewitnessed=sum(revision.rewitnessed for _, revision in revisions),
            restored_by_release=dict(+restored),
            files_rewritten=sum(len(revision.files) for _, revision in revisions),
            owed=sum(file.owed_rows for _, revision in revisions for file in revision.record.files),
            missing_inputs=[url for _, revision in revisions for url in revision.missing],
        )


def _origin(file: FileRecord) -> str:
    return file.source.url if file.source else file.path


def missing_inputs_message(urls: list[str], can_defer: bool = False) -> str:
    lines = [f"  {url!r}" for url in urls[:MOST_LISTED]]
    if len(urls) > MOST_LISTED:
        lines.append(f"  and {len(urls) - MOST_LISTED} more, which a dry run lists")
    return "\n".join(
        [
            "Nothing was changed, because documents must be read again from inputs that are gone or changed:",
            *lines,
            "Say where they moved with --inputs-at"
            + (", or go ahead with --no-restore." if can_defer else "."),
        ]
    )
