"""What stores and inputs ask of a remote file system. Every path is a whole URL, and never a pattern."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from puffer_core.errors import UsageError
from puffer_core.storage.locations import StorageOptions, as_os_error, is_local
from puffer_core.storage.parts import PART_BYTES, Parts
from puffer_core.storage.store import Upload

READ_AHEAD = 8 << 20

Info = Mapping[str, Any]  # as fsspec describes an object


def connect(url: str, options: StorageOptions | None, count: Callable[[], None] = lambda: None) -> "Client":
    """A client for the protocol of `url`. It calls `count` once for each request."""
    import fsspec

    protocol = "file" if is_local(url) else url.partition("://")[0]
    # A listing cache would hide other writers' commits.
    settings = {} if is_local(url) else {**(options or {}), "use_listings_cache": False}
    try:
        if protocol in ("s3", "s3a"):
            from puffer_core.storage.s3.client import S3Client

            return S3Client(settings, count)
        return Client(fsspec.filesystem(protocol, **settings), count)
    except (ImportError, ValueError) as error:
        raise UsageError(f"Cannot open {url}: {error}") from error


class Client:
    """Requests to any fsspec file system, counted, with `OSError` for every fault. Its driver retries."""

    deletes_per_request = 1

    def __init__(self, system: Any, count: Callable[[], None]) -> None:
        self.system, self.count = system, count

    def path_of(self, url: str) -> str:
        return str(self.system._strip_protocol(url))

    def call(self, method: str, url: str, *args: Any, **options: Any) -> Any:
        self.count()
        with as_os_error(url):
            return getattr(self.system, method)(self.path_of(url), *args, **options)

    def read(self, url: str, span: tuple[int, int] | None = None) -> bytes:
        return bytes(self.call("cat_file", url, **({"start": span[0], "end": span[1]} if span else {})))

    def open(self, url: str) -> Any:
        return _Reader(url, self.call("open", url, mode="rb", block_size=READ_AHEAD))

    def objects(self, url: str, page: int = 1000) -> Iterator[Info]:
        """Those under a folder. Where listings come in pages, each is fetched only when it is reached."""
        folder = f"{self.path_of(url)}/"
        for name, info in self.call("find", url, detail=True).items():
            if info["type"] == "file" and name.startswith(folder) and not name.endswith("/"):
                yield {**info, "name": name}

    def is_object(self, url: str) -> bool:
        with suppress(FileNotFoundError):
            return bool(self.call("info", url)["type"] == "file")
        return False

    def copy(self, source: str, target: str) -> None:
        self.call("cp_file", source, self.path_of(target))

    def delete(self, urls: Sequence[str]) -> None:
        for url in urls:
            # `rm` would read brackets in a name as a pattern.
            with suppress(FileNotFoundError):
                self.call("rm_file", url)

    def parts(self, url: str) -> Parts:
        """Makes no request before the first part."""
        return _FileParts(self, url)

    def unfinished_uploads(self, url: str) -> list[Upload]:
        """Those under a folder, by their paths within it."""
        return []

    def abort_upload(self, url: str, upload_id: str) -> None:
        """Nothing is listed, so there is nothing to abort."""


class _Reader:
    """A file whose failed reads are an `OSError` that names it."""

    def __init__(self, url: str, file: Any) -> None:
        self._url, self._file = url, file

    def __getattr__(self, name: str) -> Any:
        return getattr(self._file, name)

    def read(self, size: int = -1) -> Any:
        with as_os_error(self._url):
            return self._file.read(size)


class _FileParts:
    """An upload through fsspec's own buffered file."""

    def __init__(self, client: Client, url: str) -> None:
        self._client, self._url = client, url
        self._file: Any = None

    def send(self, part: bytes) -> None:
        if self._file is None:
            self._file = self._client.call("open", self._url, "wb", block_size=PART_BYTES)
        self._client.count()
        with as_os_error(self._url):
            self._file.write(part)

    def finish(self) -> None:
        self._client.count()
        with as_os_error(self._url):
            self._file.close()

    def abort(self) -> None:
        if self._file is not None:
            with suppress(Exception):
                # Closing, even by the garbage collector, would commit the partial object.
                self._file.closed = True
                self._file.discard()
