"""The numbered manifests of a corpus: finding the newest, and the one primitive that adds another."""

import re
from contextlib import suppress

import msgspec

from puffer_core.catalog import deltas
from puffer_core.catalog.manifest import Commit, Manifest
from puffer_core.catalog.paths import HINT, attempt_of, manifest_path
from puffer_core.catalog.sealed import load, open_envelope, seal
from puffer_core.errors import DamageError, UsageError
from puffer_core.storage import Store
from puffer_core.storage.caches import MemoryCache

_NUMBERED = re.compile(r"manifests/(\d{12})\.json")


class Log:
    """Reads and appends the manifests of one corpus. It remembers them, so make one for each operation."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self.is_unsure = False  # whether a commit whose write failed may yet land
        self._newest: Manifest | None = None
        self._recent = MemoryCache[Manifest](32)

    def find_head(self) -> Manifest | None:
        """The newest manifest. None only where no corpus has ever been."""
        newest = self._newest or self._start()
        while newest and (data := self.store.find(manifest_path(newest.version + 1))) is not None:
            newest = self._remember(self._decode(newest.version + 1, data))
        self._newest = newest
        return newest

    def exists(self) -> bool:
        return (self._newest or self.find_head()) is not None

    def head(self) -> Manifest:
        if (manifest := self.find_head()) is None:
            raise UsageError(
                f"There is no corpus at {self.store.url}. `puffer init` or a first `puffer ingest` makes one."
            )
        return manifest

    def seen(self) -> Manifest:
        """The newest manifest so far seen, where one that is a moment old will do."""
        return self._newest or self.head()

    def at(self, version: int) -> Manifest:
        def read() -> Manifest:
            if (data := self.store.find(manifest_path(version))) is None:
                raise DamageError(
                    f"{self.store.url}/{manifest_path(version)} is missing. Restore it from a backup or "
                    "from the bucket's versions."
                )
            return self._decode(version, data)

        return self._recent.get(str(version), 1, read)

    def append(self, manifest: Manifest) -> bool:
        """Try to make `manifest` the next version. After an `OSError` it may still land."""
        data = seal(deltas.difference(manifest, self._base_of(manifest.version)))
        self.is_unsure = True
        # Equal bytes mean that this write won, since no other writer has the same commit id.
        has_won = self.store.claim(manifest_path(manifest.version), data) == data
        self.is_unsure = False
        if not has_won:
            self.find_head()
            return False
        self._newest = self._remember(manifest)
        with suppress(OSError):
            self.store.put(HINT, seal(manifest.version))
        return True

    def history(self, after: int = 0) -> list[Commit]:
        """Every commit of a later version than `after`, oldest first."""
        commits = list(self.head().commits)
        while commits[0].version > after + 1:
            commits[:0] = self.at(commits[0].version - 1).commits
        return [commit for commit in commits if commit.version > after]

    def versions(self) -> list[int]:
        matches = (_NUMBERED.fullmatch(found.path) for found in self.store.walk("manifests"))
        return sorted(int(match[1]) for match in matches if match)

    def _start(self) -> Manifest | None:
        """A recent manifest to count upwards from: the hint's, or else the highest listed."""
        try:
            version = load(self.store, HINT, int)
        except (DamageError, UsageError):
            version = max(self.versions(), default=0)
        if version:
            return self.at(version)
        if any(attempt_of(found.path) for found in self.store.walk("index")):
            # Segments, but no manifest: either another writer has created the corpus since the listing,
            # or the manifests are lost, and this raises.
            return self.at(1)
        return None

    def _remember(self, manifest: Manifest) -> Manifest:
        return self._recent.get(str(manifest.version), 1, lambda: manifest)

    def _base_of(self, version: int) -> Manifest | None:
        return self.at(base) if (base := deltas.base_of(version)) else None

    def _decode(self, version: int, data: bytes) -> Manifest:
        stored_format, body = open_envelope(self.store, manifest_path(version), data)
        if stored_format == 1:
            manifest = deltas.from_format_1(body)
        else:
            manifest = deltas.applied(msgspec.json.decode(body, type=deltas.Delta), self._base_of(version))
        if manifest.version != version:
            raise self.store.damaged(manifest_path(version), f"holds version {manifest.version}")
        return manifest
