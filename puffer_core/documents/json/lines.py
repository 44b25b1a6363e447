"""Cuts a stream of bytes into numbered lines. Only a line feed ends a line."""

from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa

from puffer_core.documents import limits
from puffer_core.documents.arrays import Bytes, Integers, Mask, from_offsets, read_only, to_arrow
from puffer_core.documents.json.scan import LINE_FEED, first_token
from puffer_core.documents.rows import select
from puffer_core.jit import kernel_without_allocation
from puffer_core.sizes import SIZES

LINES = pa.schema({"raw": pa.large_binary(), "line": pa.int64()})


class LineSplitter:
    """Turns the decompressed pieces of a JSON Lines file into records, one for each line."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._next_line = 1
        self._pending: list[bytes] = []

    @property
    def reached(self) -> int:
        """The line that the last byte read belongs to, from 1."""
        return self._next_line + sum(piece.count(b"\n") for piece in self._pending)

    def split(self, pieces: Iterable[bytes], step_bytes: int) -> Iterator[pa.Table]:
        """Tables of about `step_bytes`. Lines keep their endings, and blank ones are counted but left out."""
        pending_bytes = line_bytes = blank_bytes = 0
        for piece in pieces:
            end = piece.rfind(b"\n") + 1
            if line_bytes + (piece.find(b"\n") + 1 or len(piece)) > SIZES.document_bytes:
                raise limits.too_large(f"{self._name!r}, line {self.reached}")
            line_bytes = len(piece) - end if end else line_bytes + len(piece)
            pending_bytes += len(piece)
            if not end or pending_bytes < step_bytes:
                self._pending.append(piece)
                continue
            data, self._pending = b"".join([*self._pending, memoryview(piece)[:end]]), [piece[end:]]
            pending_bytes = line_bytes
            if len(lines := self._lines(data)):
                blank_bytes = 0
                yield lines
            elif (blank_bytes := blank_bytes + len(data)) > SIZES.document_bytes:
                raise limits.too_large(f"{self._name!r}, the blank space before line {self.reached}")
        data, self._pending = b"".join(self._pending), []
        if data and len(lines := self._lines(data)):
            yield lines

    def _lines(self, data: bytes) -> pa.Table:
        offsets = np.concatenate(([0], np.flatnonzero(read_only(data)[:-1] == LINE_FEED) + 1, [len(data)]))
        numbers = np.arange(self._next_line, self._next_line + len(offsets) - 1)
        self._next_line += len(numbers)
        return filled_rows(data, offsets, numbers)


def filled_rows(data: bytes | bytearray, offsets: Integers, lines: Integers) -> pa.Table:
    """A record for each span of `data` that is not blank. `offsets` is one longer than `lines`."""
    filled = np.empty(len(lines), np.bool_)
    _find_filled(read_only(data), offsets, filled)
    columns = [from_offsets(pa.large_binary(), offsets, data), to_arrow(lines)]
    return select(pa.Table.from_arrays(columns, schema=LINES), filled)


@kernel_without_allocation
def _find_filled(data: Bytes, offsets: Integers, filled: Mask) -> None:
    """Sets `filled` (rows) to whether each span between `offsets` (rows + 1) is more than white space."""
    for row in range(len(filled)):
        filled[row] = first_token(data, offsets[row], offsets[row + 1]) < offsets[row + 1]
