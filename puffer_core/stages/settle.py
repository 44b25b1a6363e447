"""Finishes publishing, and writes again any file that publishing finds lost."""

from collections.abc import Sequence
from contextlib import suppress

from puffer_core.errors import DamageError, InputError
from puffer_core.index.manifest import Manifest
from puffer_core.stages.attempt import Attempt, Budget, restarting
from puffer_core.stages.publish import is_published, publish
from puffer_core.stages.release.records import data_path
from puffer_core.stages.site import Site, new_commit


def settle(
    site: Site, name: str, budget: Budget, moved_to: Sequence[str] = (), distrust: bool = False
) -> None:
    with site.timed("publish"):
        lost = publish(site, name, distrust)
    if lost:
        rewrite_files(site, name, set(lost), budget, moved_to)


def settle_unfinished(site: Site, budget: Budget) -> None:
    """Finish what other writers left. One release that cannot be finished holds up no other."""
    head = site.log.seen()
    for entry in head.unpublished:
        if entry in site.published:
            continue
        with suppress(InputError, DamageError):
            release = head.find(entry.release)
            # A marker is written last, so it vouches for all the rest. A withdrawal leaves no such sign.
            if release and release.has_files and is_published(site, head, entry.release):
                site.published.add(entry)
            else:
                settle(site, entry.release, budget)


def rewrite_files(site: Site, name: str, paths: set[str], budget: Budget, moved_to: Sequence[str]) -> None:
    """Write files of a release anew, with every row that it keeps, and publish them."""
    from puffer_core.stages.revision.revise import Reviser

    def run() -> None:
        with Attempt.begin(site, budget).running() as attempt:

            def change(head: Manifest) -> Manifest | None:
                release = head.find(name)
                if release is None or release.blocked:
                    return None
                numbers = {
                    at for at, file in enumerate(site.record(release.record).files) if file.path in paths
                }
                revised = Reviser(attempt, moved_to=moved_to).revised(
                    head, [release], {release.commit: numbers}
                )
                return revised.after(new_commit(head, "repair", attempt.id, release=name))

            attempt.commit(change)
            if lost := publish(site, name):
                raise site.store.damaged(data_path(name, lost[0]), "is missing or damaged")

    restarting(run)
