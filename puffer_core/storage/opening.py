"""Chooses the store for a location."""

from puffer_core.storage.caches import DiskCache
from puffer_core.storage.local import LocalStore
from puffer_core.storage.locations import StorageOptions, is_local
from puffer_core.storage.remote import RemoteStore
from puffer_core.storage.store import Store


def open_store(url: str, options: StorageOptions | None, cache_dir: str | None, cache_bytes: int) -> Store:
    if is_local(url):
        return LocalStore(url)
    return RemoteStore(url, options, DiskCache(cache_dir, cache_bytes) if cache_dir else None)
