"""Chooses the store for a location."""

import os
import re

from puffer_core.errors import UsageError
from puffer_core.storage.caches import DiskCache
from puffer_core.storage.local import LocalStore
from puffer_core.storage.locations import StorageOptions, is_local
from puffer_core.storage.remote import RemoteStore
from puffer_core.storage.store import Store

_AZURE = ("abfs://", "abfss://", "adl://", "az://")


def open_store(url: str, options: StorageOptions | None, cache_dir: str | None, cache_bytes: int) -> Store:
    if re.search("[\ud800-\udfff]", url):
        raise UsageError(f"The location {url!r} is not valid UTF-8. Choose another.")
    if is_local(url):
        if os.path.isfile(url):
            raise UsageError(f"{url} is a file, and a corpus is a folder. Name the corpus before any input.")
        return LocalStore(url)
    if url.startswith(_AZURE):
        raise UsageError(
            f"{url} is on Azure, which cannot hold a corpus: its driver reports a copy before it is done, so "
            "published files could be incomplete. Keep the corpus in a folder or on S3."
        )
    return RemoteStore(url, options, DiskCache(cache_dir, cache_bytes) if cache_dir else None)
