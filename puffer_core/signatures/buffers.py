"""Arrow strings and hashes as the plain arrays that kernels read."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from puffer_core.errors import UsageError
from puffer_core.signatures import Layout, Texts


class Ragged(NamedTuple):
    """Document d is data[offsets[d] : offsets[d + 1]]: UTF-8 bytes, or 32-bit token ids."""

    data: NDArray[Any]
    offsets: NDArray[np.int64]

    def part(self, documents: slice) -> "Ragged":
        return Ragged(self.data, self.offsets[documents.start : documents.stop + 1])


def text_arrays(texts: Texts) -> list[pa.Array]:
    if isinstance(texts, pa.ChunkedArray):
        return list(texts.chunks)
    if isinstance(texts, pa.Array):
        return [texts]
    if isinstance(texts, str | bytes):
        raise UsageError("Expected a list of texts, and got one text. Wrap it in a list.")
    try:
        return text_arrays(pa.array(texts, pa.large_string()))
    except (TypeError, ValueError) as error:
        raise UsageError(f"Expected Arrow strings or a list of str: {error}") from error


def utf8_buffers(texts: pa.Array) -> Ragged:
    """Shares the array's memory where it can. A null becomes an empty text."""
    if pa.types.is_dictionary(texts.type):
        texts = texts.dictionary_decode()
    if texts.type in (pa.string_view(), pa.null()):
        texts = texts.cast(pa.large_string())
    if texts.type not in (pa.string(), pa.large_string()):
        raise UsageError(f"Expected strings, and got {texts.type}.")
    if len(texts) == 0:
        return Ragged(np.frombuffer(b"", np.uint8), np.zeros(1, np.int64))
    _, offset_buffer, data_buffer = texts.buffers()
    offset_type = np.int32 if texts.type == pa.string() else np.int64
    offsets = np.frombuffer(offset_buffer, offset_type, texts.offset + len(texts) + 1)[texts.offset :]
    lengths = np.diff(offsets)
    data = np.frombuffer(data_buffer or b"", np.uint8)
    if offsets[0] < 0 or offsets[-1] > len(data) or lengths.min() < 0:
        raise UsageError("The Arrow array is malformed: its offsets leave its data.")
    if texts.null_count and _has_bytes_under_a_null(texts, lengths):
        return utf8_buffers(texts.fill_null(""))
    data.flags.writeable = False  # numba would compile a second kernel for a writable array
    return Ragged(data, offsets.astype(np.int64))


def _has_bytes_under_a_null(texts: pa.Array, lengths: NDArray[np.int64]) -> bool:
    valid = np.unpackbits(np.frombuffer(texts.buffers()[0], np.uint8), bitorder="little")
    return bool(lengths[valid[texts.offset : texts.offset + len(texts)] == 0].any())


def batches(offsets: NDArray[np.int64], size: int, documents: int) -> Iterator[slice]:
    """Runs of at most that many documents and that much data. A larger document goes alone."""
    start, total = 0, len(offsets) - 1
    while start < total:
        fitting = int(np.searchsorted(offsets, offsets[start] + size, "right")) - 1
        stop = min(max(fitting, start + 1), start + documents)
        yield slice(start, stop)
        start = stop


def packed(values: NDArray[np.uint8], layout: Layout) -> NDArray[np.uint8]:
    """Signatures from (documents, hashes) values, to try verification without signing."""
    if not layout.plane_bytes:
        return values
    padded = np.pad(values, ((0, 0), (0, 8 * layout.plane_bytes - layout.hashes)))
    return np.hstack(
        [np.packbits(padded & 1 << bit, axis=1, bitorder="little") for bit in range(layout.bits)]
    )
