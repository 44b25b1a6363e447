"""The pinned normalisation table, which the CPU and GPU share. `make_table.py` wrote its file."""

from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from puffer_core.signatures.constants import ALONE, FLAG_BITS, GOLDEN32, LAST_CODE_POINT

TABLE_FILE = Path(__file__).with_name("table.npz")
MAX_PIECES = 4
CLASS_SHIFT = 24
SLOTS = 1 << 16


class Table(NamedTuple):
    """What each character normalises to."""

    units: NDArray[np.uint32]  # by code point: its unit, or IRREGULAR + a row of `irregular`
    irregular: NDArray[np.uint32]  # rows of: marks to add to the unit before, then units; 0 for none


class SpellingTable(NamedTuple):
    """How to write marked and irregular entries out again as text, for a tokenizer."""

    slots: NDArray[np.uint16]  # a hash table of rows, probed from `first_slot`; row 0 ends the search
    entries: NDArray[np.uint32]
    letters: NDArray[np.uint32]  # the composed code point, or 0 if there is none
    pieces: NDArray[np.uint32]  # decomposed code points, each under its combining class; 0 for none


def first_slot(entry: int) -> int:
    return (entry * GOLDEN32 >> 16) % SLOTS


@cache
def load_table() -> Table:
    units = np.arange(0, (LAST_CODE_POINT + 1) << FLAG_BITS, 1 << FLAG_BITS, dtype=np.uint32)
    with np.load(TABLE_FILE) as stored:
        for first, last in stored["alone"]:
            units[first : last + 1] |= ALONE
        points, entries = stored["entries"].T
        units[points] = entries
        return Table(units, stored["irregular"])


@cache
def load_spelling_table() -> SpellingTable:
    with np.load(TABLE_FILE) as stored:
        return SpellingTable(*(stored[f"spelling_{name}"] for name in SpellingTable._fields))
