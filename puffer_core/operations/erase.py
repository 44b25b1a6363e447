"""What follows the commit of an erasing exclusion, so that no stored object is left with the text."""

from contextlib import suppress
from functools import partial

from puffer_core.catalog.snapshots import snapshot_files
from puffer_core.errors import VoidedError
from puffer_core.execution.budget import Budget
from puffer_core.execution.session import TRIES, Session
from puffer_core.execution.transaction import Transaction, crowded_out
from puffer_core.operations.gc import collect_barred
from puffer_core.operations.reconcile import publish_whole


def erase(session: Session, budget: Budget) -> None:
    """Publish the rewritten files, rewrite the snapshots, and delete every file that no manifest needs now.

    It does not wait for running jobs: the commit has barred every attempt that began before it from
    committing.
    """
    try:
        for entry in session.log.head().unpublished:
            if entry not in session.published:
                publish_whole(session, budget, entry.release)
        finish_snapshots(session, budget)
    finally:
        collect_barred(session)


def finish_snapshots(session: Session, budget: Budget) -> None:
    """Bring every snapshot up to date with the erasures so far. Several writers may do so at once."""
    for _ in range(TRIES):
        if not session.log.head().snapshots_to_erase:
            return _put_in_place(session)
        from puffer_core.operations.erase_snapshots import erase_in_snapshots

        with suppress(VoidedError), Transaction.begin(session, is_shared=False).running() as transaction:
            _put_in_place(session)
            session.on_head(partial(erase_in_snapshots, transaction, budget=budget))
            _put_in_place(session)
    raise crowded_out(session)


def _put_in_place(session: Session) -> None:
    """Move the snapshots' rewritten files from where they were staged to their URLs.

    The staged files are deleted before a later erasure stages its own. Otherwise a writer that had stalled
    here could wake, and put back rows that the later erasure took.
    """
    listings = (
        snapshot_files(session.metadata, one) for one in session.log.head().snapshots if one.is_erased
    )
    if staged := {file.blob.path: file.staged for files in listings for file in files if file.staged}:
        present = {found.path for found in session.store.walk("work")}
        session.store.promote({path: source for path, source in staged.items() if source in present})
        session.store.delete(present.intersection(staged.values()))
