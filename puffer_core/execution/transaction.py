"""Commits. A transaction is one attempt at one: all that it writes lies under its id, which `gc` respects."""

import secrets
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Self

from msgspec.structs import replace

from puffer_core.catalog.manifest import Manifest
from puffer_core.catalog.paths import ATTEMPT_FOLDERS, began_at, lease_path, new_attempt, record_path
from puffer_core.errors import DamageError, VoidedError
from puffer_core.execution.session import TRIES, Session


class Transaction:
    """One attempt at a commit: it holds a lease, names the files that are written, and cleans up after them.

    If `is_shared`, several processes work on it, so whatever a stage passes on must be in the store.
    """

    def __init__(self, session: Session, attempt: str, is_shared: bool) -> None:
        self.session, self.id, self.is_shared = session, attempt, is_shared
        self.has_committed = False
        self.on_exit = ExitStack()

    @classmethod
    def begin(cls, session: Session, is_shared: bool) -> Self:
        attempt = new_attempt(session.log.seen().version)
        try:
            session.store.put(lease_path(attempt), b"1")
        except FileNotFoundError as error:
            raise VoidedError(f"gc took the lease of attempt {attempt} while it was written.") from error
        # A gc that missed this lease keeps only the files of the newest manifest. So the work must start
        # from that manifest, and not from one that was read before the lease was written.
        head = session.log.head()
        if head.bars_every_attempt:
            session.store.delete([lease_path(attempt)])
            raise session.store.damaged("manifests", f"bars all commits until version {head.horizon}")
        return cls(session, attempt, is_shared)

    def new_path(self, folder: str, name: str) -> str:
        """Random digits replace the `*` in `name`, so that a task that runs twice overwrites nothing."""
        return f"{folder}/{self.id}/{name.replace('*', secrets.token_hex(4), 1)}"

    def save(self, record: object) -> str:
        """Store a release's record, a receipt or a snapshot's listing, and return its id."""
        record_id = f"{self.id}/{secrets.token_hex(4)}"
        self.session.metadata.put(record_path(record_id), record)
        return record_id

    def commit(self, manifest: Manifest) -> bool:
        """False if another writer took that version first."""
        self.has_committed = append(self.session, manifest)
        return self.has_committed

    def require_valid(self, head: Manifest) -> None:
        if head.bars(self.id):
            raise VoidedError(f"gc has collected the files of attempt {self.id}.")

    def end(self, folders: tuple[str, ...] = ("work",)) -> None:
        store = self.session.store
        store.delete(found.path for folder in folders for found in store.walk(f"{folder}/{self.id}"))

    @contextmanager
    def watching_for_gc(self) -> Iterator[None]:
        """Within, a file that gc has taken raises `VoidedError`, so that the work restarts."""
        try:
            yield
        except (DamageError, FileNotFoundError) as error:
            if not self.has_committed:
                self.require_valid(head := self.session.log.head())
                # No gc can see the lease of a sandboxed transaction.
                if self.session.is_sandboxed and head.version > began_at(self.id):
                    raise VoidedError("The corpus changed during the dry run.") from error
            raise

    @contextmanager
    def running(self) -> Iterator[Self]:
        """For the one process that owns the transaction. What does not commit leaves nothing behind."""
        try:
            with self.on_exit, self.watching_for_gc():
                yield self
        except BaseException:
            # After a commit, its staged files wait for the next writer to publish them.
            if not self.has_committed and not self.session.log.is_unsure:
                with suppress(OSError):
                    self.end(ATTEMPT_FOLDERS)
            raise
        self.end(("work",) if self.has_committed else ATTEMPT_FOLDERS)


def append(session: Session, manifest: Manifest) -> bool:
    """Try to commit `manifest`, without the `unpublished` entries that this session knows to be done."""
    pending = tuple(entry for entry in manifest.unpublished if entry not in session.published)
    with session.monitor.timed("commit"):
        return session.log.append(replace(manifest, unpublished=pending))


def amend(session: Session, change: Callable[[Manifest], Manifest | None]) -> None:
    """Commit what `change` makes of the newest manifest, if anything. With no lease, it may add no file."""
    for _ in range(TRIES):
        if (changed := session.on_head(change)) is None or append(session, changed):
            return
    raise crowded_out(session)


def crowded_out(session: Session) -> TimeoutError:
    return TimeoutError(f"Other writers won {TRIES} commits in a row at {session.store.url}. Try again.")
