"""The manifest: one consistent state of a corpus. Every change here is pure and makes a new one."""

import secrets
from collections.abc import Iterable
from datetime import UTC, datetime
from fnmatch import fnmatchcase
from typing import Literal

import msgspec
from msgspec.structs import replace

from puffer_core.catalog.paths import began_at
from puffer_core.errors import UsageError
from puffer_core.rule import Rule
from puffer_core.storage import Blob, digest_of

RECENT_COMMITS = 20
OWN_RELEASE = 0  # stands for the commit of an internal witness

CommitKind = Literal[
    "init",
    "ingest",
    "replace",
    "withdraw",
    "block",
    "reorder",
    "exclude",
    "lift",
    "snapshot",
    "delete_snapshot",
    "erase",
    "protect",
    "unprotect",
    "compact",
    "repair",
    "gc",
]


ExclusionKind = Literal["ids", "copies", "block", "values", "domains", "passages"]


def matches(name: str, glob: str) -> bool:
    """A name matches itself, whatever brackets it has."""
    return name == glob or fnmatchcase(name, glob)


def unknown(what: str, name: str, known: list[str]) -> UsageError:
    latest = ", ".join(map(repr, known[-10:]))
    return UsageError(
        f"There is no {what} {name!r}. " + (f"The latest are {latest}." if latest else "There are none.")
    )


class Commit(msgspec.Struct, frozen=True, omit_defaults=True):
    """One entry of a corpus's history: what made a version, when and why."""

    version: int
    id: str
    kind: CommitKind
    time: str
    release: str | None = None
    run_id: str | None = None
    reason: str | None = None
    exclusion: str | None = None
    snapshot: str | None = None


class Release(msgspec.Struct, frozen=True, omit_defaults=True, kw_only=True):
    """A release's entry in the manifest: its place in the order, its counts, and where the rest lies."""

    name: str
    id: str  # of the attempt that ingested it
    commit: int  # the version that added it, which is never used again
    record: str = ""
    documents: int = 0
    kept: int = 0
    removed_internal: int = 0
    removed_historical: int = 0
    excluded: int = 0  # documents that would be kept but for an exclusion
    owed: int = 0  # kept rows that its published files still lack
    ranked: bool = False  # ordered by quality, not by position
    publishes: bool = True
    protected: bool = False
    blocked: bool = False
    rebuilt: str | None = None  # the level-0 segment that took the place of a damaged one
    run_id: str | None = None
    priority: int = 0
    against: tuple[str, ...] | None = None  # globs of the releases that it is screened against; None is all

    def is_against(self, name: str) -> bool:
        return self.against is None or any(matches(name, glob) for glob in self.against)

    @property
    def removed(self) -> int:
        return self.removed_internal + self.removed_historical

    @property
    def segment(self) -> str:
        return self.rebuilt or self.id

    @property
    def level_0(self) -> "SegmentRef":
        return SegmentRef(self.segment, 0, (self.commit,))

    @property
    def has_files(self) -> bool:
        return self.publishes and not self.blocked


class SegmentRef(msgspec.Struct, frozen=True, omit_defaults=True):
    """A segment of the index: one release's own at level 0, or several merged."""

    id: str
    level: int
    commits: tuple[int, ...]  # its releases, rising
    # Whether keys that need no verifying keep only their earliest holder. Such a segment gives right answers
    # only while the manifest `is_plain`.
    is_thinned: bool = False


class Withdrawal(msgspec.Struct, frozen=True):
    """A release that was withdrawn, replaced or blocked, and the commit that did it."""

    release: Release  # as it last stood
    by: Commit


class Exclusion(msgspec.Struct, frozen=True, omit_defaults=True, kw_only=True):
    """Holds the rows that it catches out of every release, until it is lifted."""

    name: str
    kind: ExclusionKind
    number: int  # names it in marks
    by: Commit
    definition: str = ""  # a digest of what it catches
    column: str | None = None
    matcher: Blob | None = None  # the hashes of a list, or the index of a benchmark
    items: Blob | None = None  # where each item of that benchmark lies
    segment: str | None = None  # the keys and signatures of the texts whose copies it catches
    documents: int = 0  # how many texts those are
    release: int | None = None  # the commit of a blocked release, whose own segment serves
    receipt: str | None = None
    is_applied: bool = True  # false for a block of format 1, which left earlier copies published
    lifted: Commit | None = None

    @property
    def erases(self) -> bool:
        return self.kind != "passages"

    @property
    def reads_rows(self) -> bool:
        """Whether it goes by what a row holds, and not by the index or the ids."""
        return bool(self.column) or self.kind == "passages"

    @property
    def has_texts(self) -> bool:
        return self.segment is not None or self.release is not None


def exclusion_number(attempt: str) -> int:
    """A number for a new exclusion. Marks are written before its commit, so it cannot be the version."""
    return int(digest_of([attempt.encode()])[:13], 16) | 1


def block_of(release: Release, by: Commit, number: int) -> Exclusion:
    return Exclusion(name=f"block:{release.name}", kind="block", number=number, by=by, release=release.commit)


class Snapshot(msgspec.Struct, frozen=True, omit_defaults=True, kw_only=True):
    """The files that were published at the commit `by`, copied to where later commits leave them alone."""

    name: str
    by: Commit
    matching: tuple[str, ...] = ()  # globs of its releases; none for all
    judged: int  # it holds no row that an erasure up to this version catches
    listing: str = ""  # the record that lists its files
    files: int = 0
    rows: int = 0
    bytes: int = 0
    is_erased: bool = False  # whether an erasure has changed any of them


class Unpublished(msgspec.Struct, frozen=True):
    """The published files of a release may not yet agree with the manifest."""

    release: str
    since: int
    retired: tuple[str, ...]  # earlier records, whose files may still be there


class Settings(msgspec.Struct, frozen=True):
    """Fixed when the corpus is created."""

    rule: Rule
    keep_removed: bool
    fanout: int
    tokenizer: Blob | None = None
    newest_wins: bool = False


class Manifest(msgspec.Struct, frozen=True, omit_defaults=True):
    """The whole state of a corpus at one version."""

    settings: Settings
    commits: tuple[Commit, ...] = ()  # the most recent ones, oldest first
    releases: tuple[Release, ...] = ()  # by commit; see `in_order`
    merged: tuple[SegmentRef, ...] = ()
    withdrawals: tuple[Withdrawal, ...] = ()
    exclusions: tuple[Exclusion, ...] = ()  # lifted ones too
    snapshots: tuple[Snapshot, ...] = ()
    unpublished: tuple[Unpublished, ...] = ()
    # An attempt that began before `horizon`, or is named in `voided`, may never commit.
    horizon: int = 0
    voided: tuple[str, ...] = ()

    @property
    def version(self) -> int:
        return self.commits[-1].version if self.commits else 0

    @property
    def in_order(self) -> list[Release]:
        """The order of the corpus: of two copies, the one in the earlier of these releases stays."""
        direction = -1 if self.settings.newest_wins else 1
        return sorted(self.releases, key=lambda release: (-release.priority, direction * release.commit))

    @property
    def live_exclusions(self) -> list[Exclusion]:
        return [exclusion for exclusion in self.exclusions if not exclusion.lifted]

    @property
    def erasures(self) -> list[Exclusion]:
        return [one for one in self.live_exclusions if one.erases and one.is_applied]

    @property
    def snapshots_to_erase(self) -> list[Snapshot]:
        latest = max((erasure.by.version for erasure in self.erasures), default=0)
        return [snapshot for snapshot in self.snapshots if snapshot.judged < latest]

    @property
    def is_plain(self) -> bool:
        """Whether each release is screened against just those that were committed before it."""
        return not self.settings.newest_wins and all(
            r.against is None and not r.priority for r in self.releases
        )

    @property
    def bars_every_attempt(self) -> bool:
        """A horizon past the version is damage, left by a `gc` of format 1. `repair` mends it."""
        return self.horizon > self.version

    def bars(self, attempt: str) -> bool:
        """Whether `attempt` may no longer commit, because `gc` or an erasure may have taken its files."""
        return began_at(attempt) < self.horizon or attempt in self.voided

    @property
    def segments(self) -> list[SegmentRef]:
        """What a screen reads: the merged segments, and level 0 of each release that is in none."""
        covered = {commit for segment in self.merged for commit in segment.commits}
        alone = [r.level_0 for r in self.releases if r.commit not in covered]
        return sorted([*self.merged, *alone], key=lambda segment: segment.commits)

    def find(self, name: str) -> Release | None:
        return next((release for release in self.releases if release.name == name), None)

    def block_of(self, release: Release) -> Exclusion:
        return next(one for one in self.live_exclusions if one.release == release.commit)

    def require(self, name: str) -> Release:
        if release := self.find(name):
            return release
        if any(withdrawal.release.name == name for withdrawal in self.withdrawals):
            raise UsageError(f"Release {name!r} has been withdrawn.")
        raise unknown("release", name, [release.name for release in self.releases])

    def require_snapshot(self, name: str) -> Snapshot:
        if snapshot := next((one for one in self.snapshots if one.name == name), None):
            return snapshot
        raise unknown("snapshot", name, [one.name for one in self.snapshots])

    def require_matches(self, globs: Iterable[str]) -> None:
        for glob in globs:
            if not any(matches(release.name, glob) for release in self.releases):
                raise UsageError(f"No release's name matches {glob!r}.")

    def next_commit(self, kind: CommitKind, attempt: str | None = None, **details: str | None) -> Commit:
        now = datetime.now(UTC).isoformat(timespec="seconds")
        return Commit(self.version + 1, attempt or secrets.token_hex(8), kind, now, **details)

    def unmerge(self, release: Release) -> "Manifest":
        """The merged segment that holds `release` gives way to its releases' own segments."""
        return replace(self, merged=tuple(s for s in self.merged if release.commit not in s.commits))

    def withdrawing(self, release: Release, by: Commit) -> "Manifest":
        """Take `release` out, record that, and note that its published files must go."""
        rest = tuple(other for other in self.releases if other.commit != release.commit)
        withdrawals = (*self.withdrawals, Withdrawal(release, by))
        changed = replace(self.unmerge(release), releases=rest, withdrawals=withdrawals)
        return changed.republishing(release.name, release.record)

    def with_release(self, *releases: Release) -> "Manifest":
        """Add each, or update it. A priority or `against` drops the thinned segments."""
        by_commit = {release.commit: release for release in (*self.releases, *releases)}
        changed = replace(self, releases=tuple(by_commit.values()))
        return changed if changed.is_plain else changed.unthinned()

    def with_exclusion(self, exclusion: Exclusion) -> "Manifest":
        """Add it, or update it. One that erases bars every running job, whose files may hold the text."""
        known = {other.number: other for other in self.exclusions}
        changed = replace(self, exclusions=tuple((known | {exclusion.number: exclusion}).values()))
        is_erasure = exclusion.erases and exclusion.number not in known
        return replace(changed, horizon=exclusion.by.version, voided=()) if is_erasure else changed

    def with_stand_ins(self) -> "Manifest":
        """For searching the index: the texts of each exclusion stand in as a release before all others.

        The stages then find copies of those texts as they find any match. The commit of such a stand-in is
        minus the exclusion's number. The result is never stored as a version.
        """
        by_commit, stand_ins = {release.commit: release for release in self.releases}, []
        for one in sorted(self.live_exclusions, key=lambda one: -one.number):
            if one.has_texts:
                texts = by_commit.get(one.release or 0) or Release(
                    name="", id=one.segment or "", commit=0, documents=one.documents
                )
                fields = {"id": texts.segment, "documents": texts.documents, "ranked": texts.ranked}
                stand_ins.append(Release(name="", commit=-one.number, priority=1 << 63, **fields))  # type: ignore[arg-type]
        return replace(self, releases=(*stand_ins, *self.releases))

    def unthinned(self) -> "Manifest":
        """Each thinned segment gives way to its releases' own, which have every holder."""
        return replace(self, merged=tuple(segment for segment in self.merged if not segment.is_thinned))

    def republishing(self, name: str, retired: str | None) -> "Manifest":
        """Note that the next version changes the files of `name`, which `retired` described."""
        earlier = [record for u in self.unpublished if u.release == name for record in u.retired]
        entry = Unpublished(name, self.version + 1, (*earlier, retired) if retired else tuple(earlier))
        return replace(self, unpublished=(*(u for u in self.unpublished if u.release != name), entry))

    def with_commit(self, commit: Commit) -> "Manifest":
        return replace(self, commits=(*self.commits, commit)[-RECENT_COMMITS:])
