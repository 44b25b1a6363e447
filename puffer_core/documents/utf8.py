"""UTF-8 validation that the compiler turns into vector code, several times faster than Arrow's."""

import numpy as np
import pyarrow as pa

from puffer_core.documents.arrays import Bytes, Integers, Mask, bytes_of, from_offsets, offsets_of, validity
from puffer_core.jit import inlined, kernel_without_allocation, subroutine

INVALID_UTF8 = "is not valid UTF-8"
_BLOCK_BYTES = 512  # one that is all ASCII needs no closer look


@inlined
def _breaks_utf8(third_last: int, second_last: int, last: int, byte: int) -> bool:
    """Whether `byte` cannot follow the three before it."""
    must_continue = (last >= 0xC0) | (second_last >= 0xE0) | (third_last >= 0xF0)
    return (
        (must_continue != ((byte >= 0x80) & (byte < 0xC0)))
        | ((last >= 0xC0) & (last < 0xC2))
        | (last >= 0xF5)
        | ((last == 0xE0) & (byte < 0xA0))
        | ((last == 0xED) & (byte >= 0xA0))
        | ((last == 0xF0) & (byte < 0x90))
        | ((last == 0xF4) & (byte >= 0x90))
    )


@subroutine
def _is_utf8(text: Bytes) -> bool:
    broken = False
    for start in range(0, len(text) - 3, _BLOCK_BYTES):
        block = text[start : start + _BLOCK_BYTES + 3]
        bits = np.uint8(block[0] | block[1] | block[2])
        for at in range(len(block) - 3):
            bits = np.uint8(bits | block[at + 3])
        if bits & 0x80:
            for at in range(len(block) - 3):
                broken |= _breaks_utf8(block[at], block[at + 1], block[at + 2], block[at + 3])
    # The first three bytes and the end are checked as if zeros lay around the text.
    for at in (0, 1, 2, len(text)):
        third_last = text[at - 3] if 3 <= at <= len(text) else 0
        second_last = text[at - 2] if 2 <= at <= len(text) else 0
        last = text[at - 1] if 1 <= at <= len(text) else 0
        broken |= _breaks_utf8(third_last, second_last, last, text[at] if at < len(text) else 0)
    return not broken


@kernel_without_allocation
def _check_rows(data: Bytes, offsets: Integers, valid: Mask) -> None:
    # Rows are sound if they are so end to end, and none starts inside a character.
    all_sound = _is_utf8(data[offsets[0] : offsets[-1]])
    for row in range(len(valid)):
        if offsets[row] < offsets[-1] and data[offsets[row]] & 0xC0 == 0x80:
            all_sound = False
    for row in range(len(valid)):
        valid[row] = all_sound or _is_utf8(data[offsets[row] : offsets[row + 1]])


def valid_utf8(data: Bytes, offsets: Integers) -> Mask:
    """For each of the `len(offsets) - 1` rows, whether it is well-formed."""
    valid = np.empty(len(offsets) - 1, np.bool_)
    _check_rows(data, offsets.astype(np.int64), valid)
    return valid


def as_strings(array: pa.Array) -> pa.Array:
    """Strings, binaries or nulls as strings. Unchecked, so that bad bytes can be traced to their row."""
    if pa.types.is_null(array.type):
        return pa.nulls(len(array), pa.string())
    return array.view(pa.string() if array.type in (pa.string(), pa.binary()) else pa.large_string())


def without_invalid(texts: pa.Array) -> tuple[pa.Array, list[int]]:
    """The texts with null for each that is not UTF-8, and the rows of those."""
    offsets, data, present = offsets_of(texts), bytes_of(texts), validity(texts)
    bad = present & ~valid_utf8(data, offsets)
    if not bad.any():
        return texts, []
    return from_offsets(texts.type, offsets, data, present & ~bad), np.flatnonzero(bad).tolist()
