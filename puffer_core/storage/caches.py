"""Size-capped caches of immutable objects."""

import os
import secrets
import threading
from collections import OrderedDict
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Generic, TypeVar

import xxhash

from puffer_core.storage.store import Blob, digest_of

Value = TypeVar("Value")

PAGE = 256 << 10
_PAGE_SUFFIX = ".puffer-page"


class MemoryCache(Generic[Value]):
    """Drops the least recently used. Threads that miss the same key share one load."""

    def __init__(self, capacity: int) -> None:
        self._free = capacity
        self._entries: OrderedDict[str, tuple[int, threading.Lock, list[Value]]] = OrderedDict()
        self._lock = threading.Lock()

    def get(self, key: str, weight: int, load: Callable[[], Value]) -> Value:
        with self._lock:
            if key not in self._entries:
                self._entries[key] = (weight, threading.Lock(), [])
                self._free -= weight
            self._entries.move_to_end(key)
            _, loading, slot = self._entries[key]
            while self._free < 0:
                self._free += self._entries.popitem(last=False)[1][0]
        with loading:
            if not slot:
                slot.append(load())
        return slot[0]

    def forget(self, key: str) -> None:
        with self._lock:
            if entry := self._entries.pop(key, None):
                self._free += entry[0]


class DiskCache:
    """Pages of remote objects in a local folder, which several processes may share.

    A read that is smaller than a page is served from a page, but never fetches one: a small release
    would otherwise download far more than it looks at.
    """

    def __init__(self, folder: str, capacity: int) -> None:
        self._folder, self._capacity = Path(folder), capacity
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._lock = threading.Lock()
        self._used = self._shrink_to(capacity)

    def read(self, blob: Blob, start: int, stop: int, fetch: Callable[[int, int], bytes]) -> bytes:
        numbers = range(start // PAGE, -(-stop // PAGE))
        low, high = numbers.start * PAGE, min(numbers.stop * PAGE, blob.size)
        pages = [self._load(blob, number) for number in numbers]
        if all(pages):
            return b"".join(pages)[start - low : stop - low]
        if stop - start < min(PAGE, blob.size) or self._capacity < PAGE + 8:
            return fetch(start, stop)
        data = fetch(low, high)
        for number in numbers:
            self._save(blob, number, data[number * PAGE - low : (number + 1) * PAGE - low])
        return data[start - low : stop - low]

    def forget(self, path: str) -> None:
        with suppress(OSError):
            for page in self._folder.glob(f"{digest_of([path.encode()])}-*{_PAGE_SUFFIX}"):
                page.unlink(missing_ok=True)

    def _page(self, blob: Blob, number: int) -> Path:
        return self._folder / f"{digest_of([blob.path.encode()])}-{blob.digest}-{number}{_PAGE_SUFFIX}"

    def _load(self, blob: Blob, number: int) -> bytes:
        try:
            os.utime(self._page(blob, number))
            stored = self._page(blob, number).read_bytes()
        except OSError:
            return b""
        return stored[8:] if stored[:8] == xxhash.xxh3_64_digest(memoryview(stored)[8:]) else b""

    def _save(self, blob: Blob, number: int, page: bytes) -> None:
        with self._lock:
            if self._used + len(page) + 8 > self._capacity:
                self._used = self._shrink_to(self._capacity * 3 // 4 - PAGE)
            self._used += len(page) + 8
        # A cache that cannot be written only costs time.
        with suppress(OSError):
            draft = self._folder / f"{secrets.token_hex(8)}{_PAGE_SUFFIX}"
            draft.write_bytes(xxhash.xxh3_64_digest(page) + page)
            draft.replace(self._page(blob, number))

    def _shrink_to(self, size: int) -> int:
        pages = []
        for path in self._folder.glob(f"*{_PAGE_SUFFIX}"):
            with suppress(FileNotFoundError):
                status = path.stat()
                pages.append((status.st_mtime, status.st_size, path))
        used = sum(page_size for _, page_size, _ in pages)
        for _, page_size, path in sorted(pages):
            if used <= size:
                break
            path.unlink(missing_ok=True)
            used -= page_size
        return used
