"""A store on any fsspec file system that can create an object only if it is absent."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from puffer_core.errors import DamageError, UsageError
from puffer_core.storage.caches import DiskCache, MemoryCache
from puffer_core.storage.client import Info, connect
from puffer_core.storage.locations import StorageOptions, modified_at
from puffer_core.storage.parts import PartWriter
from puffer_core.storage.store import Blob, Bytes, Listed, Store, Upload, Write
from puffer_core.threads import in_order

if TYPE_CHECKING:
    import pyarrow as pa

SMALL_OBJECT = 4 << 20  # fetched whole, once: requests cost more than these bytes
BYTES_IN_FLIGHT = 32 << 20
_PROBE = "manifests/create-if-absent"


class RemoteStore(Store):
    """A store on object storage, where requests are slow: it makes many at once, and caches what it reads."""

    concurrency = 16
    read_gap = 1 << 20

    def __init__(self, url: str, options: StorageOptions | None, cache: DiskCache | None = None) -> None:
        super().__init__(url)
        self._client = connect(url, options, self.count)
        self._root = self._client.path_of(url)
        self._disk = cache
        self._small = MemoryCache[bytes](48 << 20)
        self._is_exclusive = False

    def read(self, path: str) -> bytes:
        data = self._client.read(self._url(path))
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
        import pyarrow as pa

        return pa.PythonFile(self._client.open(self._url(path)), mode="r")

    def walk(self, folder: str) -> list[Listed]:
        return [self._listed(info) for info in self._client.objects(self._url(folder))]

    def first_under(self, folder: str) -> str | None:
        if info := next(self._client.objects(self._url(folder), page=16), None):
            return self._listed(info).path
        return folder if folder and self._client.is_object(self._url(folder)) else None

    @contextmanager
    def stream(self, path: str) -> Iterator[Write]:
        with PartWriter(self._client.parts(self._url(path))) as writer:
            yield writer.write
            if writer.parts_sent:
                writer.finish()
            else:
                data = bytes(writer.unsent)
                self._call("pipe_file", path, data)
                if len(data) <= SMALL_OBJECT:
                    self._small.get(path, len(data), lambda: data)
        self.count(0, written=writer.size)

    def create(self, path: str, data: bytes) -> None:
        self._require_exclusive_create()
        self._call("pipe_file", path, data, mode="create")
        self.count(0, written=len(data))

    def promote(self, staged: Mapping[str, str]) -> list[str]:
        def is_copied(path: str) -> bool:
            try:
                self._client.copy(self._url(staged[path]), self._url(path))
            except FileNotFoundError:
                return False
            return True

        return [path for path, copied in zip(staged, self.each(is_copied, staged), strict=True) if not copied]

    def delete(self, paths: Iterable[str]) -> None:
        urls, most = list(map(self._url, paths)), self._client.deletes_per_request
        self.each(self._client.delete, (urls[start : start + most] for start in range(0, len(urls), most)))

    def unfinished_uploads(self) -> list[Upload]:
        return self._client.unfinished_uploads(self.url)

    def abort_uploads(self, uploads: Iterable[Upload]) -> None:
        self.each(lambda upload: self._client.abort_upload(self._url(upload.path), upload.id), uploads)

    def arrow_files(self, paths: Sequence[str]) -> tuple[Any, list[str]]:
        return self._client.system, [f"{self._root}/{path}" for path in paths]

    def damaged(self, path: str, problem: str) -> DamageError:
        # A cache would go on serving the bad bytes after the object is mended.
        self._small.forget(path)
        if self._disk:
            self._disk.forget(path)
        return super().damaged(path, problem)

    def _url(self, path: str) -> str:
        return f"{self.url}/{path}"

    def _listed(self, info: Info) -> Listed:
        return Listed(info["name"][len(self._root) + 1 :], info["size"], modified_at(info))

    def _call(self, method: str, path: str, *args: Any, **options: Any) -> Any:
        return self._client.call(method, self._url(path), *args, **options)

    def _read_cached(self, blob: Blob, start: int, stop: int) -> bytes:
        def fetch(start: int, stop: int) -> bytes:
            try:
                data = self._client.read(self._url(blob.path), (start, stop)) if stop else b""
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
