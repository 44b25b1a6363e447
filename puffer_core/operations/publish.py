"""Makes data/RELEASE/ agree with the manifest. Any writer may do so at any time, and several at once.

The danger is a publisher that stalls, and later moves an older state's files over a newer one's. So files
and the marker reach data/ only by being moved from where they were staged, and each publisher first deletes
what the release's earlier records staged. The stalled one then has nothing left to move.
"""

from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property

from msgspec.structs import replace

from puffer_core.catalog.manifest import Manifest
from puffer_core.catalog.markers import Marker, agree, decode_marker, marker_of
from puffer_core.catalog.paths import MARKER, data_folder, data_path
from puffer_core.catalog.records import FileRecord
from puffer_core.errors import DamageError
from puffer_core.execution.session import TRIES, Session
from puffer_core.storage import Blob


def publish(session: Session, name: str, distrust: bool = False) -> list[str]:
    """Publish a release, and return its lost files: neither staged nor in place. Those leave it unmarked.

    A file that the marker lists is taken to be right if its size is, unless `distrust`.
    """
    for _ in range(TRIES):
        # In this order, so that the marker is never newer than the manifest that it is held against.
        stored = session.store.find(data_path(name, MARKER))
        head = session.log.head()
        try:
            lost = Folder(session, head, name, stored).publish(distrust)
        except (DamageError, FileNotFoundError) as error:
            if _is_current(session, head, name) and isinstance(error, DamageError):
                raise
        else:
            if _is_current(session, head, name):
                session.published.update(u for u in head.unpublished if u.release == name and not lost)
                return lost
        # The release changed meanwhile, so files that were just moved may belong to its older state.
        distrust = True
    raise TimeoutError(f"Release {name!r} kept changing while it was being published. Try again.")


def is_published(session: Session, head: Manifest, name: str) -> bool:
    """Whether the release's marker agrees with `head`. No other file is read."""
    folder = Folder.read(session, head, name)
    return agree(folder.found, folder.expected)


def strays(session: Session, head: Manifest) -> dict[str, dict[str, int]]:
    """By name, the files of withdrawn releases that have stayed or come back, with their sizes."""

    def in_folder(name: str) -> dict[str, int]:
        folder = Folder(session, head, name, None)
        if not folder.present:
            return {}
        folder = Folder.read(session, head, name)
        return {path: folder.present[path] for path in sorted(folder.strays)}

    names = sorted({withdrawal.release.name for withdrawal in head.withdrawals})
    return {
        name: found for name, found in zip(names, session.store.each(in_folder, names), strict=True) if found
    }


class Folder:
    """Compares data/NAME/ with what `head` says it should hold. `stored` is the marker found there."""

    def __init__(self, session: Session, head: Manifest, name: str, stored: bytes | None) -> None:
        self.session, self.store, self.head, self.name = session, session.store, head, name
        self.release, self.found = head.find(name), decode_marker(stored)
        self.expected: Marker | None = None
        self.wanted: dict[str, Blob] = {}
        if self.release and self.release.has_files:
            record = session.record(self.release.record)
            self.expected = marker_of(self.release, record, head.version)
            self.wanted = {file.path: file.published for file in record.files if file.published}
        self._retired = [record for u in head.unpublished if u.release == name for record in u.retired]

    @classmethod
    def read(cls, session: Session, head: Manifest, name: str) -> "Folder":
        return cls(session, head, name, session.store.find(data_path(name, MARKER)))

    @cached_property
    def present(self) -> dict[str, int]:
        folder = data_folder(self.name)
        return {found.path.removeprefix(f"{folder}/"): found.size for found in self.store.walk(folder)}

    @cached_property
    def strays(self) -> set[str]:
        """Files of PUFFER's own that must go: those that its marker lists, or that have a known digest."""
        extra = self.present.keys() - self.wanted.keys() - ({MARKER} if self.expected else set())
        withdrawn = [w.release for w in self.head.withdrawals if w.release.name == self.name]
        commits = {release.commit for release in (*withdrawn, self.release) if release}
        is_ours = self.found and self.found.release == self.name and self.found.commit in commits
        marked = (
            extra & {MARKER, *(file.path for file in self.found.files)} if self.found and is_ours else set()
        )
        earlier = self._files_of([*self._retired, *(r.record for r in withdrawn)]) if extra - marked else []
        known = [
            (file.path, file.published) for file in earlier if file.published and file.path in extra - marked
        ]
        recognised = {path for (path, _), is_same in zip(known, self._hold(known), strict=True) if is_same}
        # A marker too damaged to read goes with the files beside it.
        return marked | recognised | (extra & {MARKER} if recognised and not self.found else set())

    def foreign(self, paths: Iterable[str]) -> list[str]:
        """Those of `paths`, and the marker, where a file lies that PUFFER did not write."""
        taken = self.present.keys() & {MARKER, *paths} - self.wanted.keys() - (
            {MARKER} if self.expected else set()
        )
        return sorted(taken - self.strays) if taken else []

    def publish(self, distrust: bool) -> list[str]:
        marked = {
            f.path: (f.xxh3_128, self.present.get(f.path)) for f in (self.found.files if self.found else ())
        }
        due = [path for path, blob in self.wanted.items() if marked.get(path) != (blob.digest, blob.size)]
        if distrust:
            due += self._not_in_place(sorted(self.wanted.keys() - due))
        if self.expected and not due and not self.strays and agree(self.found, self.expected):
            return []

        retired, unwanted = self._delete_stale_staged(), self.strays
        if not _is_current(self.session, self.head, self.name):
            return []
        if MARKER in unwanted or (self.expected and (self.found or MARKER in self.present)):
            self.store.delete([data_path(self.name, MARKER)])
        self.store.delete(data_path(self.name, path) for path in unwanted - {MARKER})
        if not self.release or not self.expected:
            # The text of a release that was taken down does not wait for gc.
            self.store.delete(
                blob.path for file in retired for blob in (file.reserve, file.quarantine) if blob
            )
            return []
        gone = self.store.promote({data_path(self.name, path): self.wanted[path].path for path in due})
        if lost := self._not_in_place([path.removeprefix(f"{data_folder(self.name)}/") for path in gone]):
            return lost
        staged = _staged_marker(self.release.record)
        self.store.put(staged, self.expected.encoded())
        marker = {data_path(self.name, MARKER): staged}
        if _is_current(self.session, self.head, self.name) and self.store.promote(marker):
            raise FileNotFoundError(staged)
        return []

    def _delete_stale_staged(self) -> list[FileRecord]:
        """Delete what the retired records staged, and return their files."""
        files = self._files_of(self._retired)
        staged = {file.published.path for file in files if file.published}
        staged -= {blob.path for blob in self.wanted.values()}
        staged.update(map(_staged_marker, self._retired))
        folders = sorted({path.rpartition("/")[0] for path in staged})
        self.store.delete(
            staged & {f.path for some in self.store.each(self.store.walk, folders) for f in some}
        )
        return files

    def _files_of(self, record_ids: list[str]) -> list[FileRecord]:
        files: list[FileRecord] = []
        for record_id in dict.fromkeys(record_ids):
            # A release must be withdrawable even if its record is damaged; its marker also lists its files.
            with suppress(DamageError):
                files += self.session.record(record_id).files
        return files

    def _not_in_place(self, paths: list[str]) -> list[str]:
        held = self._hold([(path, self.wanted[path]) for path in paths])
        return [path for path, is_held in zip(paths, held, strict=True) if not is_held]

    def _hold(self, files: list[tuple[str, Blob]]) -> list[bool]:
        return self.store.each(
            self.store.holds, [replace(b, path=data_path(self.name, path)) for path, b in files]
        )


def _is_current(session: Session, seen: Manifest, name: str) -> bool:
    """Whether no commit since `seen` has changed the files that the release should have."""

    def state(manifest: Manifest) -> object:
        release = manifest.find(name)
        return release and release.record, sum(w.release.name == name for w in manifest.withdrawals)

    return state(session.log.head()) == state(seen)


def _staged_marker(record_id: str) -> str:
    return f"work/{record_id}.marker"
