"""Finds where a change must start: which documents have lost their witness, and which may have become one."""

from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from puffer_core.arrays import Array
from puffer_core.catalog.manifest import Manifest, Release
from puffer_core.catalog.marks import GONE
from puffer_core.index.document_sets import all_of
from puffer_core.stages.change import ChangeJob, ChangePlan, Round
from puffer_core.stages.standing import Standing


def with_start(job: ChangeJob[ChangePlan], consistent: Sequence[Manifest]) -> ChangePlan:
    """The job's plan, with its first round and the files that need a look.

    Both follow from how the target differs from the `consistent` manifests, whose fates and marks are right.
    """
    plan, live = job.plan, {exclusion.number for exclusion in job.target.live_exclusions}
    states = [
        ({r.record: r for r in m.releases}, {one.number for one in m.live_exclusions}) for m in consistent
    ]
    rewrite, revisit, unmet = dict(plan.rewrite), {}, {}
    for release in job.target.releases:
        # Each consistent state that has this very record: the release there, and the exclusions it had met.
        if not (known := [(some[release.record], met) for some, met in states if release.record in some]):
            continue  # it has yet to be signed
        if numbers := live.difference(*(met for _, met in known)):
            unmet[release.commit] = sorted(numbers)
        if all(before.blocked != release.blocked for before, _ in known):
            rewrite[release.commit] = set(range(len(job.record(release.commit).files)))
        if all(met - live for _, met in known):
            files = enumerate(job.record(release.commit).files)
            revisit[release.commit] = {at for at, file in files if set(file.marked_by) - live - {GONE}}
    watched = [one.number for one in job.target.live_exclusions if one.by.version > job.base.version]
    start = _first_round(job, consistent)
    return replace(plan, start=start, rewrite=rewrite, revisit=revisit, unmet=unmet, watched=watched)


def _first_round(job: ChangeJob[ChangePlan], consistent: Sequence[Manifest]) -> Round:
    target, standing = {release.id: release for release in job.target.releases}, Standing(job, Round())
    void: set[int] = set()  # releases that have gone or moved, so that no witness in them holds
    fallen: set[int] = set()  # releases in which a document that stood is now removed
    fresh: dict[int, Array] = {}

    def stands(release: Release | None) -> Array | np.uint8:
        """A bit for each document that may be a witness."""
        if release is None:
            return np.uint8(0)
        bits = all_of(release.documents)
        if not job.rule.chains and (removed := job.session.record(release.record).removed):
            bits &= ~np.frombuffer(job.store.read_blob(removed), np.uint8)
        return bits

    for manifest in consistent:
        known = {release.id: release for release in manifest.releases}
        # The texts of a new exclusion are fresh: every document must be compared with them. So are those of
        # a block of format 1 when files are rewritten, since it never marked the owed rows that come back.
        met = {one.number for one in manifest.live_exclusions if one.is_applied or not job.plan.rewrite}
        fresh |= {c: all_of(r.documents) for c, r in job.releases.items() if c < 0 and -c not in met}
        void.update(release.commit for id, release in known.items() if id not in target)
        for id, release in target.items():
            before = known.get(id)
            if before and before.priority != release.priority:
                void.add(release.commit)
                fresh[release.commit] = all_of(release.documents)
            elif release.documents and (before is None or before.record != release.record):
                now, then = stands(release), stands(before)
                fresh[release.commit] = np.asarray(now & ~then | fresh.get(release.commit, 0))
                fallen.update([release.commit] if (then & ~now).any() else [])

    if void or fallen:
        standing.reopen_orphans(void, fallen, np.array([r.removed > 0 for r in job.releases.values()], bool))
    for commit in void & job.releases.keys():
        standing.reopen_release(commit)
    return standing.next_round(fresh)
