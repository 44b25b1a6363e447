"""An attempt: one try at a commit. All that it writes lies under its id, and its lease holds off `gc`."""

import re
import secrets
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, Self, TypeVar

import msgspec

from puffer_core.errors import DamageError, VoidedError
from puffer_core.index.manifest import Manifest
from puffer_core.options import Resources, parse_size
from puffer_core.signatures import Signer, open_signer
from puffer_core.stages.heap import give_back_above, share_one_heap
from puffer_core.stages.release.records import ReleaseRecord, record_path
from puffer_core.stages.site import Site
from puffer_core.threads import usable_cores

Result = TypeVar("Result")

FOLDERS = ("work", "index", "releases")
OWNED_PATH = re.compile(rf"(?:{'|'.join(FOLDERS)})/(\d+-[0-9a-f]{{12}})/")
RESTARTS = 10


class Budget(msgspec.Struct, frozen=True):
    memory: int
    workers: int | None
    device: str

    @classmethod
    def of(cls, resources: Resources) -> Self:
        return cls(parse_size(resources.memory), resources.workers, resources.device)


def began_at(attempt_id: str) -> int:
    return int(attempt_id.partition("-")[0])


def lease_path(attempt_id: str) -> str:
    return f"work/{attempt_id}/lease"


class Attempt:
    """If `shared`, several processes work on it, so nothing may stay in memory."""

    def __init__(self, site: Site, attempt_id: str, base: Manifest, budget: Budget, shared: bool) -> None:
        from puffer_core.index.scratch import Scratch  # here, so that `status` starts without numba

        self.site, self.id, self.base, self.budget, self.shared = site, attempt_id, base, budget, shared
        self.store, self.rule = site.store, base.settings.rule
        # Each thread needs room for a batch, so a small budget gets fewer.
        self.workers = min(budget.workers or usable_cores(), budget.memory // 8_000_000)
        self.scratch = Scratch(site.store, 0 if shared else budget.memory // 4)
        share_one_heap()
        self.has_committed = False
        self._signer: Signer | None = None
        self._lock = threading.Lock()

    @classmethod
    def begin(cls, site: Site, budget: Budget, shared: bool = False) -> Self:
        attempt_id = f"{site.log.seen().version}-{secrets.token_hex(6)}"
        try:
            site.store.put(lease_path(attempt_id), b"1")
        except FileNotFoundError as error:
            raise VoidedError(f"gc took the lease of attempt {attempt_id} while it was written.") from error
        # Read again: a gc that missed the lease collects only what this manifest no longer names.
        return cls(site, attempt_id, site.log.head(), budget, shared)

    @property
    def signer(self) -> Signer:
        with self._lock:
            if self._signer is None:
                blob = self.base.settings.tokenizer
                tokenizer = bytes(self.store.read_blob(blob)).decode() if blob else None
                self._signer = open_signer(self.rule, self.budget.device, tokenizer)
            return self._signer

    def first_matches(self, *arrays: Any) -> Any:
        """Opens the signer only when there is something to compare."""
        return self.signer.first_matches(*arrays)

    def fits(self, item_bytes: int, most: int) -> int:
        """How many items each thread may hold at once. Half the memory is left for scratch and slack."""
        return max(1, min(most, self.budget.memory // 2 // (self.workers + 1) // item_bytes))

    def tidy(self) -> None:
        """Call after letting go of a large batch."""
        give_back_above(self.budget.memory)

    @property
    def batch_entries(self) -> int:
        return self.fits(160, 1 << 21)

    @property
    def signatures_at_once(self) -> int:
        return self.fits(4 * (3 * self.rule.signature_bytes + 200), 1 << 18)

    def new_path(self, folder: str, name: str) -> str:
        """Never the same twice, so a task that runs twice overwrites nothing."""
        return f"{folder}/{self.id}/{name.replace('*', secrets.token_hex(4), 1)}"

    def save(self, record: ReleaseRecord) -> str:
        record_id = f"{self.id}/{secrets.token_hex(4)}"
        self.site.shelf.put(record_path(record_id), record)
        return record_id

    def commit(self, change: Callable[[Manifest], Manifest | None]) -> Manifest | None:
        def unless_voided(head: Manifest) -> Manifest | None:
            self.require_valid(head)
            return change(head)

        committed = self.site.commit(unless_voided)
        self.has_committed |= committed is not None
        return committed

    def require_valid(self, head: Manifest) -> None:
        if began_at(self.id) < head.horizon or self.id in head.voided:
            raise VoidedError(f"gc has collected the files of attempt {self.id}. Start again from the plan.")

    def end(self, folders: tuple[str, ...] = ("work",)) -> None:
        end_attempt(self.site, self.id, folders)

    @contextmanager
    def watching_for_gc(self) -> Iterator[None]:
        """A file that has vanished is no damage if gc took it."""
        try:
            yield
        except (DamageError, FileNotFoundError):
            if not self.has_committed:
                self.require_valid(self.site.log.head())
            raise

    @contextmanager
    def running(self) -> Iterator[Self]:
        """For the one process that owns the attempt. What does not commit leaves nothing behind."""
        try:
            with self.watching_for_gc():
                yield self
        except BaseException:
            # After a commit, its staged files wait for the next writer to publish them.
            if not self.has_committed and not self.site.is_unsure:
                with suppress(OSError):
                    self.end(FOLDERS)
            raise
        self.end(("work",) if self.has_committed else FOLDERS)


def end_attempt(site: Site, attempt_id: str, folders: tuple[str, ...] = ("work",)) -> None:
    for folder in folders:
        site.store.delete(found.path for found in site.store.walk(f"{folder}/{attempt_id}"))


def restarting(work: Callable[[], Result]) -> Result:
    for _ in range(RESTARTS):
        with suppress(VoidedError):
            return work()
    return work()
