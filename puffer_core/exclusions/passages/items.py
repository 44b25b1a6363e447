"""A benchmark's items as they are stored, and what a document must cover of one."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from puffer_core.arrays import Indices, Keys
from puffer_core.exclusions.directory import Directory
from puffer_core.exclusions.passages.words import Hashes
from puffer_core.jit import inlined
from puffer_core.signatures.lanes import get

Notes = NDArray[np.uint16]

# Sizes are in thirds of a word: a NARROW letter is 1, an ideograph 2, and a word between spaces 3.
SHORTEST = 3 * 10  # a shorter item is not judged
SHORTEST_INEXACT = 3 * 13  # a shorter item must be whole
MILLION = 1_000_000  # a threshold is a whole number of millionths, so that no rounding decides a result

# An item is a run of places, one for each word and each joined gram. A note's bits describe its place.
SIZE = 3  # the word's size, or 0 if it is not judged
RAREST = 4  # no word of the item is shared by fewer items
JOINED = 8  # not a word: it holds a gram of the text with its punctuation deleted
LONG = 16  # the gram has LONG_GRAM words
TEMPORARY = 32  # never stored. While the index is built it marks repeated grams, and later anchors
SPAN_SHIFT = 8  # the upper byte: how many places this place's gram covers, or 0 if it does not count
FLAGS = (1 << SPAN_SHIFT) - 1


class Items(NamedTuple):
    """A benchmark's stored arrays. Item i has the places from offsets[i] to offsets[i + 1]."""

    grams: Hashes  # (places): of the gram that starts there
    notes: Notes  # (places)
    offsets: Indices  # (items + 1)
    anchors: Keys  # gram << 32 | item, ascending. Anchors are the grams that a scan looks for.
    directory: Directory  # of the anchors
    quorums: NDArray[np.uint8]  # (items): a document that contains one has at least so many of its anchors


@inlined
def required_cover(notes: Notes, threshold: int) -> tuple[int, int, int, int]:
    """The size of an item's judged words and how much must be covered; the same for its rarest words."""
    judged = rarest = 0
    for at in range(len(notes)):
        size = get(notes, at) & SIZE
        judged += size
        rarest += size if get(notes, at) & RAREST else 0
    needed = judged if judged < SHORTEST_INEXACT else max(SHORTEST, -(-judged * threshold // MILLION))
    return judged, needed, rarest, needed if rarest == judged else (rarest + 1) // 2


def new_slots(longest: int) -> Hashes:
    """Room for `clear_slots` for an item of up to so many places."""
    return np.empty(16 * longest + 64, np.uint32)


@inlined
def clear_slots(slots: Hashes, places: int) -> int:
    """Empty a hash table for one item's grams, and return its size. A slot holds a place plus 1."""
    size = 64
    while size < 8 * places:
        size *= 2
    for slot in range(size):
        slots[slot] = 0
    return size


@inlined
def slot_of(gram: int, grams: Hashes, slots: Hashes) -> int:
    """The slot that holds this gram, or the empty one where it belongs."""
    slot = gram * len(slots) >> 32
    while get(slots, slot) and get(grams, get(slots, slot) - 1) != gram:
        slot = slot + 1 & len(slots) - 1
    return slot
