"""From the texts of items to their grams and notes, before anything is known of the other items."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from puffer_core.arrays import Indices, Keys, Mask
from puffer_core.exclusions.passages.items import (
    JOINED,
    LONG,
    SPAN_SHIFT,
    TEMPORARY,
    Notes,
    clear_slots,
    new_slots,
    slot_of,
)
from puffer_core.exclusions.passages.letters import HASH_BITS, KIND_BITS, NARROW, SPACED
from puffer_core.exclusions.passages.places import attached
from puffer_core.exclusions.passages.words import (
    GRAM,
    LONG_GRAM,
    Hashes,
    Words,
    turn_into_grams,
    words_in_parts,
)
from puffer_core.jit import kernel_without_allocation
from puffer_core.signatures.buffers import Ragged
from puffer_core.signatures.lanes import SLACK, get
from puffer_core.signatures.mixing import mix64

MAX_JOINED = 100  # words under one gram, so that its span fits a note


class ItemGrams(NamedTuple):
    """The grams and notes of some items, end to end."""

    grams: Hashes
    notes: Notes
    lengths: Indices  # each item's number of places
    fingerprints: Keys  # equal for items with the same words


def read_items(texts: Ragged) -> Iterator[ItemGrams]:
    for rows, words in words_in_parts(texts):
        offsets, hashes = words.offsets, words.hashes[: words.offsets[-1]]
        fingerprints = np.empty(len(offsets) - 1, np.uint64)
        _fingerprint(hashes, offsets, fingerprints)
        grams, notes, spans = _grams(hashes, offsets)
        notes |= np.where(hashes & KIND_BITS == SPACED, 3, hashes & KIND_BITS).astype(np.uint16)

        # Each joined gram gets a place of its own, before its first word.
        firsts, joined_grams, joined_notes, joined_spans = _joined(words, attached(texts.part(rows), words))
        word_numbers = np.insert(np.arange(len(hashes)), firsts, firsts)
        grams, notes = np.insert(grams, firsts, joined_grams), np.insert(notes, firsts, joined_notes | JOINED)
        spans, places = np.insert(spans, firsts, joined_spans), np.flatnonzero(notes & JOINED == 0)
        spans = np.where(spans, places[word_numbers + spans - 1] + 1 - np.arange(len(spans)), 0)
        notes |= (spans << SPAN_SHIFT).astype(np.uint16)

        offsets = offsets + firsts.searchsorted(offsets)
        lengths = np.diff(offsets)
        _mark_repeats(grams, notes, offsets, new_slots(lengths.max()))
        yield ItemGrams(grams, notes, lengths, fingerprints)


def _grams(hashes: Hashes, offsets: Indices) -> tuple[Hashes, Notes, Indices]:
    """For each word, its gram, that gram's note, and its length, which is 0 if the text ends first."""
    long = hashes & KIND_BITS == NARROW
    spans = np.where(long, LONG_GRAM, GRAM)
    spans[np.arange(len(hashes)) + spans > np.repeat(offsets[1:], np.diff(offsets))] = 0
    grams = np.pad(hashes, (0, SLACK))
    turn_into_grams(grams, len(hashes))
    return grams[: len(hashes)], long * np.uint16(LONG), spans


def _joined(words: Words, joins: Mask) -> tuple[Indices, Hashes, Notes, Indices]:
    """The grams that are new once punctuation is deleted: first word, hash, note and number of words."""
    starts = np.flatnonzero(np.append(~joins, True))
    sums = np.add.reduceat(words.hashes[: len(joins)], starts[:-1], dtype=np.uint32)
    grams, notes, spans = _grams(sums & np.uint32(HASH_BITS), starts.searchsorted(words.offsets))
    under = starts[np.arange(len(spans)) + spans] - starts[:-1]
    new = np.flatnonzero((spans < under) & (under <= MAX_JOINED))
    return starts[new], grams[new], notes[new], under[new]


@kernel_without_allocation
def _fingerprint(hashes: Hashes, offsets: Indices, fingerprints: Keys) -> None:
    """Fills `fingerprints` (items) with a hash of each item's words."""
    for item in range(len(fingerprints)):
        fingerprint = np.uint64(0)
        for at in range(offsets[item], offsets[item + 1]):
            fingerprint = mix64(fingerprint + np.uint64(hashes[at]))
        fingerprints[item] = fingerprint


@kernel_without_allocation
def _mark_repeats(all_grams: Hashes, all_notes: Notes, offsets: Indices, slots: Hashes) -> None:
    """Marks as TEMPORARY each gram that its item already has. Joined grams count as the later ones."""
    for item in range(len(offsets) - 1):
        grams, notes = (
            all_grams[offsets[item] : offsets[item + 1]],
            all_notes[offsets[item] : offsets[item + 1]],
        )
        table = slots[: clear_slots(slots, len(grams))]
        for joined in (0, JOINED):
            for at in range(len(grams)):
                if notes[at] >> SPAN_SHIFT and notes[at] & JOINED == joined:
                    slot = slot_of(get(grams, at), grams, table)
                    if table[slot]:
                        notes[at] |= TEMPORARY
                    else:
                        table[slot] = at + 1
