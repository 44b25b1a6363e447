"""Lets a dry run work as a real one does, with no right to write."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any

from puffer_core.storage.local import LocalStore
from puffer_core.storage.store import Blob, Bytes, Listed, Store, Write

if TYPE_CHECKING:
    import pyarrow as pa


class Overlay(Store):
    """Reads `base`, and keeps every change in a local folder."""

    def __init__(self, base: Store, folder: str) -> None:
        super().__init__(base.url)
        self.concurrency, self.read_gap = base.concurrency, base.read_gap
        self._base, self._local = base, LocalStore(folder)
        self._written: set[str] = set()

    def read(self, path: str) -> bytes:
        return self._holder_of(path).read(path)

    def read_ranges(self, blob: Blob, ranges: Sequence[tuple[int, int]], needed: int) -> Iterator[Bytes]:
        return self._holder_of(blob.path).read_ranges(blob, ranges, needed)

    def open(self, path: str) -> "pa.NativeFile":
        return self._holder_of(path).open(path)

    def walk(self, folder: str) -> list[Listed]:
        return self._base.walk(folder) + self._local.walk(folder)

    def first_under(self, folder: str) -> str | None:
        return self._base.first_under(folder) or self._local.first_under(folder)

    def stream(self, path: str) -> AbstractContextManager[Write]:
        self._written.add(path)
        return self._local.stream(path)

    def create(self, path: str, data: bytes) -> None:
        self._written.add(path)
        self._local.create(path, data)

    def promote(self, staged: Mapping[str, str]) -> list[str]:
        self._written.update(staged)
        return self._local.promote(staged)

    def delete(self, paths: Iterable[str]) -> None:
        self._local.delete(paths)

    def arrow_files(self, paths: Sequence[str]) -> tuple[Any, list[str]]:
        return self._base.arrow_files(paths)

    def _holder_of(self, path: str) -> Store:
        return self._local if path in self._written else self._base
