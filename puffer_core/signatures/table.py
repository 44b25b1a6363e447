"""The pinned normalisation table, which the CPU and GPU share. `make_table.py` wrote its file."""

from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from puffer_core.signatures.constants import ALONE, FLAG_BITS, LAST_CODE_POINT

TABLE_FILE = Path(__file__).with_name("table.npz")
MAX_PIECES = 4


class Table(NamedTuple):
    units: NDArray[np.uint32]  # by code point: its unit, or IRREGULAR + a row of `irregular`
    irregular: NDArray[np.uint32]  # rows of: marks to add to the unit before, then units; 0 for none


class SpellingTable(NamedTuple):
    """What it takes to write normalised text out again, for a tokenizer."""

    rows: NDArray[np.uint16]  # by code point: its row below, or 0 for a base that is already normal
    pieces: NDArray[np.uint32]  # the folded, decomposed code points; 0 for none
    classes: NDArray[np.uint32]  # the canonical combining class
    composed_units: NDArray[np.uint32]  # sorted
    composed_points: NDArray[np.uint32]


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
        points = stored["entries"][:, 0]
        rows = np.zeros(LAST_CODE_POINT + 1, np.uint16)
        rows[points] = np.arange(1, len(points) + 1)
        pieces, classes = (np.insert(stored[name], 0, 0, axis=0) for name in ("spellings", "classes"))
        return SpellingTable(rows, pieces, classes, *stored["composed"].T.copy())
