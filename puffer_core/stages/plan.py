"""The plan of an ingest: its pinned inputs, and how they are cut into slices."""

import unicodedata
from collections.abc import Callable, Sequence
from functools import partial

import msgspec

from puffer_core.documents.columns import Columns
from puffer_core.documents.discover import InputFile, Listing, find_inputs
from puffer_core.errors import ConflictError, InputError, SupersededError
from puffer_core.index.manifest import Manifest, Release
from puffer_core.options import IngestOptions, Scorer, locations
from puffer_core.stages.attempt import FOLDERS
from puffer_core.stages.release.inputs import has_content, reading
from puffer_core.stages.release.records import Reading, ReleaseRecord
from puffer_core.stages.site import Site

SLICE_BYTES = 64 << 20
SMALLEST_SLICE = 2 << 20
FILE_BYTES = 64 << 10  # what opening one more file costs, as bytes


class IngestPlan(msgspec.Struct, frozen=True, kw_only=True):
    release: str
    reading: Reading
    files: list[InputFile] = []
    skipped: list[str] = []
    slices: list[tuple[int, int]] = []  # ranges of `files`
    started: int = 0  # the version that its run first saw
    run_id: str | None = None
    replace: bool = False
    protect: bool = False
    restore: bool = True
    inputs_at: list[str] = []
    dry_run: bool = False
    rebuilds: int | None = None  # the commit of a damaged release, if that is what is being ingested

    @property
    def weight(self) -> int:
        return weight_of(self.files)


def weight_of(files: Sequence[InputFile]) -> int:
    return sum(file.source.size + FILE_BYTES for file in files)


def cut_slices(files: Sequence[InputFile], at_least: int) -> list[tuple[int, int]]:
    total = weight_of(files)
    target = min(SLICE_BYTES, max(SMALLEST_SLICE, total / max(1, at_least)))
    slices, start, weight = [], 0, 0
    for stop, file in enumerate(files, 1):
        weight += weight_of([file])
        if weight >= target or stop == len(files):
            slices.append((start, stop))
            start, weight = stop, 0
    return slices


def name_of(scorer: Scorer | None) -> str | None:
    if scorer is None:
        return None
    named = scorer if hasattr(scorer, "__qualname__") else type(scorer)
    return f"{named.__module__}:{named.__qualname__}"


def reading_of(options: IngestOptions) -> Reading:
    columns = Columns.from_options(options)
    return Reading(columns, options.bad_rows, options.publish, name_of(options.quality_function))


def list_inputs(site: Site, options: IngestOptions) -> Listing:
    listing = find_inputs(site.sources, locations(options.inputs))
    own = tuple(f"{site.sources.resolve(site.store.url)}/{name}/" for name in ("data", "manifests", *FOLDERS))
    for file in listing.files:
        if site.sources.resolve(file.source.url).startswith(own):
            raise InputError(f"The input {file.source.url!r} lies inside the corpus. Keep the two apart.")
    return listing


def require_columns(site: Site, file: InputFile, columns: Columns) -> None:
    from puffer_core.documents.files import open_documents

    with (
        reading(file.source),
        open_documents(partial(site.sources.open, file.source.url), file.path) as opened,
    ):
        opened.require(columns)


def has_same_files(site: Site, files: Sequence[InputFile], record: ReleaseRecord) -> bool:
    if [file.path for file in files] != [file.path for file in record.files]:
        return False
    pairs = zip(files, record.files, strict=True)
    return all(has_content(site.sources, new.source, old) for new, old in pairs)


def standing(
    site: Site, head: Manifest, plan: IngestPlan, has_same_content: Callable[[ReleaseRecord], bool]
) -> tuple[Release | None, Release | None]:
    """The release that `plan` is the same as, and the one that it replaces. Raises if it may not commit."""
    name, run_id = plan.release, plan.run_id
    live = head.find(name)
    if live and run_id and live.run_id == run_id and not live.blocked:
        return live, None
    for withdrawal in head.withdrawals if run_id else ():
        is_later = withdrawal.release.name == name and withdrawal.by.version > plan.started
        if is_later or (withdrawal.release.name, withdrawal.release.run_id) == (name, run_id):
            raise SupersededError(
                f"Release {name!r} was withdrawn or replaced in version {withdrawal.by.version}, after this "
                "run first started, so the run changes nothing. Start a new run to ingest it again."
            )
    if live is None:
        _refuse_lookalike(head, name)
        return None, None
    if live.blocked:
        raise ConflictError(
            f"Release {name!r} is blocked. Choose another name, or withdraw it with --unblock."
        )
    record = site.record(live.record)
    if record.reading == plan.reading and has_same_content(record):
        return live, None
    if not live.publishes and record.files[0].source:
        raise ConflictError(
            f"Release {name!r} was ingested with --no-publish, and replacing it would publish what it kept "
            "out. Ingest the new version under another name."
        )
    if not plan.replace:
        what = "content" if record.reading == plan.reading else f"settings ({_describe(record.reading)})"
        raise ConflictError(
            f"Release {name!r} exists with other {what}. Choose another name, or pass --replace."
        )
    if live.commit > plan.started:
        raise SupersededError(f"Release {name!r} was ingested after this run started, so it is not replaced.")
    return None, live


def _describe(reading: Reading) -> str:
    settings = {f"{role} column": name for role, name in msgspec.structs.asdict(reading.columns).items()}
    settings |= {"bad rows": reading.bad_rows, "publish": reading.publish}
    settings |= {"quality function": reading.quality_function}
    return ", ".join(f"{name} {value!r}" for name, value in settings.items() if value is not None)


def _refuse_lookalike(head: Manifest, name: str) -> None:
    def folded(text: str) -> str:
        return unicodedata.normalize("NFC", text).casefold()

    wanted = folded(name)
    for other in head.releases:
        if folded(other.name) == wanted:
            raise ConflictError(
                f"Releases {name!r} and {other.name!r} would share a folder on some file systems. "
                "Choose another name."
            )
