"""`_SUCCESS`: written last into a release's folder, it lists the files beside it."""

import msgspec
from msgspec.structs import replace

from puffer_core.catalog.manifest import Release
from puffer_core.catalog.records import ReleaseRecord


class MarkedFile(msgspec.Struct, frozen=True):
    """A published file, as `_SUCCESS` lists it."""

    path: str
    size: int
    xxh3_128: str
    rows: int


class Marker(msgspec.Struct, frozen=True):
    """The content of `_SUCCESS`."""

    release: str
    commit: int
    manifest_version: int
    files: list[MarkedFile]

    def encoded(self) -> bytes:
        return msgspec.json.format(msgspec.json.encode(self)) + b"\n"


def marker_of(release: Release, record: ReleaseRecord, version: int) -> Marker:
    files = [
        MarkedFile(file.path, file.published.size, file.published.digest, file.published_rows)
        for file in record.files
        if file.published
    ]
    return Marker(release.name, release.commit, version, files)


def decode_marker(stored: bytes | None) -> Marker | None:
    try:
        return msgspec.json.decode(stored or b"", type=Marker)
    except (msgspec.DecodeError, UnicodeError):
        return None


def agree(found: Marker | None, expected: Marker | None) -> bool:
    """Whether they list the same files of the same release, whichever version wrote them."""
    if found is None or expected is None:
        return found is expected
    return replace(found, manifest_version=expected.manifest_version) == expected
