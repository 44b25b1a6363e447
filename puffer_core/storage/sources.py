"""Read-only access to users' input files, wherever they lie."""

import os
import re
import stat
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from puffer_core.storage.locations import (
    StorageOptions,
    as_os_error,
    file_system,
    is_local,
    modified_at,
    normalise,
)

if TYPE_CHECKING:
    import pyarrow as pa

READ_AHEAD = 8 << 20


class SourceFile(msgspec.Struct, frozen=True):
    url: str
    size: int
    stamp: str  # differs whenever the content may differ
    modified: float


class Sources:
    def __init__(self, storage_options: StorageOptions | None = None) -> None:
        self.storage_options = storage_options

    normalise = staticmethod(normalise)

    @staticmethod
    def resolve(url: str) -> str:
        """One spelling for a location, whatever links or aliases of its protocol lead to it."""
        return os.path.realpath(url) if is_local(url) else re.sub("^s3a://", "s3://", url)

    def stat(self, url: str) -> SourceFile | None:
        """None unless `url` is a file."""
        try:
            info = _local_info(url) if is_local(url) else self._ask("info", url)
        except FileNotFoundError:
            return None
        return _describe(url, info) if info["type"] == "file" else None

    def walk(self, url: str) -> list[SourceFile]:
        """Every file under a folder. A broken link is listed, so that reading it fails aloud."""
        if is_local(url):
            return _walk_local(url)
        system, path = file_system(url, self.storage_options)
        with as_os_error(url):
            return _describe_all(url, path, system.find(path, detail=True))

    def folders(self, url: str) -> list[str]:
        """The names of the folders directly under `url`; none if there is no such place."""
        if is_local(url):
            return [entry.name for entry in os.scandir(url) if entry.is_dir()] if os.path.exists(url) else []
        system, path = file_system(url, self.storage_options)
        try:
            with as_os_error(url):
                found = system.ls(path, detail=True)
        except FileNotFoundError:
            return []
        paths = {info["name"].rstrip("/") for info in found if info["type"] == "directory"}
        return [one.rpartition("/")[2] for one in paths - {path}]

    def glob(self, pattern: str) -> list[SourceFile]:
        system, path = file_system(pattern, self.storage_options)
        with as_os_error(pattern):
            found = system.glob(path, detail=True)
        if is_local(pattern):
            found = {name: _local_info(name) for name in found}
        return _describe_all(pattern, path, found)

    def read(self, url: str) -> bytes:
        return Path(url).read_bytes() if is_local(url) else bytes(self._ask("cat_file", url))

    def open(self, url: str) -> "pa.NativeFile":
        import pyarrow as pa

        if is_local(url):
            return pa.OSFile(url)
        return pa.PythonFile(self._ask("open", url, mode="rb", block_size=READ_AHEAD), mode="r")

    def _ask(self, method: str, url: str, **options: Any) -> Any:
        system, path = file_system(url, self.storage_options)
        with as_os_error(url):
            return getattr(system, method)(path, **options)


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
