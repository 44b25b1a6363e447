"""Frees what no manifest, and no running job, needs."""

import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress

from msgspec.structs import replace

from puffer_core.errors import DamageError
from puffer_core.index.layout import Segment, segment_path
from puffer_core.index.log import FOLDER
from puffer_core.index.manifest import Manifest
from puffer_core.options import GcOptions, Resources
from puffer_core.results import GcReport
from puffer_core.stages.attempt import FOLDERS, OWNED_PATH, Budget, began_at, lease_path
from puffer_core.stages.release.records import record_path
from puffer_core.stages.settle import settle_unfinished
from puffer_core.stages.site import Site, new_commit
from puffer_core.storage import Listed
from puffer_core.storage.local import UNFINISHED


def collect(site: Site, options: GcOptions) -> GcReport:
    """Lists objects, then reads the manifest, then the leases: a job that is missed has nothing listed."""
    store = site.store
    site.log.head()
    if not options.dry_run:
        settle_unfinished(site, Budget.of(Resources()))
    cutoff = time.time() - options.abandoned_after * 3600
    owned: dict[str, list[Listed]] = defaultdict(list)
    drafts = []
    for found in (found for folder in (*FOLDERS, FOLDER, "runs") for found in store.walk(folder)):
        match = OWNED_PATH.match(found.path)
        # No lease covers the draft of a lease or of a manifest, so only their age can.
        if match and not found.path.startswith(f"{lease_path(match[1])}."):
            owned[match[1]].append(found)
        elif found.path.endswith(UNFINISHED):
            drafts.append(found)
    garbage: dict[str, list[Listed]] = {}
    running: set[str] = set()

    def change(head: Manifest) -> Manifest | None:
        nonlocal garbage, running
        running = _running(site, head, owned, cutoff)
        needed = _needed(site, head, running)
        unneeded = {one: [f for f in files if f.path not in needed] for one, files in owned.items()}
        garbage = {one: files for one, files in unneeded.items() if files and one not in running}
        if options.dry_run or not garbage:
            return None
        # The horizon voids many attempts with one number; only those past it need naming.
        horizon = max(head.horizon, min([max(map(began_at, garbage)) + 1, *map(began_at, running)]))
        voided = sorted(one for one in {*head.voided, *garbage} if began_at(one) >= horizon)
        return replace(head, horizon=horizon, voided=tuple(voided)).after(new_commit(head, "gc"))

    site.log.head()
    site.commit(change)
    doomed = [file for files in garbage.values() for file in files] + [
        f for f in drafts if f.modified < cutoff
    ]
    if not options.dry_run:
        store.delete(file.path for file in doomed)
    return GcReport(
        dry_run=options.dry_run,
        objects=len(doomed),
        bytes=sum(file.size for file in doomed),
        running_jobs=len(running),
        manifest_version=site.log.head().version,
    )


def _running(site: Site, head: Manifest, owned: dict[str, list[Listed]], cutoff: float) -> set[str]:
    """Attempts that hold a lease, wrote something lately, and have not yet committed."""
    running = set()
    for found in site.store.walk("work"):
        if (match := OWNED_PATH.match(found.path)) and found.path == lease_path(match[1]):
            is_valid = began_at(match[1]) >= head.horizon and match[1] not in head.voided
            if is_valid and max(file.modified for file in [found, *owned.get(match[1], [])]) > cutoff:
                running.add(match[1])
    return running - {manifest.commits[-1].id for manifest in _since(site, head, running)}


def _since(site: Site, head: Manifest, attempts: set[str]) -> Iterator[Manifest]:
    """Each manifest that one of `attempts` may have read."""
    return map(site.log.at, range(min(map(began_at, attempts), default=head.version + 1), head.version + 1))


def _needed(site: Site, head: Manifest, running: set[str]) -> set[str]:
    def named(manifest: Manifest) -> set[tuple[str, str]]:
        segments = [release.segment for release in manifest.releases] + [ref.id for ref in manifest.merged]
        return {("segment", one) for one in segments} | {("record", r.record) for r in manifest.releases}

    def paths(kind: str, name: str) -> list[str]:
        if kind == "segment":
            return [segment_path(name), *(b.path for b in site.shelf.get(segment_path(name), Segment).blobs)]
        return [record_path(name), *(blob.path for blob in site.record(name).blobs())]

    current = named(head)
    needed = {path for some in site.store.each(lambda item: paths(*item), current) for path in some}
    for item in set().union(*map(named, _since(site, head, running))) - current:
        # An earlier gc may have taken it before that job had its lease.
        with suppress(DamageError):
            needed.update(paths(*item))
    for entry in set(head.unpublished) - site.published:
        needed.update(map(record_path, entry.retired))
        if release := head.find(entry.release):
            needed.update(file.published.path for file in site.record(release.record).files if file.published)
    return needed
