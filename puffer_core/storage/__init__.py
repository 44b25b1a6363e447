"""Every byte that is read or written passes through here. No other package calls fsspec."""

from puffer_core.storage.locations import StorageOptions
from puffer_core.storage.sources import SourceFile, Sources
from puffer_core.storage.store import Blob, Listed, Sink, Store, Traffic, Upload, digest_of

__all__ = [
    "Blob",
    "Listed",
    "Sink",
    "SourceFile",
    "Sources",
    "StorageOptions",
    "Store",
    "Traffic",
    "Upload",
    "digest_of",
]
