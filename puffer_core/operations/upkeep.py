"""Compaction and protection: changes to the layout of the index that change no result."""

from msgspec.structs import replace

from puffer_core.errors import UsageError
from puffer_core.index.manifest import Manifest, Release
from puffer_core.index.tiers import due_merges
from puffer_core.options import Runner
from puffer_core.stages.attempt import Attempt, Budget, restarting
from puffer_core.stages.site import Site, new_commit

_ROUNDS = 3  # a merge is dropped if a rival changes its inputs first


def compact(site: Site, budget: Budget, everything: bool = False, runner: Runner | None = None) -> int:
    """Returns how many merges were committed."""

    def run() -> int:
        from puffer_core.stages.compact import CompactJob, commit_merges
        from puffer_core.stages.runners import run_stages

        with (
            site.timed("compact"),
            Attempt.begin(site, budget, shared=runner is not None).running() as attempt,
        ):
            job = CompactJob.of(attempt, everything)
            run_stages(job, job.tasks(runner.slots if runner else 1), runner)
            return commit_merges(job)

    merges = 0
    for _ in range(_ROUNDS):
        if not due_merges(site.log.seen(), everything):
            break
        merges += restarting(run)
    return merges


def protect(site: Site, name: str, protected: bool) -> None:
    def change(head: Manifest) -> Manifest | None:
        release = require_release(head, name)
        if release.protected == protected:
            return None
        changed = head.splitting(release).having(replace(release, protected=protected))
        return changed.after(new_commit(head, "protect" if protected else "unprotect", release=name))

    site.commit(change)


def require_release(head: Manifest, name: str) -> Release:
    if release := head.find(name):
        return release
    if any(withdrawal.release.name == name for withdrawal in head.withdrawals):
        raise UsageError(f"Release {name!r} has been withdrawn.")
    latest = ", ".join(repr(release.name) for release in head.releases[-10:])
    raise UsageError(
        f"There is no release {name!r}. " + (f"The latest are {latest}." if latest else "There are none.")
    )
