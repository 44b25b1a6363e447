"""Writes letters.npz from Unicode 14.0: `python -m puffer_core.exclusions.passages.make_letters`.

The table is part of the stored format. This script records how it was made; it never runs during a scan.
"""

import unicodedata

import numpy as np

from puffer_core.arrays import Array
from puffer_core.exclusions.passages.letters import IGNORED, LETTERS_FILE, NARROW, SEPARATOR, SPACED, WIDE
from puffer_core.signatures.constants import LAST_CODE_POINT
from puffer_core.signatures.make_table import SCRIPTS_WITHOUT_SPACES, UNICODE_VERSION, fold

IDEOGRAPHS = [(0x3400, 0xA4CF), (0xF900, 0xFAFF), (0x20000, 0x3FFFF)]
RADICALS = range(0x2E80, 0x2FE0)  # symbols, which text from a PDF has in place of the same ideographs
APOSTROPHES = "ʹʺʻʼʽ"  # letters to Unicode


def kind_of(piece: str) -> int:
    category = unicodedata.category(piece)
    if category[0] == "M" or category == "Cf":
        return IGNORED
    # Code points that are free among the ideographs will become ideographs.
    if category in ("Lo", "Cn") and any(first <= ord(piece) <= last for first, last in IDEOGRAPHS):
        return WIDE
    if category[0] not in "LN" or piece in APOSTROPHES:
        return SEPARATOR
    return NARROW if any(first <= ord(piece) <= last for first, last in SCRIPTS_WITHOUT_SPACES) else SPACED


def spell(character: str) -> tuple[int, str]:
    """Its kind, and the plain letters that it stands for."""
    if kind_of(character) == SEPARATOR and ord(character) not in RADICALS:
        return SEPARATOR, ""
    pieces = "".join(map(fold, unicodedata.normalize("NFKD", character)))
    if letters := "".join(piece for piece in pieces if kind_of(piece) < SEPARATOR):
        return max(map(kind_of, letters)), letters
    return min(map(kind_of, pieces)), ""


def build() -> dict[str, Array]:
    kinds = np.empty(LAST_CODE_POINT + 1, np.uint8)
    spellings = []
    for point in range(len(kinds)):
        kinds[point], letters = spell(chr(point))
        if letters != chr(point):
            spellings += [(point, ord(letter)) for letter in letters]
    return {"kinds": kinds, "spellings": np.array(spellings, np.uint32)}


if __name__ == "__main__":
    if unicodedata.unidata_version != UNICODE_VERSION:
        raise SystemExit(f"The table is pinned to Unicode {UNICODE_VERSION}: run this with Python 3.11.")
    np.savez_compressed(LETTERS_FILE, allow_pickle=False, **build())
