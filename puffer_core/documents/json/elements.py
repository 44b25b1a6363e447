"""Cuts a stream of bytes that is one JSON array into its elements, and puts elements together again.

An element is all the bytes from one separator to the next, so its indentation stays with it. Its first byte
is a space that stands for that separator, which lets elements lie end to end and still be read as JSON.
"""

import codecs
from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa

from puffer_core.documents import limits
from puffer_core.documents.arrays import (
    Bytes,
    Integers,
    binaries,
    bytes_of,
    from_offsets,
    offsets_of,
    one_chunk,
    read_only,
)
from puffer_core.documents.base import RecordWriter
from puffer_core.documents.json.lines import filled_rows
from puffer_core.documents.json.scan import (
    CLOSE_ARRAY,
    CLOSE_OBJECT,
    COMMA,
    LINE_FEED,
    OPEN_ARRAY,
    OPEN_OBJECT,
)
from puffer_core.documents.json.strings import BACKSLASH, QUOTE, SPACE, count_plain
from puffer_core.jit import kernel_without_allocation
from puffer_core.signatures.lanes import BYTE_LANES, get
from puffer_core.sizes import SIZES

WHITESPACE = b" \t\r\n"
# The cells of the search's state. SKIPPED is 1 if a piece ended in a backslash within a string.
DEPTH, IN_STRING, SKIPPED, LINE = range(4)


def starts_array(pieces: Iterable[bytes]) -> bool:
    """Whether the content begins with a bracket, after any byte order mark and white space."""
    start = b""
    for piece in pieces:
        if len(start := (start + piece).removeprefix(codecs.BOM_UTF8).lstrip(WHITESPACE)) > 2:
            break
    return start.startswith(b"[") and not start.startswith(b"[\0")  # which is UTF-16


class ElementSplitter:
    """Turns the decompressed pieces of one JSON array into records, one for each element."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._state = np.array([0, 0, 0, 1], np.int64)

    @property
    def reached(self) -> int:
        return int(self._state[LINE])

    def split(self, pieces: Iterable[bytes], step_bytes: int) -> Iterator[pa.Table]:
        """Tables of about `step_bytes`, with the line of each separator. Blank elements are left out."""
        held = bytearray()
        separators = np.empty((0, 2), np.int64)  # the place in `held` and the line of each
        blank_bytes = 0
        for piece in (pieces := iter(pieces)):
            found = np.empty((len(piece), 2), np.int64)
            found = found[: _find_separators(read_only(piece), self._state, found)]
            found[:, 0] += len(held)
            held += piece
            separators = np.concatenate((separators, found))
            too_large = np.diff(separators[:, 0], append=len(held)) > SIZES.document_bytes
            if too_large.any():
                raise limits.too_large(
                    f"{self._name!r}, the element from line {separators[too_large][0, 1]} on"
                )
            has_ended = len(separators) and not self._state[DEPTH]
            if len(separators) < 2 or not (has_ended or len(held) >= step_bytes):
                continue
            data, held = held, held[separators[-1, 0] :]
            np.frombuffer(data, np.uint8)[separators[:, 0]] = SPACE
            elements = filled_rows(data, separators[:, 0].copy(), separators[:-1, 1])
            separators = separators[-1:] * (0, 1)
            if len(elements):
                blank_bytes = 0
                yield elements
            elif (blank_bytes := blank_bytes + len(data) - len(held)) > SIZES.document_bytes:
                raise limits.too_large(f"{self._name!r}, the blank space before line {self.reached}")
            if has_ended:
                self._require_end(bytes(held), pieces)
                return
        raise EOFError("the array is never closed, or a quote or a bracket in it is missing")

    def _require_end(self, closing: bytes, pieces: Iterator[bytes]) -> None:
        if closing[0] != CLOSE_ARRAY:
            raise EOFError("a brace closes the array")
        rest, blank_bytes = closing[1:], 0
        while not rest.strip(WHITESPACE):
            if (blank_bytes := blank_bytes + len(rest)) > SIZES.document_bytes:
                raise limits.too_large(f"{self._name!r}, the blank space after line {self.reached}")
            if not (rest := next(pieces, b"")):
                return
        raise EOFError("more follows the array. A file is one array of objects, or has one object a line")


@kernel_without_allocation
def _find_separators(data: Bytes, state: Integers, found: Integers) -> int:
    """Finds the outer array's brackets and commas in one piece, and returns how many there are.

    `found` (len(data), 2) gets the position and line of each. `state` (4) is carried on to the next piece.
    """
    depth, in_string, at, line = state[DEPTH], state[IN_STRING], state[SKIPPED], state[LINE]
    count = 0
    while at < len(data):
        if in_string and at + BYTE_LANES < len(data):
            at += count_plain(data, at)
        byte = get(data, at)
        at += 1
        line += byte == LINE_FEED
        if byte == QUOTE:
            in_string ^= 1
        elif in_string:
            at += byte == BACKSLASH
        elif byte > SPACE:
            opens, closes = byte in (OPEN_ARRAY, OPEN_OBJECT), byte in (CLOSE_ARRAY, CLOSE_OBJECT)
            depth += opens
            if depth == 1 and (opens or closes or byte == COMMA):
                found[count, 0], found[count, 1], count = at - 1, line, count + 1
            depth -= closes
            if closes and depth == 0:
                break
    state[DEPTH], state[IN_STRING], state[SKIPPED], state[LINE] = depth, in_string, at - len(data), line
    return count


class ElementWriter:
    """Writes elements as one array, by putting the bracket or comma back in each one's first byte."""

    def __init__(self, writer: RecordWriter) -> None:
        self._writer = writer
        self._is_empty = True

    def write(self, records: pa.Table) -> None:
        if not len(records):
            return
        raw = one_chunk(records["raw"])
        offsets = offsets_of(raw)
        data, offsets = bytes_of(raw)[offsets[0] : offsets[-1]].copy(), offsets - offsets[0]
        data[offsets[:-1]] = COMMA
        data[0], self._is_empty = OPEN_ARRAY if self._is_empty else COMMA, False
        self._writer.write(pa.table([from_offsets(raw.type, offsets, data)], ["raw"]))

    def finish(self) -> None:
        self._writer.write(pa.table([binaries([b"[]" if self._is_empty else b"]"])], ["raw"]))
