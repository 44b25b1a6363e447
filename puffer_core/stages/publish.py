"""Makes data/RELEASE/ agree with the manifest. Any writer may do so at any time, also two at once.

A staged file can be put in place only while it exists, and so can a staged marker. Each publisher first
deletes what earlier records staged, which fences off a stalled publisher of an older state.
"""

from contextlib import suppress

import msgspec
from msgspec.structs import replace

from puffer_core.errors import DamageError
from puffer_core.index.manifest import Manifest, Release
from puffer_core.stages.release.records import FileRecord, data_folder, data_path
from puffer_core.stages.site import TRIES, Site

MARKER = "_SUCCESS"


class MarkedFile(msgspec.Struct, frozen=True):
    path: str
    size: int
    xxh3_128: str
    rows: int


class Marker(msgspec.Struct, frozen=True):
    release: str
    commit: int
    manifest_version: int
    files: list[MarkedFile]


def publish(site: Site, name: str, distrust: bool = False) -> list[str]:
    """Returns the files that are neither staged nor in place. While there are any, there is no marker.

    A file that the marker lists is taken to be right if its size is, unless `distrust`.
    """
    for _ in range(TRIES):
        # In this order, so that the marker is never newer than the manifest that it is held against.
        stored = site.store.find(data_path(name, MARKER))
        head = site.log.head()
        try:
            lost = _Publisher(site, head, name, stored).run(distrust)
        except (DamageError, FileNotFoundError) as error:
            if _is_current(site, head, name) and isinstance(error, DamageError):
                raise
        else:
            if _is_current(site, head, name):
                site.published.update(u for u in head.unpublished if u.release == name and not lost)
                return lost
        # What was just done to the files may have been for a state that no longer holds.
        distrust = True
    raise TimeoutError(f"Release {name!r} kept changing while it was being published. Try again.")


def _expected_marker(site: Site, head: Manifest, release: Release | None) -> Marker | None:
    if release is None or not release.has_files:
        return None
    files = [(file, file.published) for file in site.record(release.record).files]
    marked = [
        MarkedFile(file.path, blob.size, blob.digest, file.published_rows) for file, blob in files if blob
    ]
    return Marker(release.name, release.commit, head.version, marked)


def _decode_marker(stored: bytes | None) -> Marker | None:
    try:
        return msgspec.json.decode(stored or b"", type=Marker)
    except (msgspec.DecodeError, UnicodeError):
        return None


def _agrees(found: Marker | None, expected: Marker | None) -> bool:
    if found is None or expected is None:
        return found is expected
    return replace(found, manifest_version=expected.manifest_version) == expected


def is_published(site: Site, head: Manifest, name: str) -> bool:
    """By its marker alone."""
    found = _decode_marker(site.store.find(data_path(name, MARKER)))
    return _agrees(found, _expected_marker(site, head, head.find(name)))


def _is_current(site: Site, seen: Manifest, name: str) -> bool:
    def state(manifest: Manifest) -> object:
        release = manifest.find(name)
        return release and release.record, sum(w.release.name == name for w in manifest.withdrawals)

    return state(site.log.head()) == state(seen)


def _staged_marker(record_id: str) -> str:
    return f"work/{record_id}.marker"


class _Publisher:
    def __init__(self, site: Site, head: Manifest, name: str, stored: bytes | None) -> None:
        self.site, self.store, self.head, self.name, self.stored = site, site.store, head, name, stored
        self.release = head.find(name)
        self.found, self.expected = _decode_marker(stored), _expected_marker(site, head, self.release)
        files = site.record(self.release.record).files if self.release and self.expected else []
        self.wanted = {file.path: file.published for file in files if file.published}

    def run(self, distrust: bool) -> list[str]:
        folder = data_folder(self.name)
        present = {found.path.removeprefix(f"{folder}/"): found.size for found in self.store.walk(folder)}
        marked = {f.path: (f.xxh3_128, present.get(f.path)) for f in (self.found.files if self.found else ())}
        due = [path for path, blob in self.wanted.items() if marked.get(path) != (blob.digest, blob.size)]
        if distrust:
            due += self._not_in_place(sorted(self.wanted.keys() - due))
        if self.expected and not due and _agrees(self.found, self.expected):
            return []

        retired = self._fence()
        unwanted = ({file.path for file in retired} | marked.keys()) & present.keys() - self.wanted.keys()
        if not _is_current(self.site, self.head, self.name):
            return []
        if self.stored is not None or MARKER in present:
            self.store.delete([data_path(self.name, MARKER)])
        self.store.delete(data_path(self.name, path) for path in unwanted)
        if not self.expected:
            # The text of a release that was taken down does not wait for gc.
            self.store.delete(
                blob.path for file in retired for blob in (file.reserve, file.quarantine) if blob
            )
        gone = self.store.promote({data_path(self.name, path): self.wanted[path].path for path in due})
        lost = self._not_in_place([path.removeprefix(f"{folder}/") for path in gone])
        if self.release and self.expected and not lost:
            staged = _staged_marker(self.release.record)
            self.store.put(staged, msgspec.json.format(msgspec.json.encode(self.expected)) + b"\n")
            marker = {data_path(self.name, MARKER): staged}
            if _is_current(self.site, self.head, self.name) and self.store.promote(marker):
                raise FileNotFoundError(staged)
        return lost

    def _fence(self) -> list[FileRecord]:
        """Delete what the retired records staged, and return their files."""
        record_ids = [one for u in self.head.unpublished if u.release == self.name for one in u.retired]
        files: list[FileRecord] = []
        for record_id in record_ids:
            # A release must be withdrawable even if its record is damaged; its marker also lists its files.
            with suppress(DamageError):
                files += self.site.record(record_id).files
        staged = {file.published.path for file in files if file.published}
        staged -= {blob.path for blob in self.wanted.values()}
        staged.update(map(_staged_marker, record_ids))
        folders = sorted({path.rpartition("/")[0] for path in staged})
        self.store.delete(
            staged & {found.path for some in self.store.each(self.store.walk, folders) for found in some}
        )
        return files

    def _not_in_place(self, paths: list[str]) -> list[str]:
        blobs = [replace(self.wanted[path], path=data_path(self.name, path)) for path in paths]
        return [
            path for path, ok in zip(paths, self.store.each(self.store.holds, blobs), strict=True) if not ok
        ]
