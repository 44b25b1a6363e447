"""The manifest: one consistent state of a corpus. Every change here is pure and makes a new one."""

from typing import Literal

import msgspec
from msgspec.structs import replace

from puffer_core.rule import Rule
from puffer_core.storage import Blob

RECENT_COMMITS = 20
OWN_RELEASE = 0  # stands for the commit of an internal witness, and so sorts before all history

CommitKind = Literal[
    "init", "ingest", "replace", "withdraw", "block", "protect", "unprotect", "compact", "repair", "gc"
]


class Commit(msgspec.Struct, frozen=True, omit_defaults=True):
    version: int
    id: str
    kind: CommitKind
    time: str
    release: str | None = None
    run_id: str | None = None
    reason: str | None = None


class Release(msgspec.Struct, frozen=True, omit_defaults=True, kw_only=True):
    name: str
    id: str  # of the attempt that ingested it
    commit: int  # the version that added it: its place in the order, and never used again
    record: str
    documents: int
    kept: int
    removed_internal: int
    removed_historical: int
    owed: int = 0  # kept rows that its published files still lack
    ranked: bool = False  # ordered by quality, not by position
    publishes: bool = True
    protected: bool = False
    blocked: bool = False
    rebuilt: str | None = None  # the level-0 segment that took the place of a damaged one
    run_id: str | None = None

    @property
    def segment(self) -> str:
        return self.rebuilt or self.id

    @property
    def has_files(self) -> bool:
        return self.publishes and not self.blocked


class SegmentRef(msgspec.Struct, frozen=True):
    id: str
    level: int
    commits: tuple[int, ...]  # its releases, in order


class Withdrawal(msgspec.Struct, frozen=True):
    release: Release  # as it last stood
    by: Commit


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


class Manifest(msgspec.Struct, frozen=True):
    settings: Settings
    commits: tuple[Commit, ...] = ()  # the most recent ones, oldest first
    releases: tuple[Release, ...] = ()
    merged: tuple[SegmentRef, ...] = ()
    withdrawals: tuple[Withdrawal, ...] = ()
    unpublished: tuple[Unpublished, ...] = ()
    # An attempt that began before `horizon`, or is named in `voided`, may never commit.
    horizon: int = 0
    voided: tuple[str, ...] = ()

    @property
    def version(self) -> int:
        return self.commits[-1].version if self.commits else 0

    @property
    def segments(self) -> list[SegmentRef]:
        """What a screen reads: the merged segments, and level 0 of each release that is in none."""
        covered = {commit for segment in self.merged for commit in segment.commits}
        alone = [SegmentRef(r.segment, 0, (r.commit,)) for r in self.releases if r.commit not in covered]
        return sorted([*self.merged, *alone], key=lambda segment: segment.commits)

    def find(self, name: str) -> Release | None:
        return next((release for release in self.releases if release.name == name), None)

    def splitting(self, release: Release) -> "Manifest":
        """The merged segment that holds `release` gives way to its releases' own segments."""
        return replace(self, merged=tuple(s for s in self.merged if release.commit not in s.commits))

    def without(self, release: Release) -> "Manifest":
        rest = tuple(other for other in self.releases if other.commit != release.commit)
        return replace(self.splitting(release), releases=rest)

    def withdrawing(self, release: Release, by: Commit) -> "Manifest":
        remembered = replace(self, withdrawals=(*self.withdrawals, Withdrawal(release, by)))
        return remembered.without(release).republishing(release.name, release.record)

    def having(self, release: Release) -> "Manifest":
        """Add `release`, or update it."""
        by_commit = {other.commit: other for other in self.releases} | {release.commit: release}
        return replace(self, releases=tuple(by_commit.values()))

    def republishing(self, name: str, retired: str | None) -> "Manifest":
        """Note that the next version changes the files of `name`, which `retired` described."""
        earlier = [record for u in self.unpublished if u.release == name for record in u.retired]
        entry = Unpublished(name, self.version + 1, (*earlier, retired) if retired else tuple(earlier))
        return replace(self, unpublished=(*(u for u in self.unpublished if u.release != name), entry))

    def after(self, commit: Commit) -> "Manifest":
        return replace(self, commits=(*self.commits, commit)[-RECENT_COMMITS:])
