"""Aligns two sequences of word hashes."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from rapidfuzz.distance import LCSseq, Levenshtein

from puffer_core.arrays import Keys
from puffer_core.reports.hashing import stretch_hashes

_ANCHOR_WORDS = 8
_ANCHOR_SPACING = 500


class Step(NamedTuple):
    """A range of words in the old text, and the range that stands in its place in the new one."""

    is_equal: bool
    before: range
    after: range


def align(old: Keys, new: Keys) -> Iterator[Step]:
    """Aligning takes time in length times differences, so long texts are cut at anchors into pieces."""
    for (i, j), (next_i, next_j) in pairwise([(0, 0), *_anchors(old, new), (len(old), len(new))]):
        steps = Levenshtein.opcodes(old[i:next_i].tolist(), new[j:next_j].tolist(), score_hint=64)
        for kind, start, stop, new_start, new_stop in steps.as_list():
            yield Step(kind == "equal", range(i + start, i + stop), range(j + new_start, j + new_stop))


def _anchors(old: Keys, new: Keys) -> list[tuple[int, int]]:
    """Where phrases start that occur exactly once in each text, as (old, new) positions in rising order."""
    if min(len(old), len(new)) < 2 * _ANCHOR_SPACING:
        return []
    ours, theirs = (
        stretch_hashes(words, slice(-_ANCHOR_WORDS), slice(_ANCHOR_WORDS, None)) for words in (old, new)
    )
    places = np.arange(_ANCHOR_SPACING, len(ours), _ANCHOR_SPACING)
    for phrases in map(np.sort, (ours, theirs)):
        places = places[phrases.searchsorted(ours[places], "right") - phrases.searchsorted(ours[places]) == 1]
    if not len(places):
        return []
    wanted = np.sort(ours[places])
    their_places = np.flatnonzero(wanted.take(wanted.searchsorted(theirs), mode="clip") == theirs)
    # A passage may have moved, so only the longest series that both have in the same order is of use.
    blocks = LCSseq.opcodes(ours[places].tolist(), theirs[their_places].tolist()).as_matching_blocks()
    return [
        (int(places[one.a + at]), int(their_places[one.b + at])) for one in blocks for at in range(one.size)
    ]
