"""What `explain` and `report` return. `--json` and the pages show the same fields."""

from typing import Literal

from puffer_core.catalog.manifest import Commit, Release, Withdrawal
from puffer_core.results import Receipt, Report, SnapshotInfo
from puffer_core.rule import Rule

Fate = Literal["kept", "internal", "historical", "excluded", "quarantined"]


class Contained(Report, frozen=True, kw_only=True):
    """An item of a benchmark, as it stands in a document."""

    exclusion: str
    file: str
    row: int
    column: str
    id: str | None
    share: float  # of the item
    passage: str


class Document(Report, frozen=True, kw_only=True):
    """A row of a release: where it lies, its fate, and its text if that is at hand."""

    release: str
    file: str
    row: int
    id: str | int | None
    fate: Fate  # a removed document has the stage that removed it
    publishes: bool  # whether its release does
    excerpt: str | None = None  # how its text begins
    text: str | None = None  # all of it, where there is room
    characters: int | None = None
    note: str | None = None  # why there is no text
    exclusions: list[str]  # those that catch it
    contains: list[Contained]


class Edit(Report, frozen=True, kw_only=True):
    """A stretch of the earlier text, and what stands in its place in the later one."""

    before: str
    after: str
    changed: bool


class Passage(Report, frozen=True, kw_only=True):
    """A part of a diff with changes in it."""

    skipped: int  # words that both texts have between the last passage and this one
    skipped_text: str | None = None  # those words, where there is room
    edits: list[Edit]


class Diff(Report, frozen=True, kw_only=True):
    """How two texts differ, word by word."""

    passages: list[Passage]
    changes: int  # in the words that were compared, whether shown or not
    skipped: int  # words that both texts have after the last passage
    skipped_text: str | None = None
    complete: bool  # false if a limit cut it short
    rest: tuple[str, str] | None = None  # then what follows in each text, where there is room


class Match(Report, frozen=True, kw_only=True):
    """A document, as it compares with a later one or with a piece of text."""

    document: Document
    estimate: float | None  # by the signatures, in a corpus that verifies
    similarity: float | None  # exact, if both texts are at hand
    diff: Diff | None


class Pair(Report, frozen=True, kw_only=True):
    """A removed document and its witness."""

    document: Document
    witness: Match


class Trace(Report, frozen=True, kw_only=True):
    """Why a document was kept or removed."""

    document: Document
    witness: Match | None
    chain: list[Match]  # on from a removed witness to the kept copy, each compared with `document`
    omitted: int  # links left out before the last one


class Explanation(Report, frozen=True, kw_only=True):
    """What `Corpus.explain` found."""

    corpus: str
    manifest_version: int
    measure: str
    found: int  # documents or matches, of which the first are listed
    documents: list[Trace]  # for an id, or a file and row
    matches: list[Match]  # for a text, earliest first
    threshold: float  # the similarity from which documents match
    nearest: Match | None  # for a text with no match: the most alike of those that share a band with it


class Repeats(Report, frozen=True, kw_only=True):
    """How many documents one release lost to another, or to itself."""

    release: str
    witness_release: str
    removed: int


class Tier(Report, frozen=True, kw_only=True):
    """The index's segments of one level."""

    level: int
    segments: list[int]  # the documents of each


class Overview(Report, frozen=True, kw_only=True):
    """What the manifest and the releases' records say. It reads no removal list and no text."""

    corpus: str
    manifest_version: int
    rule: Rule
    measure: str
    release: str | None  # if it covers one release only
    documents: int
    kept: int  # in releases that publish
    removed_internal: int
    removed_historical: int
    excluded: int
    quarantined: int
    empty: int
    crowded_keys: int
    releases: list[Release]
    repeats: list[Repeats]
    match_chance: dict[float, float]
    tiers: list[Tier]
    seconds: dict[str, dict[str, float]]  # by release, then by stage
    history: list[Commit]
    exclusions: list[Receipt]  # the live ones
    lifted: list[Receipt]
    withdrawals: list[Withdrawal]  # of releases that are gone, the earliest first
    snapshots: list[SnapshotInfo]
    newest_wins: bool

    @property
    def removed(self) -> int:
        return self.removed_internal + self.removed_historical


class Cluster(Report, frozen=True, kw_only=True):
    """A document that many removals lead to."""

    kept: Document
    removed: int  # documents whose chain of witnesses ends at `kept`
    example: Document  # one of them, without its text


class Audit(Report, frozen=True, kw_only=True):
    """What the removal lists and a sample of the texts say."""

    chained: int  # removals whose witness was itself removed
    clusters: list[Cluster]
    sampled: int
    similarities: list[float]  # exact and rising, of the sampled removals whose texts are at hand
    histogram: list[int]  # of those, in equal bins from 0 to 1
    lowest_estimate: float | None  # of all removals, in a corpus that verifies
    pairs: list[Pair]  # the least alike first, of the sample and of those with the lowest estimates
    held_out: list[Document]  # for containing an item of a benchmark


class ChangedFile(Report, frozen=True, kw_only=True):
    """A published file that is new, changed or gone."""

    release: str
    file: str
    url: str  # of its latest bytes
    rows: int


class Changes(Report, frozen=True, kw_only=True):
    """How the published files differ from a snapshot's."""

    since: str
    until: str | None
    manifest_version: int
    new: list[ChangedFile]
    changed: list[ChangedFile]
    gone: list[ChangedFile]
    documents: dict[str, int] | None  # how many came or went for each reason, if there is an `output`
    output: str | None


class LabelsReport(Report, frozen=True, kw_only=True):
    """What `Corpus.labels` wrote."""

    output: str
    files: int
    documents: int
    fates: dict[str, int]
    manifest_version: int
    seconds: dict[str, float]


class CorpusReport(Report, frozen=True, kw_only=True):
    """The figures of `Corpus.report`."""

    overview: Overview
    audit: Audit
