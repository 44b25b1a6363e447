"""Each option, defined once: as a keyword of `Corpus`, an option of `puffer` and a parameter of a DAG."""

import os
import pkgutil
import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from dataclasses import KW_ONLY, MISSING, dataclass, field, fields
from types import UnionType
from typing import Any, Literal, NamedTuple, Protocol, TypeVar, get_args, get_origin

from puffer_core.errors import UsageError
from puffer_core.signatures import Device

Result = TypeVar("Result")
Location = str | os.PathLike[str]
Scorer = Callable[[list[str]], Sequence[float]]

MIN_MEMORY = 32_000_000
MAX_NAME_BYTES = 200
# The kind of exclusion that each option makes.
_KINDS = {
    "ids": "ids",
    "copies_of": "copies",
    "values": "values",
    "domains": "domains",
    "passages": "passages",
}


class Runner(Protocol):
    """Runs tasks in processes that share only the store."""

    slots: int  # tasks that can run at once
    threads: int  # for each task

    def map(self, task: Callable[[int], Result], count: int) -> Iterable[Result]:
        """`task` can be pickled, and may be run more than once."""


class Option(NamedTuple):
    """An option that a person can type, for interfaces to present."""

    name: str
    kind: Any
    default: Any  # `MISSING` if it must be given
    help: str


def option(help: str, default: Any = MISSING) -> Any:
    return field(default=default, metadata={"help": help})


def options_of(kind: type[Any]) -> list[Option]:
    """The class's own options first, then those that it inherits."""
    found = [Option(f.name, f.type, f.default, f.metadata["help"]) for f in fields(kind) if f.metadata]
    owners = [name for owner in kind.__mro__ for name in vars(owner).get("__annotations__", ())]
    return sorted(found, key=lambda entry: owners.index(entry.name))


def parse_size(size: str | int) -> int:
    match = re.fullmatch(r"\s*(\d+(?:\.\d+)?)\s*(?:([kmgt])(i?))?b?\s*", str(size).lower())
    if not match:
        raise UsageError(f"{size!r} is not a size. Write one like 512MB, 2GB or 1.5GiB.")
    return int(float(match[1]) * (1024 if match[3] else 1000) ** " kmgt".index(match[2] or " "))


def locations(given: Location | Iterable[Location]) -> list[str]:
    several = list(given) if isinstance(given, Iterable) and not isinstance(given, str | bytes) else [given]
    for one in several:
        if not isinstance(one, str | os.PathLike):
            raise UsageError(f"{one!r} is not a path or a URL.")
    return [os.fspath(one) for one in several]


def names(given: str | Iterable[str]) -> list[str]:
    """One name or several, each once."""
    several = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    for one in several:
        if not isinstance(one, str) or not one or re.search("[\ud800-\udfff]", one):
            raise UsageError(f"{one!r} is not a name.")
    return list(dict.fromkeys(several))


def load_scorer(name: str | None) -> Scorer | None:
    """Imports and so runs code: `name` must come from an operator, never from a form or a corpus."""
    if not name:
        return None
    try:
        function: Scorer = pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise UsageError(
            f"Cannot load the function {name!r}: {error}. Name it as module:function."
        ) from error
    return function


def require_name(name: object, what: str = "a release") -> None:
    """A release's name is also the name of its folder."""
    if (
        not isinstance(name, str)
        or name in ("", ".", "..")
        or name != name.strip()
        or any(c in "/\\" or unicodedata.category(c) in ("Cc", "Cs") for c in name)
        or len(name.encode()) > MAX_NAME_BYTES
    ):
        raise UsageError(
            f"{name!r} cannot name {what}. A name is text of 1 to {MAX_NAME_BYTES} bytes, with no slash, "
            "no control character and no space at either end."
        )


@dataclass(frozen=True, kw_only=True)
class _Checked:
    """Options whose types are checked as they are made."""

    def __post_init__(self) -> None:
        for name, kind, _, _ in options_of(type(self)):
            value = getattr(self, name)
            if get_origin(kind) is Literal and value not in get_args(kind):
                raise UsageError(f"{name} must be one of {', '.join(get_args(kind))}; got {value!r}.")
            is_plain = kind in (bool, str) or (get_origin(kind) is UnionType and type(None) in get_args(kind))
            if (
                is_plain
                and kind != Location | None
                and not isinstance(value, kind)
                and not (kind == float | None and type(value) is int)
            ):
                raise UsageError(f"{name} must be {getattr(kind, '__name__', kind)}; got {value!r}.")


@dataclass(frozen=True, kw_only=True)
class Resources(_Checked):
    """What an operation may use of the machine."""

    memory: str | int = option("Memory that one process may use for data, such as 512MB.", "2GB")
    workers: int | None = option("Threads for each process. By default, one for each core.", None)
    device: Device = option(
        "Where to sign and compare. auto takes a GPU for a large release, if one works.", "auto"
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if parse_size(self.memory) < MIN_MEMORY:
            raise UsageError(f"memory must be at least 32MB; got {self.memory!r}.")
        if self.workers is not None and self.workers < 1:
            raise UsageError(f"workers must be at least 1; got {self.workers}.")


@dataclass(frozen=True, kw_only=True)
class ReadingInputs(_Checked):
    """For an operation that may have to read earlier inputs again."""

    inputs_at: Location | Sequence[Location] = option(
        "A folder or URL to which inputs have moved since they were ingested.", ()
    )


@dataclass(frozen=True, kw_only=True)
class _Scoring(_Checked):
    quality_function: Scorer | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if (scorer := self.quality_function) is not None and not callable(scorer):
            raise UsageError(
                f"quality_function must be a function that scores a list of texts; got {scorer!r}."
            )


@dataclass(frozen=True, kw_only=True)
class CommitOptions(Resources):
    """For an operation that makes a commit."""

    dry_run: bool = option("Report what would happen, and change nothing.", False)
    run_id: str | None = None  # a run commits once, however often it is started

    def __post_init__(self) -> None:
        super().__post_init__()
        for name, kind, _, _ in options_of(type(self)):
            # Stray bytes on a command line arrive as lone surrogates, which a manifest cannot hold.
            if kind in (str, str | None) and re.search("[\ud800-\udfff]", getattr(self, name) or ""):
                raise UsageError(f"{name} is not valid UTF-8.")


@dataclass(frozen=True, kw_only=True)
class ChangeOptions(ReadingInputs, CommitOptions):
    """For a commit that can bring documents back."""

    restore: bool = option(
        "Bring back documents that stop being removed. Otherwise they stay owed until repair.", True
    )


@dataclass(frozen=True, kw_only=True)
class _Erasing(_Checked):
    confirm: bool = option("Go ahead though it erases over 1,000 published rows and over 5% of them.", False)


@dataclass(frozen=True, kw_only=True)
class AddOptions(ChangeOptions):
    """For adding a release, from files or from keys."""

    release: str = option("The release's name. Its kept rows go to data/NAME/.")
    replace: bool = option("Withdraw a different release of this name, in the same commit.", False)
    protect: bool = option("Never merge its segment with others, so that withdrawing it stays cheap.", False)

    priority: int | None = option(
        "Higher ones come first, and their copy is kept. By default 0, or that of the release it replaces.",
        None,
    )
    against: str | Sequence[str] = option(
        "Screen it only against releases whose names match this glob, or none. "
        "By default against all, or as the release it replaces was.",
        (),
    )

    def __post_init__(self) -> None:
        require_name(self.release)
        if self.priority is not None:
            _require_priority(self.priority)
        super().__post_init__()
        if "none" in (globs := names(self.against)) and len(globs) > 1:
            raise UsageError("against takes globs, or none, but not both.")


@dataclass(frozen=True)
class IngestOptions(AddOptions, _Scoring):
    inputs: Location | Sequence[Location] = option("Files, folders or globs; any fsspec URL.")
    _: KW_ONLY
    text_column: str | Sequence[str] = option(
        "A column of text or of messages. Several make one text, in order. Dots reach nested fields.",
        "text",
    )
    id_column: str | None = option("The column that names a document. By default, id if there is one.", None)
    quality_column: str | None = option("A column of scores: within the release, the best copy stays.", None)
    bad_rows: Literal["error", "quarantine"] = option("Stop at a malformed row, or set it aside.", "error")
    publish: bool = option(
        "Publish the kept rows. Turn it off to only mark duplicates, which labels then lists.", True
    )
    runner: Runner | None = None
    output: Location | None = None  # in a dry run, a folder for the removal list and a report

    def __post_init__(self) -> None:
        super().__post_init__()
        _require_columns(self.text_column)
        if self.output and not self.dry_run:
            raise UsageError("output goes with dry_run. After a real ingest, use labels or report.")
        if self.quality_column and self.quality_function:
            raise UsageError("Scores come from quality_column or from quality_function, not from both.")


@dataclass(frozen=True)
class KeysOptions(AddOptions):
    keys: Any  # a (documents, bands) uint64 array, or an iterable of them

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.keys, Iterable):
            raise UsageError(f"Keys must be uint64 arrays of shape (documents, bands); got {self.keys!r}.")


@dataclass(frozen=True)
class WithdrawOptions(ChangeOptions, _Erasing):
    release: str | Sequence[str] = option("The releases to withdraw.", ())
    _: KW_ONLY
    matching: str | Sequence[str] = option("Also every release whose name matches this glob.", ())
    block: bool = option("Take it down: erase its text and every copy of it, now and in future.", False)
    unblock: bool = option("Withdraw a release that was blocked, which lets its copies back in.", False)
    reason: str | None = option("Why, for the record.", None)
    runner: Runner | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.block and self.unblock:
            raise UsageError("Give block or unblock, not both.")
        if not names(self.release) + names(self.matching):
            raise UsageError("Name a release to withdraw, or give a glob as matching.")


@dataclass(frozen=True, kw_only=True)
class ExcludeOptions(CommitOptions, _Erasing):
    name: str = option("The exclusion's name, by which it can be lifted.")
    ids: Location | Sequence[Location] = option(
        "A list of ids: erase those rows, and every copy of them.", ()
    )
    copies_of: Location | Sequence[Location] = option("Files of documents: erase every copy of them.", ())
    values: Location | Sequence[Location] = option(
        "A list: erase the rows that have one of these in column.", ()
    )
    domains: Location | Sequence[Location] = option(
        "A list of hosts: erase the rows whose URL in column is on one.", ()
    )
    passages: Location | Sequence[Location] = option(
        "A benchmark's files: hold out documents that contain an item.", ()
    )
    column: str | None = option("The column that values or domains are looked for in.", None)
    text_column: str | Sequence[str] = option("The columns of text in copies_of or passages.", "text")
    id_column: str | None = option("The column that names an item of passages. By default, id.", None)
    threshold: float | None = option(
        "The share of an item that a document must contain. By default 0.8.", None
    )
    reason: str | None = option("Why, for the record.", None)
    runner: Runner | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        require_name(self.name, "an exclusion")
        _require_columns(self.text_column)
        if self.name.startswith("block:"):
            raise UsageError("Names that start with block: are those of blocked releases. Choose another.")
        if sum(bool(locations(getattr(self, name))) for name in _KINDS) != 1:
            raise UsageError(f"Give one of: {', '.join(_KINDS)}.")
        if (self.kind in ("values", "domains")) != bool(self.column):
            raise UsageError("Give column with values or domains, and with nothing else.")
        if self.threshold is not None and not (self.kind == "passages" and 0 < self.threshold <= 1):
            raise UsageError("threshold goes with passages, and is a share: above 0 and at most 1.")
        if self.kind not in ("copies", "passages") and (
            names(self.text_column) != ["text"] or self.id_column
        ):
            raise UsageError("text_column and id_column go with copies_of or passages.")

    @property
    def kind(self) -> Any:
        return next(kind for name, kind in _KINDS.items() if locations(getattr(self, name)))

    @property
    def given(self) -> list[str]:
        return [location for name in _KINDS for location in locations(getattr(self, name))]


@dataclass(frozen=True)
class LiftOptions(ChangeOptions):
    name: str = option("The exclusion to end.")
    _: KW_ONLY
    reason: str | None = option("Why, for the record.", None)
    runner: Runner | None = None


@dataclass(frozen=True)
class ReorderOptions(ChangeOptions):
    release: str | Sequence[str] = option("The releases to move.")
    _: KW_ONLY
    priority: int = option("Their new priority. Higher ones come first.")
    reason: str | None = option("Why, for the record.", None)
    runner: Runner | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        _require_priority(self.priority)
        if not names(self.release):
            raise UsageError("Name a release to move.")


@dataclass(frozen=True)
class SnapshotOptions(_Checked):
    name: str = option("The snapshot's name.")
    _: KW_ONLY
    matching: str | Sequence[str] = option("Only the releases whose names match this glob.", ())
    delete: bool = option("Delete the snapshot instead. gc then frees its files.", False)
    dry_run: bool = option("Report what would happen, and change nothing.", False)
    reason: str | None = option("Why, for the record.", None)
    run_id: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        require_name(self.name, "a snapshot")
        names([*names(self.matching), *filter(None, [self.reason])])


@dataclass(frozen=True, kw_only=True)
class ChangesOptions(_Checked):
    since: str = option("The snapshot to compare with.")
    until: str | None = option("Compare it with this snapshot, and not with the live corpus.", None)
    output: Location | None = option("A new folder, for the documents that came and went.", None)


@dataclass(frozen=True, kw_only=True)
class LabelsOptions(ReadingInputs, Resources):
    output: Location = option("A new folder, for a Parquet file of labels for each input file.")
    snapshot: str | None = option("Label the corpus as it was at this snapshot.", None)
    runner: Runner | None = None


@dataclass(frozen=True, kw_only=True)
class CompactOptions(Resources):
    everything: bool = option("Merge all unprotected segments into one, though no tier is full.", False)
    runner: Runner | None = None


@dataclass(frozen=True, kw_only=True)
class RepairOptions(ReadingInputs, Resources, _Scoring):
    """A release that was ingested with a quality function is rebuilt with the same one."""


@dataclass(frozen=True, kw_only=True)
class GcOptions(_Checked):
    dry_run: bool = option("Report what would be freed, and free nothing.", False)
    abandoned_after: float = option("Hours without a write after which a job counts as abandoned.", 24.0)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.abandoned_after >= 0:
            raise UsageError(f"abandoned_after must be 0 or more hours; got {self.abandoned_after}.")


@dataclass(frozen=True)
class ExplainOptions(ReadingInputs):
    id: str | int | None = option("The document's id.", None)
    _: KW_ONLY
    file: str | None = option("Or its file, relative to its release.", None)
    row: int | None = option("Its row in that file, counted from 0.", None)
    text: str | None = option("Or a text, to find what matches it.", None)
    release: str | None = option("Look in this release only.", None)
    limit: int = option("The most documents to show.", 10)
    whole: bool = option("Show whole texts and every change, not only how they begin.", False)

    def __post_init__(self) -> None:
        super().__post_init__()
        given = {name for name in ("id", "file", "row", "text") if getattr(self, name) is not None}
        if given not in ({"id"}, {"file", "row"}, {"text"}):
            raise UsageError("Give one of: an id; a file and a row; a text.")
        _require_at_least(1, limit=self.limit)


@dataclass(frozen=True, kw_only=True)
class ReportOptions(ReadingInputs):
    output: Location | None = None  # the HTML file to write
    release: str | None = option("Report on this release only.", None)
    sample: int = option("How many removals to measure the exact similarity of.", 200)
    pairs: int = option("How many of the least alike to show side by side.", 10)
    read_seconds: int = option("Open no more files for texts after this long, and use a smaller sample.", 60)

    def __post_init__(self) -> None:
        super().__post_init__()
        _require_at_least(0, sample=self.sample, pairs=self.pairs)
        _require_at_least(1, read_seconds=self.read_seconds)


def _require_columns(given: object) -> None:
    names: Any = given if isinstance(given, list | tuple) else [given]
    if not names or not all(isinstance(name, str) for name in names):
        raise UsageError(f"text_column must be a column's name, or a list of names; got {given!r}.")
    if len(set(names)) < len(names):
        raise UsageError(f"text_column names a column twice: {given!r}.")
    if re.search("[\ud800-\udfff]", "".join(names)):
        raise UsageError("text_column is not valid UTF-8.")


def _require_priority(priority: object) -> None:
    if type(priority) is not int or abs(priority) >= 2**63:
        raise UsageError(f"priority must be a whole number that fits 64 bits; got {priority!r}.")


def _require_at_least(lowest: int, **counts: int) -> None:
    for name, count in counts.items():
        if not isinstance(count, int) or count < lowest:
            raise UsageError(f"{name} must be a whole number, {lowest} or more; got {count!r}.")
