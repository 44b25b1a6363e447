"""Kernels that check and unescape a JSON string, 32 bytes at a time."""

from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils

from puffer_core.documents.arrays import Bytes
from puffer_core.jit import inlined, subroutine
from puffer_core.signatures.lanes import BYTE_LANES, get, instruction, put, read_vector, to_bits, write_vector

QUOTE, BACKSLASH, SPACE, LETTER_U = b'"\\ u'
NOT_HEX = 1 << 16

# What a one-letter escape stands for, or 0.
ESCAPES = np.zeros(256, np.uint8)
ESCAPES[list(b'"\\/bfnrt')] = list(b'"\\/\b\f\n\r\t')
HEX_DIGITS = np.full(256, NOT_HEX, np.int64)
HEX_DIGITS[list(b"0123456789abcdefABCDEF")] = [*range(16), *range(10, 16)]


def _plain_bytes(builder: Any, chunk: Any) -> Any:
    quotes, backslashes, controls = (
        builder.icmp_unsigned(operator, chunk, chunk.type([byte] * BYTE_LANES))
        for operator, byte in (("==", QUOTE), ("==", BACKSLASH), ("<", SPACE))
    )
    stops = to_bits(builder, builder.or_(builder.or_(quotes, backslashes), controls))
    return builder.cttz(builder.or_(stops, stops.type(1 << BYTE_LANES)), cgutils.true_bit)


@instruction(types.int64, "ai")
def count_plain(builder: Any, source: Any, read: Any) -> Any:
    """Counts, of BYTE_LANES bytes, those before the first quote, backslash or control character."""
    return _plain_bytes(builder, read_vector(builder, source, read, BYTE_LANES))


@instruction(types.int64, "aiai")
def _copy_plain(builder: Any, source: Any, read: Any, target: Any, write: Any) -> Any:
    """As `count_plain`, and copies all BYTE_LANES bytes."""
    write_vector(builder, target, write, chunk := read_vector(builder, source, read, BYTE_LANES))
    return _plain_bytes(builder, chunk)


@inlined
def _code_unit(data: Bytes, at: int, end: int) -> int:
    """The value of a \\uXXXX at `at`, or at least NOT_HEX."""
    if at + 6 > end or get(data, at) != BACKSLASH or get(data, at + 1) != LETTER_U:
        return NOT_HEX
    unit = 0
    for digit in range(2, 6):
        unit = unit << 4 | HEX_DIGITS[get(data, at + digit)]
    return unit


@inlined
def _put_utf8(out: Bytes, write: int, code: int) -> int:
    size = 1 + (code >= 0x80) + (code >= 0x800) + (code >= 0x10000)
    for position in range(size - 1, 0, -1):
        put(out, write + position, 0x80 | code & 0x3F)
        code >>= 6
    put(out, write, code if size == 1 else 0xF00 >> size & 0xFF | code)
    return write + size


@subroutine
def unescape(data: Bytes, start: int, end: int, out: Bytes) -> tuple[int, int]:
    """Decodes the string whose content begins at `start` into `out`, from that same position.

    `out` is as long as `data`, and may be overwritten from `start` on. Returns the position after the closing
    quote and the end of the decoded text, or the position of the fault and -1. A lone surrogate is encoded
    as if it were a character.
    """
    read = write = start
    while read < end:
        byte = get(data, read)
        if byte == BACKSLASH:
            meaning = ESCAPES[get(data, read + 1) if read + 1 < end else 0]
            if meaning:
                put(out, write, meaning)
                read, write = read + 2, write + 1
                continue
            code = _code_unit(data, read, end)
            if code >= NOT_HEX:
                return read, -1
            read += 6
            low = _code_unit(data, read, end) if 0xD800 <= code < 0xDC00 else 0
            if 0xDC00 <= low < 0xE000:
                code = 0x10000 + (code - 0xD800 << 10) + low - 0xDC00
                read += 6
            write = _put_utf8(out, write, code)
        elif byte == QUOTE:
            return read + 1, write
        elif byte < SPACE:
            return read, -1
        elif read + BYTE_LANES <= len(data):
            plain = _copy_plain(data, read, out, write)
            read, write = read + plain, write + plain
        else:
            put(out, write, byte)
            read, write = read + 1, write + 1
    return end, -1
