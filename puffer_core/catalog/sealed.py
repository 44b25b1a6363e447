"""Stored JSON, with a format version and a checksum around it."""

from typing import Any, TypeVar, cast

import msgspec

from puffer_core.errors import UsageError
from puffer_core.storage.caches import MemoryCache
from puffer_core.storage.store import Store, digest_of

Document = TypeVar("Document")

FORMAT = 2


class _Envelope(msgspec.Struct):
    format: int
    checksum: str
    body: msgspec.Raw


def seal(document: object) -> bytes:
    """`document` as JSON, in its envelope."""
    body = msgspec.json.encode(document)
    return msgspec.json.encode(_Envelope(FORMAT, digest_of([body]), msgspec.Raw(body)))


def unseal(store: Store, path: str, data: bytes, kind: type[Document]) -> Document:
    return msgspec.json.decode(open_envelope(store, path, data)[1], type=kind)


def open_envelope(store: Store, path: str, data: bytes) -> tuple[int, msgspec.Raw]:
    """The format and the body."""
    try:
        envelope = msgspec.json.decode(data, type=_Envelope)
    except (msgspec.DecodeError, UnicodeError) as error:
        raise store.damaged(path, f"cannot be read ({error})") from None
    if envelope.format > FORMAT:
        raise UsageError(
            f"{store.url}/{path} has format {envelope.format}, and this version of PUFFER reads up to "
            f"format {FORMAT}. Upgrade PUFFER."
        )
    if digest_of([bytes(envelope.body)]) != envelope.checksum:
        raise store.damaged(path, "fails its checksum")
    return envelope.format, envelope.body


def load(store: Store, path: str, kind: type[Document]) -> Document:
    if (data := store.find(path)) is None:
        raise store.damaged(path, "is missing")
    return unseal(store, path, data, kind)


class MetadataCache:
    """Reads and writes the JSON files that never change, such as records, and reads each only once."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self._cache = MemoryCache[Any](8192)

    def get(self, path: str, kind: type[Document]) -> Document:
        return cast(Document, self._cache.get(path, 1, lambda: load(self.store, path, kind)))

    def put(self, path: str, document: object) -> None:
        self.store.put(path, seal(document))
        self._cache.get(path, 1, lambda: document)
