"""A store on any fsspec file system that can create an object only if it is absent."""

import errno
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any

from puffer_core.errors import DamageError, UsageError
from puffer_core.storage.caches import DiskCache, MemoryCache
from puffer_core.storage.locations import StorageOptions, as_os_error, file_system, modified_at
from puffer_core.storage.sources import Sources
from puffer_core.storage.store import Blob, Bytes, Listed, Store, Write
from puffer_core.threads import in_order

if TYPE_CHECKING:
    import pyarrow as pa

SMALL_OBJECT = 4 << 20  # fetched whole, once: requests cost more than these bytes
PART_BYTES = 16 << 20
BYTES_IN_FLIGHT = 32 << 20
_PROBE = "manifests/create-if-absent"


class RemoteStore(Store):
    concurrency = 16
    read_gap = 32 << 10

    def __init__(self, url: str, options: StorageOptions | None, cache: DiskCache | None = None) -> None:
        super().__init__(url)
        self._system, self._root = file_system(url, options)
        self._sources = Sources(options)
        self._disk = cache
        self._small = MemoryCache[bytes](48 << 20)
        self._is_exclusive = False

    def read(self, path: str) -> bytes:
        try:
            # Naming a start spares a HEAD request.
            data: bytes = self._call("cat_file", path, start=0)
        except OSError as error:
            # S3 refuses every range of an empty object.
            if getattr(error.__cause__, "errno", None) != errno.EINVAL:
                raise
            data = self._call("cat_file", path)
        self.count(0, read=len(data))
        return data

    def read_ranges(self, blob: Blob, ranges: Sequence[tuple[int, int]], needed: int) -> Iterator[Bytes]:
        if blob.size <= SMALL_OBJECT:
            whole = self._small.get(blob.path, blob.size, lambda: self._read_cached(blob, 0, blob.size))
            return (memoryview(whole)[start:stop] for start, stop in ranges)
        widest = max((stop - start for start, stop in ranges), default=1)
        workers = min(self.concurrency, len(ranges), BYTES_IN_FLIGHT // widest)
        return in_order(lambda span: self._read_cached(blob, *span), ranges, workers)

    def open(self, path: str) -> "pa.NativeFile":
        self.count()
        return self._sources.open(f"{self.url}/{path}")

    def walk(self, folder: str) -> list[Listed]:
        found = self._call("find", f"{folder}/", detail=True)
        return [
            Listed(name[len(self._root) + 1 :], info["size"], modified_at(info))
            for name, info in found.items()
            if info["type"] == "file" and not name.endswith("/")
        ]

    @contextmanager
    def stream(self, path: str) -> Iterator[Write]:
        upload = _Upload(self, path)
        try:
            yield upload.write
            upload.finish()
        except BaseException:
            upload.abort()
            raise

    def create(self, path: str, data: bytes) -> None:
        self._require_exclusive_create()
        self._call("pipe_file", path, data, mode="create")
        self.count(0, written=len(data))

    def promote(self, staged: Mapping[str, str]) -> list[str]:
        def is_copied(path: str) -> bool:
            self.count()  # a copy first asks for the size
            try:
                self._call("cp_file", staged[path], f"{self._root}/{path}")
            except FileNotFoundError:
                return False
            return True

        return [path for path, copied in zip(staged, self.each(is_copied, staged), strict=True) if not copied]

    def delete(self, paths: Iterable[str]) -> None:
        def delete_one(path: str) -> None:
            # `rm` would read brackets in a name as a pattern.
            with suppress(FileNotFoundError):
                self._call("rm_file", path)

        self.each(delete_one, paths)

    def arrow_files(self, paths: Sequence[str]) -> tuple[Any, list[str]]:
        return self._system, [f"{self._root}/{path}" for path in paths]

    def damaged(self, path: str, problem: str) -> DamageError:
        # A cache would go on serving the bad bytes after the object is mended.
        self._small.forget(path)
        if self._disk:
            self._disk.forget(path)
        return super().damaged(path, problem)

    def _call(self, method: str, path: str, *args: Any, **options: Any) -> Any:
        self.count()
        with as_os_error(f"{self.url}/{path}"):
            return getattr(self._system, method)(f"{self._root}/{path}", *args, **options)

    def _read_cached(self, blob: Blob, start: int, stop: int) -> bytes:
        def fetch(start: int, stop: int) -> bytes:
            try:
                data: bytes = self._call("cat_file", blob.path, start=start, end=stop) if stop else b""
            except FileNotFoundError:
                raise self.damaged(blob.path, "is missing") from None
            except OSError:
                # A range that starts past the end is refused.
                if self._call("size", blob.path) == blob.size:
                    raise
                data = b""
            if len(data) != stop - start:
                raise self.damaged(blob.path, f"is shorter than its {blob.size} bytes")
            self.count(0, read=len(data))
            return data

        return self._disk.read(blob, start, stop, fetch) if self._disk else fetch(start, stop)

    def _require_exclusive_create(self) -> None:
        if self._is_exclusive:
            return
        for _ in range(2):
            try:
                self._call("pipe_file", _PROBE, b"1", mode="create")
            except OSError as error:
                if not isinstance(error, FileExistsError) and self.find(_PROBE) is None:
                    raise
                self._is_exclusive = True
                return
        raise UsageError(
            f"{self.url} overwrote an object that was to be created only if absent, so two writers could "
            "lose each other's commits. Use a store that honours If-None-Match."
        )


class _Upload:
    """One request for a small object; for a large one, parts that upload while the next is computed."""

    def __init__(self, store: RemoteStore, path: str) -> None:
        self._store, self._path = store, path
        self._buffer = bytearray()
        self._file: Any = None
        self._sender = ThreadPoolExecutor(1)
        self._sending: Future[int] | None = None
        self._parts = 0

    def write(self, data: Bytes) -> None:
        self._buffer += data
        # Parts grow, since an object may have only 10,000.
        if len(self._buffer) >= PART_BYTES << self._parts // 2000:
            self._send()

    def finish(self) -> None:
        store = self._store
        if self._file is None:
            data = bytes(self._buffer)
            store._call("pipe_file", self._path, data)
            store.count(0, written=len(data))
            if len(data) <= SMALL_OBJECT:
                store._small.get(self._path, len(data), lambda: data)
            return
        self._send()
        self._wait()
        with as_os_error(f"{store.url}/{self._path}"):
            self._file.close()
        store.count()
        self._sender.shutdown()

    def abort(self) -> None:
        self._sender.shutdown()
        if self._file is not None:
            # Closing, even by the garbage collector, would commit the partial object.
            self._file.closed = True
            with suppress(Exception):
                self._file.discard()

    def _send(self) -> None:
        if self._file is None:
            self._file = self._store._call("open", self._path, "wb", block_size=PART_BYTES)
        self._wait()
        part, self._buffer = self._buffer, bytearray()
        self._parts += 1
        self._file.blocksize = max(PART_BYTES, len(part))
        self._store.count(written=len(part))
        self._sending = self._sender.submit(self._file.write, part)

    def _wait(self) -> None:
        if self._sending:
            with as_os_error(f"{self._store.url}/{self._path}"):
                self._sending.result()
