"""Kernels that check and unescape a JSON string, 32 bytes at a time."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from puffer_core.documents.arrays import Bytes
from puffer_core.jit import inlined, subroutine

LANES = 32
QUOTE, BACKSLASH, SPACE, LETTER_U = b'"\\ u'
NOT_HEX = 1 << 16

# What a one-letter escape stands for, or 0.
ESCAPES = np.zeros(256, np.uint8)
ESCAPES[list(b'"\\/bfnrt')] = list(b'"\\/\b\f\n\r\t')
HEX_DIGITS = np.full(256, NOT_HEX, np.int64)
HEX_DIGITS[list(b"0123456789abcdefABCDEF")] = [*range(16), *range(10, 16)]


@intrinsic  # type: ignore[untyped-decorator]
def _copy_plain(_: Any, source: Any, read: Any, target: Any, write: Any) -> Any:
    """Copies LANES bytes, and counts those before the first quote, backslash or control character."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = ir.VectorType(ir.IntType(8), LANES)

        def address(index: int) -> Any:
            array = context.make_array(signature.args[index])(context, builder, arguments[index])
            return builder.bitcast(builder.gep(array.data, [arguments[index + 1]]), vector.as_pointer())

        chunk = builder.load(address(0), align=1)
        builder.store(chunk, address(2), align=1)
        quotes, backslashes, controls = (
            builder.icmp_unsigned(operator, chunk, ir.Constant(vector, [byte] * LANES))
            for operator, byte in (("==", QUOTE), ("==", BACKSLASH), ("<", SPACE))
        )
        stops = builder.bitcast(builder.or_(builder.or_(quotes, backslashes), controls), ir.IntType(LANES))
        return builder.zext(builder.cttz(stops, ir.Constant(ir.IntType(1), 0)), ir.IntType(64))

    return types.int64(source, types.int64, target, types.int64), generate


@inlined
def byte_at(data: Bytes, at: int) -> int:
    """An unsigned index spares numba its check for a negative one."""
    return np.int64(data[np.uint64(at)])  # type: ignore[return-value]


@inlined
def _code_unit(data: Bytes, at: int, end: int) -> int:
    """The value of a \\uXXXX at `at`, or at least NOT_HEX."""
    if at + 6 > end or byte_at(data, at) != BACKSLASH or byte_at(data, at + 1) != LETTER_U:
        return NOT_HEX
    unit = 0
    for digit in range(2, 6):
        unit = unit << 4 | HEX_DIGITS[byte_at(data, at + digit)]
    return unit


@inlined
def _put_utf8(out: Bytes, write: int, code: int) -> int:
    size = 1 + (code >= 0x80) + (code >= 0x800) + (code >= 0x10000)
    for position in range(size - 1, 0, -1):
        out[np.uint64(write + position)] = 0x80 | code & 0x3F
        code >>= 6
    out[np.uint64(write)] = code if size == 1 else 0xF00 >> size & 0xFF | code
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
        byte = byte_at(data, read)
        if byte == BACKSLASH:
            meaning = ESCAPES[byte_at(data, read + 1) if read + 1 < end else 0]
            if meaning:
                out[np.uint64(write)] = meaning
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
        elif read + LANES <= len(data):
            plain = _copy_plain(data, read, out, write)
            read, write = read + plain, write + plain
        else:
            out[np.uint64(write)] = byte
            read, write = read + 1, write + 1
    return end, -1
