"""What operations return. `--json` and the DAGs' XCom show the same fields."""

from collections import Counter
from typing import Any, Literal

import msgspec

from puffer_core.catalog.manifest import Commit, ExclusionKind, Release, SegmentRef, Withdrawal
from puffer_core.rule import Rule
from puffer_core.storage import Traffic


class Report(msgspec.Struct, frozen=True, kw_only=True):
    """The base of every result: a frozen record that `--json` can print."""

    def to_dict(self) -> dict[str, Any]:
        """Plain JSON types."""
        plain: dict[str, Any] = msgspec.json.decode(msgspec.json.encode(self))
        return plain


class Restoration(Report, frozen=True, kw_only=True):
    """What a change does to the other releases."""

    restored: int = 0  # documents that come back
    rewitnessed: int = 0  # documents that stay removed, for another witness
    restored_by_release: dict[str, int] = {}
    displaced: int = 0  # kept documents that are now removed
    displaced_by_release: dict[str, int] = {}
    excluded: int = 0  # kept documents that an exclusion now holds out
    excluded_by_release: dict[str, int] = {}
    files_rewritten: int = 0
    owed: int = 0  # restored documents that are not in the published files
    missing_inputs: list[str] = []

    def plus(self, other: "Restoration") -> "Restoration":
        """The two effects together. Releases with a count of 0 are left out."""

        def summed(ours: Any, theirs: Any) -> Any:
            return dict(Counter(ours) + Counter(theirs)) if isinstance(ours, dict) else ours + theirs

        names = Restoration.__struct_fields__
        return Restoration(**{name: summed(getattr(self, name), getattr(other, name)) for name in names})


class _ChangeReport(Restoration, frozen=True, kw_only=True):
    """The fields that the reports of withdraw, reorder and lift share."""

    manifest_version: int
    reason: str | None
    run_id: str | None
    merges: int = 0
    seconds: dict[str, float] = {}
    traffic: Traffic = Traffic()


class _UpkeepReport(Report, frozen=True, kw_only=True):
    """The fields that the reports of compact, check, repair and gc share."""

    manifest_version: int
    traffic: Traffic = Traffic()


class CommonWitness(Report, frozen=True, kw_only=True):
    """One document to which a large share of a release was lost, though they are not the same as it."""

    release: str
    file: str
    row: int
    removed: int


class ItemFound(Report, frozen=True, kw_only=True):
    """An item of a benchmark, and the documents that contain it."""

    file: str
    row: int
    column: str
    id: str | None
    documents: int
    releases: list[str]


class Contamination(Report, frozen=True, kw_only=True):
    """Which items of a benchmark the corpus contains."""

    items_found: int
    items_too_short: int  # items that cannot be judged: too short, or nothing but a shared template
    found: list[ItemFound]  # the first thousand, those in most documents first
    too_short: list[ItemFound]


class StoredReceipt(Report, frozen=True, kw_only=True):
    """The part of a receipt that the manifest does not hold. Its fields are part of the stored format."""

    excluded: int = 0
    excluded_by_release: dict[str, int] = {}
    files_rewritten: int = 0
    entries: int = 0  # of its list; or its texts, or its items
    entries_unmatched: int = 0
    files_without_column: int = 0
    inputs_holding_text: list[str] = []
    needs_confirming: bool = False
    contamination: Contamination | None = None


class Receipt(StoredReceipt, frozen=True, kw_only=True):
    """What an exclusion did when it was made."""

    name: str = ""
    kind: ExclusionKind = "block"
    reason: str | None = None
    time: str = ""
    run_id: str | None = None
    commit: int = 0
    is_applied: bool = True  # false for a block of format 1, which left earlier copies published
    lifted: Commit | None = None


class ExcludeReport(Receipt, frozen=True, kw_only=True):
    """The receipt of `Corpus.exclude`, with the outcome and cost of the call."""

    outcome: Literal["excluded", "unchanged", "dry_run"]
    manifest_version: int
    merges: int = 0
    seconds: dict[str, float] = {}
    traffic: Traffic = Traffic()


class LiftReport(_ChangeReport, frozen=True, kw_only=True):
    """What `Corpus.lift` brought back."""

    name: str
    outcome: Literal["lifted", "unchanged", "dry_run"]


class IngestReport(Report, frozen=True, kw_only=True):
    """What became of a release's documents."""

    release: str
    outcome: Literal["ingested", "replaced", "unchanged", "dry_run"]
    documents: int
    kept: int
    removed_internal: int
    removed_historical: int
    displaced: int = 0  # kept documents of other releases that gave way to this one
    overlap: dict[str, int]  # of `removed_historical`, how many were lost to each release
    excluded: int
    quarantined: int
    empty: int  # kept, with no text to match
    crowded_keys: int  # keys past the bucket limit, where a pair may have been missed
    files: int
    skipped: list[str]
    publishes: bool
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
    common_witness: CommonWitness | None = None
    merges: int = 0
    seconds: dict[str, float] = {}
    traffic: Traffic = Traffic()

    @property
    def removed(self) -> int:
        return self.removed_internal + self.removed_historical


class WithdrawReport(_ChangeReport, frozen=True, kw_only=True):
    """What `Corpus.withdraw` took out, and what came back in other releases."""

    release: str  # several are joined by commas
    releases: list[str]
    receipt: Receipt | None  # of a block
    outcome: Literal["withdrawn", "blocked", "unchanged", "dry_run"]
    commit: int  # that had added the release
    documents: int
    kept: int
    files_deleted: int


class ReorderReport(_ChangeReport, frozen=True, kw_only=True):
    """The new order after `Corpus.reorder`, and the documents that it restored and displaced."""

    releases: list[str]
    outcome: Literal["reordered", "unchanged", "dry_run"]
    priority: int
    order: list[str]  # every release, first to last


class ErasedFile(Report, frozen=True, kw_only=True):
    """A file of a snapshot, and the exclusions that have erased rows from it."""

    url: str
    exclusions: list[str]


class SnapshotInfo(Report, frozen=True, kw_only=True):
    """A snapshot as it now stands."""

    name: str
    commit: int
    time: str
    reason: str | None
    run_id: str | None
    matching: list[str]
    files: int
    rows: int
    bytes: int
    erased: list[ErasedFile]  # the files that an erasure has changed since


class SnapshotReport(SnapshotInfo, frozen=True, kw_only=True):
    """The snapshot that `Corpus.snapshot` took or deleted."""

    outcome: Literal["taken", "deleted", "unchanged", "dry_run"]
    copied: int = 0  # files; it shares the others with earlier snapshots
    manifest_version: int
    traffic: Traffic = Traffic()


class CompactReport(_UpkeepReport, frozen=True, kw_only=True):
    """How many merges `Corpus.compact` made."""

    merges: int
    segments_before: int
    segments_after: int


class Problem(Report, frozen=True, kw_only=True):
    """One stored object that is missing, damaged or out of date."""

    path: str
    problem: str
    kind: Literal["manifest", "horizon", "merged", "release", "published", "owed", "excluded", "snapshot"]
    release: str | None = None


class CheckReport(_UpkeepReport, frozen=True, kw_only=True):
    """What `Corpus.check` found."""

    ok: bool
    problems: list[Problem]
    objects: int


class RepairReport(_UpkeepReport, frozen=True, kw_only=True):
    """What `Corpus.repair` mended, and what it could not."""

    ok: bool
    repaired: list[Problem]
    problems: list[Problem]  # that remain
    obstacles: list[str]


class GcReport(_UpkeepReport, frozen=True, kw_only=True):
    """What `Corpus.gc` freed, or in a dry run would."""

    dry_run: bool
    objects: int
    bytes: int
    running_jobs: int  # files that they may still need were left alone


class Status(Report, frozen=True, kw_only=True):
    """A corpus's settings, releases, exclusions, snapshots and history."""

    corpus: str
    manifest_version: int
    rule: Rule
    keep_removed: bool
    fanout: int
    newest_wins: bool
    documents: int
    kept: int  # in releases that publish
    excluded: int
    owed: int
    releases: list[Release]  # first to last in the order of the corpus
    withdrawals: list[Withdrawal]
    exclusions: list[Receipt]  # lifted ones too
    snapshots: list[SnapshotInfo]
    segments: list[SegmentRef]
    compaction_due: bool
    unpublished: list[str]  # releases whose files a crash, or a job still running, has not yet put in place
    history: list[Commit]
