from collections import Counter

import pytest
from msgspec.structs import replace

from puffer_core import Rule
from puffer_core.catalog.manifest import Manifest, SegmentRef, Settings
from puffer_core.index.tiers import due_merges
from tests.index.support import made_up_release


def manifest_of(count, fanout, protected=()):
    releases = tuple(made_up_release(at, protected=at in protected) for at in range(1, count + 1))
    return Manifest(Settings(Rule(), False, fanout), releases=releases)


def compacted(manifest):
    merges = due_merges(manifest)
    rest = [ref for ref in manifest.merged if not any(ref in merge.inputs for merge in merges)]
    made = [SegmentRef(str(merge.commits), merge.level, merge.commits) for merge in merges]
    return replace(manifest, merged=(*rest, *made))


@pytest.mark.parametrize("fanout", [2, 3, 16])
def test_levels_count_the_releases_in_base_fanout(fanout):
    manifest = manifest_of(0, fanout)
    for count in range(1, 70):
        manifest = compacted(manifest.with_release(made_up_release(count)))
        digits = Counter({level: count // fanout**level % fanout for level in range(7)})
        assert Counter(segment.level for segment in manifest.segments) == +digits
        assert due_merges(manifest) == []


def test_a_backlog_goes_straight_to_its_last_level():
    merges = due_merges(manifest_of(13, fanout=3))
    shapes = sorted((merge.level, merge.commits) for merge in merges)
    assert shapes == [(1, (10, 11, 12)), (2, tuple(range(1, 10)))]
    assert {segment.level for merge in merges for segment in merge.inputs} == {0}


def test_protected_releases_are_never_merged():
    manifest = manifest_of(6, fanout=3, protected={2})
    assert [merge.commits for merge in due_merges(manifest)] == [(1, 3, 4)]
    assert [merge.commits for merge in due_merges(manifest, everything=True)] == [(1, 3, 4, 5, 6)]


@pytest.mark.parametrize("count", [0, 1])
def test_nothing_is_merged_with_itself(count):
    assert due_merges(manifest_of(count, fanout=2), everything=True) == []


def test_a_withdrawal_splits_only_the_segment_that_held_the_release():
    manifest = compacted(manifest_of(6, fanout=3))
    split = manifest.withdrawing(manifest.find("r2"), manifest.next_commit("withdraw"))
    assert [segment.commits for segment in split.segments] == [(1,), (3,), (4, 5, 6)]
