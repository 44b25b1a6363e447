"""Which segments to merge."""

from typing import NamedTuple

from puffer_core.catalog.manifest import Manifest, SegmentRef


class Merge(NamedTuple):
    """Segments that are to become one, at `level`."""

    level: int
    inputs: tuple[SegmentRef, ...]

    @property
    def commits(self) -> tuple[int, ...]:
        return tuple(sorted(commit for segment in self.inputs for commit in segment.commits))


def due_merges(manifest: Manifest, everything: bool = False) -> list[Merge]:
    """Each `fanout` segments of a level make one of the next.

    A merge that would at once be merged again is never written: its inputs go to the last level directly.
    """
    protected = {release.commit for release in manifest.releases if release.protected}
    tiers = [Merge(s.level, (s,)) for s in manifest.segments if s.commits[0] not in protected]
    fanout = manifest.settings.fanout
    level = 0
    while any(merge.level >= level for merge in tiers):
        peers = sorted((merge for merge in tiers if merge.level == level), key=lambda merge: merge.commits)
        full = len(peers) - len(peers) % fanout
        tiers = [merge for merge in tiers if merge.level != level] + peers[full:]
        tiers += [_joined(peers[at : at + fanout], level + 1) for at in range(0, full, fanout)]
        level += 1
    if everything and len(tiers) > 1:
        tiers = [_joined(tiers, max(1, level - 1))]
    return [merge for merge in tiers if len(merge.inputs) > 1]


def _joined(merges: list[Merge], level: int) -> Merge:
    inputs = (segment for merge in merges for segment in merge.inputs)
    return Merge(level, tuple(sorted(inputs, key=lambda segment: segment.commits)))
