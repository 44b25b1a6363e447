"""The small interface that a corpus needs from its storage."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import msgspec
import xxhash

from puffer_core.errors import DamageError
from puffer_core.threads import checkpoint, on_threads

if TYPE_CHECKING:
    import pyarrow as pa

Item = TypeVar("Item")
Result = TypeVar("Result")
Bytes = bytes | memoryview
Write = Callable[[Bytes], object]


class Blob(msgspec.Struct, frozen=True):
    """An immutable stored object."""

    path: str
    size: int
    digest: str


class Listed(NamedTuple):
    """An object as a listing shows it."""

    path: str
    size: int
    modified: float


class Upload(NamedTuple):
    """An object that was begun in parts and not finished. Its bytes are stored, but `walk` misses them."""

    path: str
    id: str
    started: float
    last_active: float
    size: int


class Traffic(msgspec.Struct, frozen=True):
    """Requests made to a store, and the bytes that they moved."""

    requests: int = 0
    bytes_read: int = 0
    bytes_written: int = 0

    def plus(self, other: "Traffic", times: int = 1) -> "Traffic":
        pairs = zip(msgspec.structs.astuple(self), msgspec.structs.astuple(other), strict=True)
        return Traffic(*(mine + times * theirs for mine, theirs in pairs))


def digest_of(pieces: Iterable[Bytes]) -> str:
    state = xxhash.xxh3_128()
    for piece in pieces:
        checkpoint()
        state.update(piece)
    return state.hexdigest()


class Sink:
    """A write-only file that digests what passes through."""

    closed = False

    def __init__(self, path: str, write: Write) -> None:
        self.path = path
        self._write = write
        self._size = 0
        self._digest = xxhash.xxh3_128()

    def write(self, data: Any) -> int:
        view = memoryview(data)
        if view.nbytes:
            view = view.cast("B")
            self._digest.update(view)
            self._write(view)
            self._size += view.nbytes
        return view.nbytes

    def tell(self) -> int:
        return self._size

    def flush(self) -> None:
        """Nothing is visible before the end, so there is nothing to flush."""

    @property
    def blob(self) -> Blob:
        return Blob(self.path, self._size, self._digest.hexdigest())


class Store(ABC):
    """Objects under one root, named by relative paths. Each appears whole or not at all."""

    concurrency = 1  # requests worth having in flight
    read_gap = 1 << 62  # unwanted bytes that cost less to read than a second request

    def __init__(self, url: str) -> None:
        self.url = url
        self.traffic = Traffic()
        self._lock = threading.Lock()

    @abstractmethod
    def read(self, path: str) -> bytes:
        """Raises `FileNotFoundError`."""

    @abstractmethod
    def read_ranges(self, blob: Blob, ranges: Sequence[tuple[int, int]], needed: int) -> Iterator[Bytes]:
        """Each (start, stop) in turn. The caller looks at `needed` bytes of them, and checks those."""

    @abstractmethod
    def open(self, path: str) -> "pa.NativeFile": ...

    @abstractmethod
    def walk(self, folder: str) -> list[Listed]:
        """Every object under `folder`."""

    @abstractmethod
    def first_under(self, folder: str) -> str | None:
        """The path of some object under `folder`, or `folder` if it is itself one. Cheaper than `walk`."""

    @abstractmethod
    def stream(self, path: str) -> AbstractContextManager[Write]:
        """Write an object piece by piece. An exception leaves `path` as it was."""

    @abstractmethod
    def create(self, path: str, data: bytes) -> None:
        """Write only if absent. After an `OSError` the write may still have won, so callers use `claim`."""

    @abstractmethod
    def promote(self, staged: Mapping[str, str]) -> list[str]:
        """Move staged objects into place, each atomically. `staged` maps paths to sources, which may remain.

        Returns the paths whose staged object is gone.
        """

    def copy(self, sources: Mapping[str, str]) -> list[str]:
        """Copy within the store. `sources` maps new paths to objects. Returns those whose source is gone."""
        return self.promote(sources)

    @abstractmethod
    def delete(self, paths: Iterable[str]) -> None:
        """Absent objects are passed over."""

    @abstractmethod
    def arrow_files(self, paths: Sequence[str]) -> tuple[Any, list[str]]:
        """A file system and paths for `pyarrow.dataset`."""

    def uncache(self, blob: Blob, start: int, stop: int) -> None:  # noqa: B027
        """A hint that these bytes will not be read again soon."""

    def unfinished_uploads(self) -> list[Upload]:
        return []

    def abort_uploads(self, uploads: Iterable[Upload]) -> None:  # noqa: B027
        """Free their parts. Uploads that have already ended are passed over."""

    @contextmanager
    def writer(self, path: str) -> Iterator[Sink]:
        with self.stream(path) as write:
            yield Sink(path, write)

    def put(self, path: str, data: Any) -> Blob:
        return self.put_all(path, [data])

    def put_all(self, path: str, pieces: Iterable[Any]) -> Blob:
        with self.writer(path) as sink:
            for piece in pieces:
                sink.write(piece)
        return sink.blob

    def find(self, path: str) -> bytes | None:
        try:
            return self.read(path)
        except FileNotFoundError:
            return None

    def claim(self, path: str, data: bytes) -> bytes:
        """Create `path` unless it exists, and return what it holds: the first writer's data."""
        try:
            self.create(path, data)
        except OSError:
            # A write that landed and was retried looks just like a lost race.
            if (stored := self.find(path)) is None:
                raise
            return stored
        return data

    def read_blob(self, blob: Blob) -> Bytes:
        (data,) = self.read_ranges(blob, [(0, blob.size)], blob.size)
        if digest_of([data]) != blob.digest:
            raise self.damaged(blob.path, "fails its checksum")
        return data

    def holds(self, blob: Blob) -> bool:
        """Read the whole object, and say whether it is what `blob` describes."""
        try:
            with self.open(blob.path) as file:
                self.count(0, read=file.size())
                return digest_of(iter(lambda: file.read(4 << 20), b"")) == blob.digest
        except FileNotFoundError:
            return False

    def each(self, function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        """`map`, with as many requests in flight as suit this store."""
        return on_threads(function, items, self.concurrency)

    def damaged(self, path: str, problem: str) -> DamageError:
        return DamageError(f"{self.url}/{path} {problem}. Run `puffer check`, then `puffer repair`.")

    def count(self, requests: int = 1, read: int = 0, written: int = 0) -> None:
        with self._lock:
            self.traffic = self.traffic.plus(Traffic(requests, read, written))
