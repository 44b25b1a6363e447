"""Read-only access to users' input files, wherever they lie."""

import os
import re
import stat
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from puffer_core.errors import InputError
from puffer_core.storage.client import Client, connect
from puffer_core.storage.locations import StorageOptions, is_local, modified_at, normalise

if TYPE_CHECKING:
    import pyarrow as pa

_SPECIAL_FILES = {
    stat.S_IFIFO: "a pipe",
    stat.S_IFSOCK: "a socket",
    stat.S_IFCHR: "a device",
    stat.S_IFBLK: "a device",
}


class SourceFile(msgspec.Struct, frozen=True):
    """An input file as it was when it was listed."""

    url: str
    size: int
    stamp: str  # differs whenever the content may differ
    modified: float


class Sources:
    """Lists and reads input files. It keeps one client for each protocol."""

    def __init__(self, storage_options: StorageOptions | None = None) -> None:
        self.storage_options = storage_options
        self._clients: dict[str, Client] = {}

    normalise = staticmethod(normalise)

    @staticmethod
    def resolve(url: str) -> str:
        """One spelling for a location, whatever links or aliases of its protocol lead to it."""
        return os.path.realpath(url) if is_local(url) else re.sub("^s3a://", "s3://", url)

    @staticmethod
    def refuse_special_file(url: str) -> None:
        """Opening a pipe waits for a writer, and an input is read more than once."""
        with suppress(OSError):
            if is_local(url) and (kind := _SPECIAL_FILES.get(stat.S_IFMT(os.stat(url).st_mode))):
                raise InputError(f"The input {url!r} is {kind}, not a file. Save its content to a file.")

    def stat(self, url: str) -> SourceFile | None:
        """None unless `url` is a file."""
        try:
            info = _local_info(url) if is_local(url) else self._client(url).call("info", url)
        except FileNotFoundError:
            return None
        return _describe(url, info) if info["type"] == "file" else None

    def walk(self, url: str) -> list[SourceFile]:
        """Every file under a folder. A broken link is listed, so that reading it fails aloud."""
        if is_local(url):
            return _walk_local(url)
        client = self._client(url)
        return _describe_all(url, client.path_of(url), {info["name"]: info for info in client.objects(url)})

    def folders(self, url: str) -> list[str]:
        """The names of the folders directly under `url`; none if there is no such place."""
        if is_local(url):
            return [entry.name for entry in os.scandir(url) if entry.is_dir()] if os.path.exists(url) else []
        client = self._client(url)
        try:
            found = client.call("ls", url, detail=True)
        except FileNotFoundError:
            return []
        paths = {info["name"].rstrip("/") for info in found if info["type"] == "directory"}
        return [one.rpartition("/")[2] for one in paths - {client.path_of(url)}]

    def glob(self, pattern: str) -> list[SourceFile]:
        client = self._client(pattern)
        found = client.call("glob", pattern, detail=True)
        if is_local(pattern):
            found = {name: _local_info(name) for name in found}
        return _describe_all(pattern, client.path_of(pattern), found)

    def read(self, url: str) -> bytes:
        self.refuse_special_file(url)
        return Path(url).read_bytes() if is_local(url) else self._client(url).read(url)

    def open(self, url: str) -> "pa.NativeFile":
        import pyarrow as pa

        self.refuse_special_file(url)
        return pa.OSFile(url) if is_local(url) else pa.PythonFile(self._client(url).open(url), mode="r")

    def _client(self, url: str) -> Client:
        protocol = "" if is_local(url) else url.partition("://")[0]
        if protocol not in self._clients:
            self._clients[protocol] = connect(url, self.storage_options)
        return self._clients[protocol]


def _local_info(path: str) -> dict[str, Any]:
    if not os.path.lexists(path):
        raise FileNotFoundError(path)
    status = os.stat(path, follow_symlinks=os.path.exists(path))
    return {
        "type": "directory" if stat.S_ISDIR(status.st_mode) else "file",
        "size": status.st_size,
        "mtime": status.st_mtime,
        "etag": f"{status.st_mtime_ns:x}-{status.st_ctime_ns:x}",
    }


def _walk_local(root: str) -> list[SourceFile]:
    def refuse(error: OSError) -> None:
        raise error

    if not os.path.isdir(root):
        return []
    files, visited = [], set()
    for folder, subfolders, names in os.walk(root, onerror=refuse, followlinks=True):
        subfolders.sort()
        if (real := os.path.realpath(folder)) in visited:
            subfolders.clear()
            continue
        visited.add(real)
        paths = (os.path.join(folder, name) for name in sorted(names))
        files += [_describe(path, _local_info(path)) for path in paths]
    return files


def _describe(url: str, info: Mapping[str, Any]) -> SourceFile:
    modified = modified_at(info)
    stamp = str(info.get("ETag") or info.get("etag") or modified).strip('"')
    return SourceFile(url, int(info["size"]), stamp, modified)


def _describe_all(url: str, path: str, found: Mapping[str, Mapping[str, Any]]) -> list[SourceFile]:
    scheme = url.removesuffix(path.lstrip("/")) if not is_local(url) else "/"
    return [
        _describe(scheme + name.lstrip("/"), info)
        for name, info in sorted(found.items())
        if info["type"] == "file" and not name.endswith("/")
    ]
