"""What one operation reaches a corpus and its inputs through."""

import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

import msgspec

from puffer_core.catalog.log import Log
from puffer_core.catalog.manifest import Manifest, Unpublished
from puffer_core.catalog.paths import record_path, run_path
from puffer_core.catalog.records import ReleaseRecord
from puffer_core.catalog.sealed import MetadataCache, seal, unseal
from puffer_core.errors import DamageError, InputError
from puffer_core.execution.monitor import Monitor, Progress
from puffer_core.signatures import Signer, open_signer
from puffer_core.storage import Sources, StorageOptions, Traffic
from puffer_core.storage.opening import open_store
from puffer_core.storage.overlay import Overlay

Result = TypeVar("Result")

TRIES = 200  # how often to repeat a step that other writers' commits can make fail


class Address(msgspec.Struct, frozen=True):
    """All that another process needs to reach the same corpus and inputs. It may hold credentials."""

    url: str
    storage_options: StorageOptions | None = None
    input_storage_options: StorageOptions | None = None
    cache_dir: str | None = None
    cache_bytes: int = 0

    def __repr__(self) -> str:
        return f"Address({self.url!r})"

    def open(self) -> MetadataCache:
        return MetadataCache(open_store(self.url, self.storage_options, self.cache_dir, self.cache_bytes))


class Session:
    """One operation's handles on a corpus: its store, its log of manifests, and the inputs."""

    def __init__(
        self, address: Address, metadata: MetadataCache | None = None, progress: Progress | None = None
    ) -> None:
        self.address, self.monitor = address, Monitor(progress)
        self.sources = Sources(address.input_storage_options)
        self.published: set[Unpublished] = set()  # entries found to be done, which the next commit drops
        self.is_sandboxed = False
        self._use(metadata or address.open())
        self._traffic_before = self.store.traffic

    @property
    def traffic(self) -> Traffic:
        return self.store.traffic.plus(self._traffic_before, -1)

    def record(self, record_id: str) -> ReleaseRecord:
        return self.metadata.get(record_path(record_id), ReleaseRecord)

    def open_signer(self, manifest: Manifest, device: str) -> Signer:
        return open_signer(manifest.settings.rule, device, self.tokenizer_json(manifest))

    def tokenizer_json(self, manifest: Manifest) -> str | None:
        blob = manifest.settings.tokenizer
        return bytes(self.store.read_blob(blob)).decode() if blob else None

    def run_start(self, run_id: str | None, version: int | None = None) -> int:
        """The version that a run first saw, which is stored so that a retry undoes no later commit."""
        version = self.log.seen().version if version is None else version
        if run_id is None:
            return version
        return unseal(self.store, run_path(run_id), self.store.claim(run_path(run_id), seal(version)), int)

    def on_head(self, action: Callable[[Manifest], Result]) -> Result:
        """Run `action`, and again if it fails and the head has moved: gc may have taken a file."""
        head = self.log.seen()
        for _ in range(TRIES):
            try:
                return action(head)
            except (DamageError, InputError, FileNotFoundError):
                seen, head = head, self.log.head()
                if head.version == seen.version:
                    raise
        return action(head)

    @contextmanager
    def sandboxed(self) -> Iterator[None]:
        """Within, whatever is written goes to a temporary folder, and no other process sees it."""
        real = self.metadata
        with tempfile.TemporaryDirectory(prefix="puffer-dry-run-") as folder:
            self._use(MetadataCache(Overlay(self.store, os.path.realpath(folder))))
            self.is_sandboxed = True
            try:
                yield
            finally:
                self._use(real)
                self.is_sandboxed = False

    def _use(self, metadata: MetadataCache) -> None:
        self.metadata, self.store, self.log = metadata, metadata.store, Log(metadata.store)
