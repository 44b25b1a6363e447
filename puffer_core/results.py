"""What operations return. `--json` and the DAGs' XCom show the same fields."""

from typing import Any, Literal

import msgspec

from puffer_core.index.manifest import Commit, Release, SegmentRef, Withdrawal
from puffer_core.rule import Rule
from puffer_core.storage import Traffic


class Report(msgspec.Struct, frozen=True, kw_only=True):
    def to_dict(self) -> dict[str, Any]:
        """Plain JSON types."""
        plain: dict[str, Any] = msgspec.json.decode(msgspec.json.encode(self))
        return plain


class Restoration(Report, frozen=True, kw_only=True):
    """What taking a release out does to the later ones."""

    restored: int = 0  # documents that come back
    rewitnessed: int = 0  # documents that stay removed, for another witness
    restored_by_release: dict[str, int] = {}
    files_rewritten: int = 0
    owed: int = 0  # restored documents that are not in the published files
    missing_inputs: list[str] = []


class IngestReport(Report, frozen=True, kw_only=True):
    release: str
    outcome: Literal["ingested", "replaced", "unchanged", "dry_run"]
    documents: int
    kept: int
    removed_internal: int
    removed_historical: int
    quarantined: int
    empty: int  # kept, with no text to match
    crowded_keys: int  # keys past the bucket limit, where a pair may have been missed
    files: int
    skipped: list[str]
    output: str | None
    quarantine_files: list[str]
    input_digest: str  # over every input's path and digest
    rule: Rule
    manifest_version: int
    commit: int | None
    device: str
    code_version: str
    run_id: str | None
    created: bool = False  # whether this call made the corpus
    restoration: Restoration | None = None
    merges: int = 0
    seconds: dict[str, float] = {}
    traffic: Traffic = Traffic()

    @property
    def removed(self) -> int:
        return self.removed_internal + self.removed_historical


class WithdrawReport(Restoration, frozen=True, kw_only=True):
    release: str
    outcome: Literal["withdrawn", "blocked", "unchanged", "dry_run"]
    commit: int  # that had added the release
    documents: int
    kept: int
    files_deleted: int
    manifest_version: int
    reason: str | None
    run_id: str | None
    merges: int = 0
    seconds: dict[str, float] = {}
    traffic: Traffic = Traffic()


class CompactReport(Report, frozen=True, kw_only=True):
    merges: int
    segments_before: int
    segments_after: int
    manifest_version: int
    traffic: Traffic = Traffic()


class Problem(Report, frozen=True, kw_only=True):
    path: str
    problem: str
    kind: Literal["manifest", "merged", "release", "published", "owed"]
    release: str | None = None


class CheckReport(Report, frozen=True, kw_only=True):
    ok: bool
    problems: list[Problem]
    objects: int
    manifest_version: int
    traffic: Traffic = Traffic()


class RepairReport(Report, frozen=True, kw_only=True):
    ok: bool
    repaired: list[Problem]
    problems: list[Problem]  # that remain
    obstacles: list[str]
    manifest_version: int
    traffic: Traffic = Traffic()


class GcReport(Report, frozen=True, kw_only=True):
    dry_run: bool
    objects: int
    bytes: int
    running_jobs: int  # what they may need was left
    manifest_version: int
    traffic: Traffic = Traffic()


class Status(Report, frozen=True, kw_only=True):
    corpus: str
    manifest_version: int
    rule: Rule
    keep_removed: bool
    fanout: int
    documents: int
    kept: int  # in releases that publish
    owed: int
    releases: list[Release]
    withdrawals: list[Withdrawal]
    segments: list[SegmentRef]
    compaction_due: bool
    unpublished: list[str]  # releases whose files a crash, or a job still running, has not yet put in place
    history: list[Commit]
