"""Writes table.npz from Unicode 14.0, which Python 3.11 ships: `python -m puffer_core.signatures.make_table`.

The table is part of the stored format. This script records how it was made; it never runs during signing.
"""

import unicodedata
from typing import Any

import numpy as np
import xxhash
from numpy.typing import NDArray

from puffer_core.signatures.constants import (
    ALONE,
    FLAG_BITS,
    IRREGULAR,
    LAST_CODE_POINT,
    MARKED,
    MAX_UNITS_PER_CODE_POINT,
)
from puffer_core.signatures.table import CLASS_SHIFT, MAX_PIECES, SLOTS, TABLE_FILE, SpellingTable, first_slot

UNICODE_VERSION = "14.0.0"

SCRIPTS_WITHOUT_SPACES = [
    (0x0E00, 0x0FFF),  # Thai, Lao, Tibetan
    (0x1000, 0x109F),  # Myanmar
    (0x1780, 0x17FF),  # Khmer
    (0x1950, 0x19FF),  # Tai Le, New Tai Lue, Khmer symbols
    (0x1A00, 0x1AAF),  # Buginese, Tai Tham
    (0x1B00, 0x1B7F),  # Balinese
    (0x2E80, 0x312F),  # CJK radicals and punctuation, kana, Bopomofo
    (0x3190, 0xA4CF),  # Han, Yi
    (0xA980, 0xA9FF),  # Javanese, Myanmar
    (0xAA60, 0xAADF),  # Myanmar, Tai Viet
    (0xF900, 0xFAFF),  # Han
    (0xFF61, 0xFF9F),  # half-width kana
    (0x1AFF0, 0x1B2FF),  # kana, Nushu
    (0x20000, 0x3FFFF),  # Han
]


def fold(character: str) -> str:
    if character.isspace():
        return " "
    if character == "İ":
        return "i"
    # Through upper case, so that dotless ı meets I and i.
    return unicodedata.normalize("NFD", unicodedata.normalize("NFD", character).upper().casefold())


def is_mark(piece: str) -> bool:
    """Hangul vowels and final consonants count, since they compose with the letter before them."""
    return unicodedata.category(piece).startswith("M") or "\u1160" <= piece <= "\u11ff"


def value(piece: str) -> int:
    if is_mark(piece):
        return xxhash.xxh32_intdigest(piece.encode()) >> FLAG_BITS << FLAG_BITS
    alone = any(first <= ord(piece) <= last for first, last in SCRIPTS_WITHOUT_SPACES)
    return ord(piece) << FLAG_BITS | (ALONE if alone else 0)


def marks_and_units(pieces: str) -> list[int]:
    """The sum of the leading marks, flagged MARKED (0 if there are none), then the units."""
    sums = [0]
    for piece in pieces:
        if is_mark(piece):
            sums[-1] = (sums[-1] + value(piece)) % 2**32 | MARKED
        else:
            sums.append(value(piece))
    return sums


def build() -> dict[str, NDArray[Any]]:
    entries: list[tuple[int, int]] = []
    irregular: list[list[int]] = []
    spellings: dict[int, str] = {}
    for point in range(LAST_CODE_POINT + 1):
        pieces = fold(chr(point))
        if pieces == chr(point) and not is_mark(pieces):
            continue
        marks, *units = marks_and_units(pieces)
        assert len(units) <= len(chr(point).encode()), "buffers have room for one unit a byte"
        if marks or len(units) > 1:
            entry = IRREGULAR + len(irregular)
            irregular.append(_padded([marks, *units], 1 + MAX_UNITS_PER_CODE_POINT))
        else:
            entry = units[0]
            assert entry < IRREGULAR
        entries.append((point, entry))
        if entry >= IRREGULAR or entry & MARKED:
            # Only letters with the same marks in another order, such as ǖ and ṻ, may share a unit.
            assert sorted(spellings.setdefault(entry, pieces)) == sorted(pieces)
    arrays = {"alone": SCRIPTS_WITHOUT_SPACES, "entries": entries, "irregular": irregular}
    table = {name: np.array(rows, np.uint32) for name, rows in arrays.items()}
    return table | {f"spelling_{name}": array for name, array in _spelling(spellings)._asdict().items()}


def _spelling(spellings: dict[int, str]) -> SpellingTable:
    slots = np.zeros(SLOTS, np.uint16)
    letters, rows = [0], [[0] * MAX_PIECES]
    for entry, pieces in spellings.items():
        slot = first_slot(entry)
        while slots[slot]:
            slot = (slot + 1) % SLOTS
        slots[slot] = len(rows)
        composed = unicodedata.normalize("NFC", pieces)
        letters.append(ord(composed) if entry < IRREGULAR and len(composed) == 1 else 0)
        row = [unicodedata.combining(piece) << CLASS_SHIFT | ord(piece) for piece in pieces]
        if all(map(unicodedata.combining, pieces[1:])):
            row[1:] = sorted(row[1:])
        rows.append(_padded(row, MAX_PIECES))
    return SpellingTable(slots, *(np.array(array, np.uint32) for array in ([0, *spellings], letters, rows)))


def _padded(row: list[int], width: int) -> list[int]:
    assert len(row) <= width
    return row + [0] * (width - len(row))


if __name__ == "__main__":
    if unicodedata.unidata_version != UNICODE_VERSION:
        raise SystemExit(f"The table is pinned to Unicode {UNICODE_VERSION}: run this with Python 3.11.")
    np.savez_compressed(TABLE_FILE, allow_pickle=False, **build())
