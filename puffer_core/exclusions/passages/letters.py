"""The pinned table of what each character adds to its word. `make_letters.py` wrote its file."""

from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from puffer_core.signatures.constants import FLAG_BITS, IRREGULAR
from puffer_core.signatures.mixing import mix32
from puffer_core.signatures.table import Table, load_table

LETTERS_FILE = Path(__file__).with_name("letters.npz")

# A character's kind. The first three are also the two low bits of its entry, and so of its word's hash.
SPACED = 0  # a letter or digit that joins its neighbours in a word
NARROW = 1  # a word by itself, in a script that spells sounds: kana, Thai
WIDE = 2  # a word by itself: Han
SEPARATOR = 3
IGNORED = 4

KIND_BITS = 3
HASH_BITS = (1 << 30) - 1  # a word's hash is the sum of its letters' entries, in these bits
_LETTER = 1 << 30  # keeps a letter's entry apart from ASCII and from the ignored
IGNORED_ENTRY = IRREGULAR


@cache
def load_letters() -> Table:
    """By code point: 0 for a separator, IGNORED_ENTRY, or the sum of the hashes of its plain letters."""
    with np.load(LETTERS_FILE) as stored:
        kinds, (respelled, plain) = stored["kinds"], stored["spellings"].T
    mixed: Any = mix32
    entries, letters = np.zeros(len(kinds), np.uint32), np.flatnonzero(kinds < SEPARATOR).astype(np.uint32)
    entries[letters] = mixed.py_func(letters << FLAG_BITS) << FLAG_BITS
    parts, entries[respelled] = entries[plain], 0
    np.add.at(entries, respelled, parts)
    entries[letters] = entries[letters] & HASH_BITS | _LETTER | kinds[letters]
    entries[kinds == IGNORED] = IGNORED_ENTRY
    return Table(entries, load_table().irregular)
