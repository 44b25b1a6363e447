"""Opening input files, and knowing that they are the ones that were pinned."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, NamedTuple

from puffer_core.catalog.records import FileRecord
from puffer_core.errors import InputError
from puffer_core.sizes import SIZES
from puffer_core.storage import SourceFile, Sources, digest_of

if TYPE_CHECKING:
    import pyarrow as pa

_DIGEST_BYTES = 2 << 20


class Opened(NamedTuple):
    """An input that is ready to be read, and to be digested."""

    digest: Callable[[], str]  # for a large file, a pass of its own
    open: Callable[[], "pa.NativeFile"]


def open_input(sources: Sources, source: SourceFile) -> Opened:
    import pyarrow as pa

    if source.size <= SIZES.small_input_bytes:
        with reading(source):
            data = sources.read(source.url)
        return Opened(lambda: digest_of([data]), lambda: pa.BufferReader(data))

    def open_file() -> pa.NativeFile:
        with reading(source):
            return sources.open(source.url)

    def digest() -> str:
        with open_file() as file:
            piece = memoryview(bytearray(_DIGEST_BYTES))
            return digest_of(piece[:size] for size in iter(lambda: file.readinto(piece), 0))

    return Opened(digest, open_file)


@contextmanager
def reading(source: SourceFile) -> Iterator[None]:
    """Trying again would not cure these."""
    try:
        yield
    except (FileNotFoundError, PermissionError) as error:
        raise InputError(f"The input {source.url!r} cannot be read: {error}") from error


def has_content(sources: Sources, found: SourceFile | None, file: FileRecord) -> bool:
    """Reads `found` only if it has been touched or moved."""
    if found is None or file.source is None or found.size != file.source.size:
        return False
    is_untouched = (found.url, found.stamp) == (file.source.url, file.source.stamp)
    return is_untouched or open_input(sources, found).digest() == file.digest


def require_unchanged(sources: Sources, file: FileRecord, source: SourceFile) -> None:
    found = sources.stat(source.url)
    if found != source and not has_content(sources, found, file):
        raise InputError(
            f"The input {source.url!r} changed or vanished while it was being ingested. "
            "Nothing was committed. Run again once it is complete."
        )


def locate(sources: Sources, release: str, file: FileRecord, moved_to: Sequence[str]) -> SourceFile | None:
    """The input of `file`, where it was or under one of `moved_to`."""
    candidates = (sources.stat(url) for url in _places(sources, release, file, moved_to))
    return next((found for found in candidates if has_content(sources, found, file)), None)


def _places(sources: Sources, release: str, file: FileRecord, moved_to: Sequence[str]) -> Iterator[str]:
    if file.source is None:
        return
    yield file.source.url
    parts = file.source.url.split("/")
    for folder in map(sources.normalise, moved_to):
        yield from (folder, f"{folder}/{release}/{file.path}")
        yield from ("/".join([folder, *parts[-depth:]]) for depth in range(1, len(parts)))
