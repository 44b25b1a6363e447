"""A store in a local folder.

Nothing counts until a `create` or a `promote` names it, and those first wait for all earlier writes to be
durable. So a file reaches the disk while the next stage computes.
"""

import mmap
import os
import secrets
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from puffer_core.storage.store import Blob, Bytes, Listed, Store, Write
from puffer_core.threads import in_background

if TYPE_CHECKING:
    import pyarrow as pa

Result = TypeVar("Result")

UNFINISHED = ".tmp"
_FOLDER_TRIES = 8
_SMALLEST_MAPPING = 256 << 10  # fewer bytes are quicker to copy
_MOST_SYNCING = 16


class LocalStore(Store):
    def __init__(self, url: str) -> None:
        super().__init__(url)
        self._syncing: dict[str, Callable[[], None]] = {}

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

    def open(self, path: str) -> "pa.NativeFile":
        import pyarrow as pa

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

    @contextmanager
    def stream(self, path: str) -> Iterator[Write]:
        # A crash must not leave half a file where a whole one was.
        with self._draft(path, os.replace, may_lag=not os.path.exists(self._full(path))) as write:
            yield write

    def create(self, path: str, data: bytes) -> None:
        self._await_syncs()
        # A hard link is the one exclusive create that never shows an empty file.
        with self._draft(path, os.link, may_lag=False) as write:
            write(data)

    def promote(self, staged: str, path: str) -> None:
        self._await_syncs()
        self.count()
        source, target = self._full(staged), self._full(path)
        os.stat(source)
        _inside_folder(target, lambda: os.replace(source, target))
        _sync_folder_of(target)

    def delete(self, paths: Iterable[str]) -> None:
        folders = set()
        for path in paths:
            self.count()
            self._syncing.pop(path, None)
            with suppress(FileNotFoundError, NotADirectoryError, IsADirectoryError):
                os.unlink(self._full(path))
                folders.add(os.path.dirname(path))
        for folder in sorted(folders, reverse=True):
            _sync_folder_of(self._full(folder) + "/")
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
        target = self._full(path)
        draft = f"{target}.{secrets.token_hex(4)}{UNFINISHED}"
        try:
            with _inside_folder(draft, lambda: open(draft, "xb")) as file:
                yield file.write
                file.flush()
                self.count(written=file.tell())
                if may_lag:
                    place(draft, target)
                    self._await_syncs(leaving=_MOST_SYNCING)
                    self._syncing[path] = in_background(
                        partial(_sync_and_close, os.dup(file.fileno()), target)
                    )
                    return
                os.fsync(file.fileno())
            place(draft, target)
            _sync_folder_of(target)
        finally:
            with suppress(FileNotFoundError):
                os.unlink(draft)

    def _await_syncs(self, leaving: int = 0) -> None:
        """A failed sync stays listed, and so stops every commit, until its file is deleted."""
        syncing = list(self._syncing.copy().items())
        for path, wait in syncing[: max(0, len(syncing) - leaving)]:
            wait()
            self._syncing.pop(path, None)


def _sync_and_close(descriptor: int, path: str) -> None:
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
    _sync_folder_of(path)


def _inside_folder(path: str, action: Callable[[], Result]) -> Result:
    """Make the folder as needed. Another writer may prune it while it is still empty."""
    for _ in range(_FOLDER_TRIES):
        try:
            return action()
        except FileNotFoundError:
            with suppress(FileNotFoundError, FileExistsError):
                _make_folder(os.path.dirname(path))
    return action()


def _make_folder(folder: str) -> None:
    if not os.path.isdir(parent := os.path.dirname(folder)):
        _make_folder(parent)
    os.mkdir(folder)
    _sync_folder_of(folder)


def _sync_folder_of(path: str) -> None:
    with suppress(FileNotFoundError):
        descriptor = os.open(os.path.dirname(path), os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
