"""A store in a local folder.

A file matters only once a commit (`create`) or a publication (`promote`) refers to it. Those two first wait
until all earlier writes are on the disk, so no other write has to wait.
"""

import mmap
import os
import secrets
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from puffer_core.storage.durability import Unsynced, sync
from puffer_core.storage.store import Blob, Bytes, Listed, Store, Write

if TYPE_CHECKING:
    import pyarrow as pa

Result = TypeVar("Result")

UNFINISHED = ".tmp"
_FOLDER_TRIES = 8
_SMALLEST_MAPPING = 256 << 10  # fewer bytes are quicker to copy


class LocalStore(Store):
    """Writes each file under a draft name and renames it, so that none is ever seen half-written."""

    def __init__(self, url: str) -> None:
        super().__init__(url)
        self._unsynced = Unsynced()

    def read(self, path: str) -> bytes:
        with open(self._full(path), "rb", buffering=0) as file:
            data = file.read()
        self.count(read=len(data))
        return data

    def read_ranges(self, blob: Blob, ranges: Sequence[tuple[int, int]], needed: int) -> Iterator[Bytes]:
        self.count(read=needed)
        try:
            descriptor = os.open(self._full(blob.path), os.O_RDONLY)
        except FileNotFoundError:
            raise self.damaged(blob.path, "is missing") from None
        try:
            # Touching a mapping past the end of its file would kill the process.
            if (size := os.fstat(descriptor).st_size) != blob.size:
                raise self.damaged(blob.path, f"has {size} bytes, not {blob.size}")
            for start, stop in ranges:
                if stop - start < _SMALLEST_MAPPING:
                    yield os.pread(descriptor, stop - start, start)
                    continue
                page = start - start % mmap.ALLOCATIONGRANULARITY
                window = mmap.mmap(descriptor, stop - page, access=mmap.ACCESS_READ, offset=page)
                yield memoryview(window)[start - page :]
        finally:
            os.close(descriptor)

    def uncache(self, blob: Blob, start: int, stop: int) -> None:
        if hasattr(os, "posix_fadvise"):
            with suppress(OSError), open(self._full(blob.path), "rb", buffering=0) as file:
                os.posix_fadvise(file.fileno(), start, stop - start, os.POSIX_FADV_DONTNEED)

    def open(self, path: str) -> "pa.NativeFile":
        import pyarrow as pa

        self.count()
        return pa.OSFile(self._full(path))

    def walk(self, folder: str) -> list[Listed]:
        def refuse(error: OSError) -> None:
            if not isinstance(error, FileNotFoundError):
                raise error

        self.count()
        found = []
        for parent, _, names in os.walk(self._full(folder), onerror=refuse):
            for name in names:
                with suppress(FileNotFoundError):
                    status = os.stat(f"{parent}/{name}")
                    found.append(
                        Listed(f"{parent}/{name}"[len(self.url) + 1 :], status.st_size, status.st_mtime)
                    )
        return found

    def first_under(self, folder: str) -> str | None:
        self.count()
        try:
            entries = os.scandir(self._full(folder))
        except (FileNotFoundError, NotADirectoryError):
            return folder if os.path.lexists(self._full(folder)) else None
        with entries:
            for entry in entries:
                path = os.path.join(folder, entry.name)
                if found := self.first_under(path) if entry.is_dir(follow_symlinks=False) else path:
                    return found
        return None

    @contextmanager
    def stream(self, path: str) -> Iterator[Write]:
        # A crash must not leave half a file where a whole one was.
        with self._draft(path, os.replace, may_lag=not os.path.exists(self._full(path))) as write:
            yield write

    def create(self, path: str, data: bytes) -> None:
        self._unsynced.flush()
        # A hard link is the one exclusive create that never shows an empty file.
        with self._draft(path, os.link, may_lag=False) as write:
            write(data)
        self._unsynced.flush()

    def promote(self, staged: Mapping[str, str]) -> list[str]:
        return self._place(staged, os.replace)

    def copy(self, sources: Mapping[str, str]) -> list[str]:
        """A hard link will do, since no file is ever written in place."""
        return self._place(sources, os.link)

    def _place(self, staged: Mapping[str, str], place: Callable[[str, str], None]) -> list[str]:
        self._unsynced.flush()
        self.count(len(staged))
        missing = []
        for path, source in staged.items():
            try:
                os.stat(self._full(source))
                self._in_folder_of(path, partial(place, self._full(source), self._full(path)))
                self._unsynced.add(os.path.dirname(self._full(path)))
            except FileNotFoundError:
                missing.append(path)
        self._unsynced.flush()
        return missing

    def delete(self, paths: Iterable[str]) -> None:
        folders = set()
        for path in paths:
            self.count()
            with suppress(FileNotFoundError, NotADirectoryError, IsADirectoryError):
                os.unlink(self._full(path))
                folders.add(os.path.dirname(path))
        for folder in sorted(folders, reverse=True):
            sync(self._full(folder))
            with suppress(OSError):
                while "/" in folder:
                    os.rmdir(self._full(folder))
                    folder = os.path.dirname(folder)

    def arrow_files(self, paths: Sequence[str]) -> tuple[Any, list[str]]:
        return None, [self._full(path) for path in paths]

    def _full(self, path: str) -> str:
        return f"{self.url}/{path}"

    @contextmanager
    def _draft(self, path: str, place: Callable[[str, str], None], may_lag: bool) -> Iterator[Write]:
        """`place` gives the finished draft its name. With `may_lag`, it is synced later, by a `flush`."""
        target = self._full(path)
        draft = f"{target}.{secrets.token_hex(4)}{UNFINISHED}"
        try:
            with self._in_folder_of(path, lambda: open(draft, "xb")) as file:
                yield file.write
                size = file.tell()
            self.count(written=size)
            if not may_lag:
                sync(draft)
            place(draft, target)
            if may_lag:
                self._unsynced.add(target, size)
            self._unsynced.add(os.path.dirname(target))
        finally:
            with suppress(FileNotFoundError):
                os.unlink(draft)

    def _in_folder_of(self, path: str, action: Callable[[], Result]) -> Result:
        """Make the folder as needed. Another writer may prune it while it is still empty."""
        for _ in range(_FOLDER_TRIES):
            try:
                return action()
            except FileNotFoundError:
                with suppress(FileNotFoundError, FileExistsError):
                    self._make_folder(os.path.dirname(self._full(path)))
        return action()

    def _make_folder(self, folder: str) -> None:
        if not os.path.isdir(parent := os.path.dirname(folder)):
            self._make_folder(parent)
        os.mkdir(folder)
        self._unsynced.add(parent)
