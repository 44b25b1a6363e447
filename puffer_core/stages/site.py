"""What one operation on a corpus works with, and the loop that commits a change."""

import secrets
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import TypeVar

import msgspec
from msgspec.structs import replace

from puffer_core.errors import DamageError, InputError
from puffer_core.index.log import Log
from puffer_core.index.manifest import Commit, CommitKind, Manifest, Unpublished
from puffer_core.stages.release.records import ReleaseRecord, record_path
from puffer_core.storage import Sources, StorageOptions, Traffic, digest_of
from puffer_core.storage.opening import open_store
from puffer_core.storage.sealed import Shelf, seal, unseal

Result = TypeVar("Result")
Progress = Callable[[str, int, int | None], None]  # (stage, done, total if it is known)

TRIES = 200


class Address(msgspec.Struct, frozen=True):
    """All that another process needs to reach the same corpus and inputs. It may hold credentials."""

    url: str
    storage_options: StorageOptions | None = None
    input_storage_options: StorageOptions | None = None
    cache_dir: str | None = None
    cache_bytes: int = 0

    def __repr__(self) -> str:
        return f"Address({self.url!r})"

    def open(self) -> Shelf:
        return Shelf(open_store(self.url, self.storage_options, self.cache_dir, self.cache_bytes))


class Site:
    def __init__(
        self, address: Address, shelf: Shelf | None = None, progress: Progress | None = None
    ) -> None:
        self.address = address
        self.shelf = shelf or address.open()
        self.store = self.shelf.store
        self.log = Log(self.store)
        self.sources = Sources(address.input_storage_options)
        self.published: set[Unpublished] = set()  # seen to be done, so the next commit can drop them
        self.seconds: dict[str, float] = {}
        self.is_unsure = False  # whether a commit whose write failed may yet land
        self.progress = progress
        self._traffic_before = self.store.traffic

    @property
    def traffic(self) -> Traffic:
        return self.store.traffic.plus(self._traffic_before, -1)

    def record(self, record_id: str) -> ReleaseRecord:
        return self.shelf.get(record_path(record_id), ReleaseRecord)

    def run_start(self, run_id: str | None, version: int | None = None) -> int:
        """The version that a run saw when it first started. It may undo nothing that came later."""
        version = self.log.seen().version if version is None else version
        if run_id is None:
            return version
        path = f"runs/{digest_of([run_id.encode()])}.json"
        return unseal(self.store, path, self.store.claim(path, seal(version)), int)

    def on_head(self, action: Callable[[Manifest], Result]) -> Result:
        """Run `action` again if it fails on something that a later commit may have taken away."""
        head = self.log.seen()
        for _ in range(TRIES):
            try:
                return action(head)
            except (DamageError, InputError, FileNotFoundError):
                seen, head = head, self.log.head()
                if head.version == seen.version:
                    raise
        return action(head)

    def commit(self, change: Callable[[Manifest], Manifest | None]) -> Manifest | None:
        """Append what `change` makes of the newest manifest, if anything. A loser asks `change` again."""
        for _ in range(TRIES):
            if (changed := self.on_head(change)) is None:
                return None
            changed = replace(
                changed, unpublished=tuple(u for u in changed.unpublished if u not in self.published)
            )
            with self.timed("commit"):
                self.is_unsure = True
                has_won = self.log.append(changed)
                self.is_unsure = False
            if has_won:
                return changed
        raise TimeoutError(f"Other writers won {TRIES} commits in a row at {self.store.url}. Try again.")

    def meter(self, stage: str, total: int | None) -> Callable[[int], None]:
        """A function that any thread can call to add to a stage's progress."""
        done, lock = 0, threading.Lock()

        def advance(amount: int) -> None:
            nonlocal done
            if self.progress:
                with lock:
                    done += amount
                    self.progress(stage, done, total)

        advance(0)
        return advance

    @contextmanager
    def timed(self, stage: str) -> Iterator[None]:
        """What is timed within counts for `stage` alone, as a compaction's commit does."""
        before, start = dict(self.seconds), time.perf_counter()
        yield
        self.seconds = before | {stage: round(before.get(stage, 0) + time.perf_counter() - start, 4)}


def new_commit(
    head: Manifest, kind: CommitKind, attempt_id: str | None = None, **details: str | None
) -> Commit:
    now = datetime.now(UTC).isoformat(timespec="seconds")
    return Commit(head.version + 1, attempt_id or secrets.token_hex(8), kind, now, **details)
