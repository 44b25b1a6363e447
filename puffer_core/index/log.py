"""The numbered manifests of a corpus: finding the newest, and the one primitive that adds another."""

import re
from contextlib import suppress

from puffer_core.errors import DamageError, UsageError
from puffer_core.index.manifest import Commit, Manifest
from puffer_core.storage import Store
from puffer_core.storage.sealed import load, seal, unseal

FOLDER = "manifests"
# Spares listing every manifest, and shows when the newest is lost. It may lag, but never leads.
HINT = f"{FOLDER}/latest.json"
_NUMBERED = re.compile(rf"{FOLDER}/(\d{{12}})\.json")
_SEGMENT = re.compile(r"index/\d+-[0-9a-f]{12}/")


def manifest_path(version: int) -> str:
    return f"{FOLDER}/{version:012}.json"


class Log:
    """Make one for each operation: it remembers the newest manifest that it has seen."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self._newest: Manifest | None = None

    def find_head(self) -> Manifest | None:
        """The newest manifest. None only where no corpus has ever been."""
        newest = self._newest or self._start()
        while newest and (data := self.store.find(manifest_path(newest.version + 1))) is not None:
            newest = self._decode(newest.version + 1, data)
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
        if self._newest and self._newest.version == version:
            return self._newest
        if (data := self.store.find(manifest_path(version))) is None:
            raise self._missing(version)
        return self._decode(version, data)

    def append(self, manifest: Manifest) -> bool:
        """Try to make `manifest` the next version. After an `OSError` it may still land."""
        data = seal(manifest)
        # Its commit id makes it differ from any rival's.
        if self.store.claim(manifest_path(manifest.version), data) != data:
            self.find_head()
            return False
        self._newest = manifest
        with suppress(OSError):
            self.store.put(HINT, seal(manifest.version))
        return True

    def history(self) -> list[Commit]:
        """Every commit, oldest first."""
        commits = list(self.head().commits)
        while commits[0].version > 1:
            commits[:0] = self.at(commits[0].version - 1).commits
        return commits

    def versions(self) -> list[int]:
        matches = (_NUMBERED.fullmatch(found.path) for found in self.store.walk(FOLDER))
        return sorted(int(match[1]) for match in matches if match)

    def _start(self) -> Manifest | None:
        try:
            version = load(self.store, HINT, int)
        except (DamageError, UsageError):
            version = max(self.versions(), default=0)
        if version:
            return self.at(version)
        if any(_SEGMENT.match(found.path) for found in self.store.walk("index")):
            # Another writer may have created the corpus since the listing.
            return self.at(1)
        return None

    def _decode(self, version: int, data: bytes) -> Manifest:
        manifest = unseal(self.store, manifest_path(version), data, Manifest)
        if manifest.version != version:
            raise self.store.damaged(manifest_path(version), f"holds version {manifest.version}")
        return manifest

    def _missing(self, version: int) -> DamageError:
        return DamageError(
            f"{self.store.url}/{manifest_path(version)} is missing. Restore it from a backup or from "
            "the bucket's versions."
        )
