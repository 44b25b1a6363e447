"""Finds the bytes of words in their text. It is slow, so it serves only items and found passages."""

import numpy as np

from puffer_core.arrays import Indices, Mask
from puffer_core.documents.arrays import Bytes
from puffer_core.exclusions.passages.letters import IGNORED_ENTRY, KIND_BITS, SPACED, load_letters
from puffer_core.exclusions.passages.words import Hashes, Words
from puffer_core.jit import inlined, kernel_without_allocation
from puffer_core.signatures.buffers import Ragged
from puffer_core.signatures.constants import LAST_CODE_POINT
from puffer_core.signatures.lanes import get


def word_bytes(texts: Ragged, rows: Indices, words: Indices) -> tuple[Indices, Indices]:
    """Where in the text of each row the word with that number starts and stops."""
    starts, stops = np.zeros((2, len(rows)), np.int64)
    _locate(*texts, load_letters().units, np.lexsort((words, rows)), rows, words, starts, stops)
    return starts, stops


def attached(texts: Ragged, words: Words) -> Mask:
    """For each word, whether deleting punctuation would join it to the one before, as the t of don't."""
    joins = np.zeros(words.offsets[-1], bool)
    _find_attached(*texts, load_letters().units, *words, joins)
    return joins


@inlined
def _character(text: Bytes, at: int, entries: Hashes) -> tuple[int, int]:
    """The entry of the character at `at`, and where it stops. Bytes that are not UTF-8 separate words."""
    lead, stop = get(text, at), at + 1
    if lead < 0x80:
        return get(entries, lead), stop
    size = 2 + (lead >= 0xE0) + (lead >= 0xF0)
    point = lead & 0x7F >> size
    while stop < len(text) and get(text, stop) & 0xC0 == 0x80:
        point = point << 6 | get(text, stop) & 0x3F if stop < at + size else point
        stop += 1
    return get(entries, min(point, LAST_CODE_POINT)) if lead >= 0xC0 and stop >= at + size else 0, stop


@inlined
def _next_word(text: Bytes, at: int, entries: Hashes) -> tuple[int, int]:
    """Where the first word from `at` on starts and stops."""
    start, first = at, 0
    while at < len(text) and not 0 < first < IGNORED_ENTRY:
        start = at
        first, at = _character(text, at, entries)
    while at < len(text):
        entry, stop = _character(text, at, entries)
        if entry != IGNORED_ENTRY and (entry == 0 or (entry | first) & KIND_BITS != SPACED):
            break
        at = stop
    return start, at


@kernel_without_allocation
def _locate(
    data: Bytes,
    offsets: Indices,
    entries: Hashes,
    order: Indices,
    rows: Indices,
    words: Indices,
    starts: Indices,
    stops: Indices,
) -> None:
    """Fills `starts` and `stops` for each (`rows`, `words`) pair. In `order`, a text is read once."""
    row = word = start = stop = -1
    for asked in order:
        if rows[asked] != row:
            row, word, stop = rows[asked], -1, 0
        text = data[offsets[row] : offsets[row + 1]]
        for _ in range(words[asked] - word):
            start, stop = _next_word(text, stop, entries)
        word, starts[asked], stops[asked] = words[asked], start, stop


@kernel_without_allocation
def _find_attached(
    data: Bytes, offsets: Indices, entries: Hashes, hashes: Hashes, word_offsets: Indices, joins: Mask
) -> None:
    """Fills `joins` (words), as `attached` describes."""
    for row in range(len(offsets) - 1):
        text = data[offsets[row] : offsets[row + 1]]
        _, before = _next_word(text, 0, entries)
        for word in range(word_offsets[row] + 1, word_offsets[row + 1]):
            start, stop = _next_word(text, before, entries)
            joins[word] = (hashes[word - 1] | hashes[word]) & KIND_BITS == SPACED
            for at in range(before, start):
                joins[word] &= text[at] > ord(" ")
            before = stop
