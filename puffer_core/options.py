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


class Runner(Protocol):
    """Runs tasks on machines that share only the store."""

    slots: int  # tasks that can run at once
    threads: int  # for each task

    def map(self, task: Callable[[int], Result], count: int) -> list[Result]:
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


def require_name(name: object) -> None:
    """A release's name is also the name of its folder."""
    if (
        not isinstance(name, str)
        or name in ("", ".", "..")
        or name != name.strip()
        or any(c in "/\\" or unicodedata.category(c) in ("Cc", "Cs") for c in name)
        or len(name.encode()) > MAX_NAME_BYTES
    ):
        raise UsageError(
            f"{name!r} cannot name a release. A name is text of 1 to {MAX_NAME_BYTES} bytes, with no slash, "
            "no control character and no space at either end."
        )


@dataclass(frozen=True, kw_only=True)
class _Checked:
    def __post_init__(self) -> None:
        for name, kind, _, _ in options_of(type(self)):
            value = getattr(self, name)
            if get_origin(kind) is Literal and value not in get_args(kind):
                raise UsageError(f"{name} must be one of {', '.join(get_args(kind))}; got {value!r}.")
            is_plain = kind in (bool, str) or (get_origin(kind) is UnionType and type(None) in get_args(kind))
            if is_plain and not isinstance(value, kind):
                raise UsageError(f"{name} must be {getattr(kind, '__name__', kind)}; got {value!r}.")


@dataclass(frozen=True, kw_only=True)
class Resources(_Checked):
    memory: str | int = option("Memory that one process may use for data, such as 512MB.", "2GB")
    workers: int | None = option("Threads for each process. By default, one for each core.", None)
    device: Device = option("Where to sign and compare. auto takes a GPU if one works.", "auto")

    def __post_init__(self) -> None:
        super().__post_init__()
        if parse_size(self.memory) < MIN_MEMORY:
            raise UsageError(f"memory must be at least 32MB; got {self.memory!r}.")
        if self.workers is not None and self.workers < 1:
            raise UsageError(f"workers must be at least 1; got {self.workers}.")


@dataclass(frozen=True, kw_only=True)
class ReadingInputs(_Checked):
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
class ChangeOptions(ReadingInputs, Resources):
    dry_run: bool = option("Report what would happen, and change nothing.", False)
    restore: bool = option(
        "Bring back documents that were lost to a release that goes. Otherwise they stay owed until repair.",
        True,
    )
    run_id: str | None = None  # a run commits once, however often it is started

    def __post_init__(self) -> None:
        super().__post_init__()
        for name, kind, _, _ in options_of(type(self)):
            # Stray bytes on a command line arrive as lone surrogates, which a manifest cannot hold.
            if kind in (str, str | None) and re.search("[\ud800-\udfff]", getattr(self, name) or ""):
                raise UsageError(f"{name} is not valid UTF-8.")


@dataclass(frozen=True, kw_only=True)
class AddOptions(ChangeOptions):
    release: str = option("The release's name. Its kept rows go to data/NAME/.")
    replace: bool = option("Withdraw a different release of this name, in the same commit.", False)
    protect: bool = option("Never merge its segment with others, so that withdrawing it stays cheap.", False)

    def __post_init__(self) -> None:
        require_name(self.release)
        super().__post_init__()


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
        "Publish the kept rows. Turn it off for an evaluation set that later releases must not repeat.", True
    )
    runner: Runner | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        _require_columns(self.text_column)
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
class WithdrawOptions(ChangeOptions):
    release: str = option("The release to withdraw.")
    _: KW_ONLY
    block: bool = option("Take it down: its files go and its keys stay, so no copy comes back.", False)
    unblock: bool = option("Withdraw a release that was blocked, which lets its copies back in.", False)
    reason: str | None = option("Why, for the record.", None)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.block and self.unblock:
            raise UsageError("Give block or unblock, not both.")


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
    pairs: int = option("How many of those to show side by side.", 10)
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


def _require_at_least(lowest: int, **counts: int) -> None:
    for name, count in counts.items():
        if not isinstance(count, int) or count < lowest:
            raise UsageError(f"{name} must be a whole number, {lowest} or more; got {count!r}.")
