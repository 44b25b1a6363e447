"""Converts between NumPy and Arrow through buffers: `pa.array` and `to_numpy` would import pandas."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

Bytes = NDArray[np.uint8]
Mask = NDArray[np.bool_]
Integers = NDArray[np.int64]

# For batches of records. Arrow's default pool keeps tens of megabytes for each thread that has used it.
POOL = pa.system_memory_pool()

STRINGS = (pa.string(), pa.large_string(), pa.binary(), pa.large_binary())
VIEWS = (pa.string_view(), pa.binary_view())
WIDE_OFFSETS = {kind.id for kind in (pa.large_string(), pa.large_binary(), pa.large_list(pa.null()))}


def to_arrow(values: NDArray[Any], valid: Mask | None = None) -> pa.Array:
    """Numbers or booleans in one dimension, null where `valid` is false. Numbers are not copied."""
    data = _bitmap(values) if values.dtype == np.bool_ else pa.py_buffer(np.ascontiguousarray(values))
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [_bitmap(valid), data])


def to_numpy(array: pa.Array | pa.ChunkedArray) -> NDArray[Any]:
    """Numbers or booleans. What stands in the place of a null is undefined: see `validity`."""
    array = one_chunk(array)
    if pa.types.is_boolean(array.type):
        return _bits(array.buffers()[1], array)
    kind = (
        "f" if pa.types.is_floating(array.type) else "u" if pa.types.is_unsigned_integer(array.type) else "i"
    )
    values = np.frombuffer(
        array.buffers()[1] or b"", f"{kind}{array.type.byte_width}", array.offset + len(array)
    )
    return values[array.offset :]


def validity(array: pa.Array) -> Mask:
    """True for each value that is not null."""
    if array.null_count in (0, len(array)):
        return np.full(len(array), array.null_count == 0)
    return _bits(array.buffers()[0], array)


def strings(texts: Sequence[str | None]) -> pa.Array:
    """An array of type string, or of large string if the texts take 2 GiB or more."""
    array = binaries([None if text is None else text.encode(errors="surrogatepass") for text in texts])
    array = array.view(pa.large_string())
    return array.cast(pa.string()) if array.nbytes < 2**31 else array


def binaries(values: Sequence[bytes | None]) -> pa.Array:
    offsets = np.cumsum([0, *(len(value or b"") for value in values)], dtype=np.int64)
    valid = np.array([value is not None for value in values], np.bool_)
    return from_offsets(pa.large_binary(), offsets, b"".join(value or b"" for value in values), valid)


def from_offsets(kind: pa.DataType, offsets: NDArray[Any], data: Any, valid: Mask | None = None) -> pa.Array:
    """Strings or binaries over `data`, any buffer, with no copy and no check of the encoding."""
    buffers = [_bitmap(valid), pa.py_buffer(offsets), pa.py_buffer(data)]
    return pa.Array.from_buffers(kind, len(offsets) - 1, buffers)


def spans(data: Any, starts: Integers, ends: Integers, valid: Mask) -> pa.Array:
    """Copies of `data[start:end]` as large strings. The valid spans must be in order and must not overlap."""
    edges = np.concatenate(([0], np.stack((starts[valid], ends[valid]), axis=1).ravel()))
    with_gaps = from_offsets(pa.large_string(), edges, data)
    return with_gaps.take(to_arrow(2 * np.cumsum(valid) - 1, valid))


def offsets_of(array: pa.Array) -> NDArray[Any]:
    """Where each string, binary or list starts, and where the last one ends."""
    width = np.int64 if array.type.id in WIDE_OFFSETS else np.int32
    if not len(array):
        return np.zeros(1, width)
    return np.frombuffer(array.buffers()[1], width, array.offset + len(array) + 1)[array.offset :]


def bytes_of(array: pa.Array) -> Bytes:
    """The buffer that `offsets_of` points into."""
    return read_only(array.buffers()[2] or b"")


def read_only(buffer: Any) -> Bytes:
    """A view of `buffer`. Read-only, since numba would compile a kernel again for a writable array."""
    data = np.frombuffer(buffer, np.uint8)
    data.flags.writeable = False
    return data


def one_chunk(array: pa.Array | pa.ChunkedArray) -> pa.Array:
    if isinstance(array, pa.Array):
        return array
    if array.num_chunks == 1:
        return array.chunk(0)
    return pa.concat_arrays(array.chunks, POOL) if array.num_chunks else pa.nulls(0, array.type)


def decoded(array: pa.Array) -> pa.Array:
    """The values under any extension, dictionary or view."""
    if isinstance(array.type, pa.BaseExtensionType):
        return decoded(array.storage)
    if pa.types.is_dictionary(array.type):
        return decoded(array.dictionary).take(array.indices)
    return array.cast(pa.large_binary()) if array.type in VIEWS else array


def plain_numbers(spelled: pa.Array) -> pa.Array:
    """Respells strings of numbers so that equal values are equal strings: `1.0` and `1e0` become `1`."""
    numbers = spelled.cast(pa.float64())
    values = to_numpy(numbers)
    is_whole = validity(numbers) & (np.abs(values) < 2**63) & (values == np.floor(values))
    whole = to_arrow(np.where(is_whole, values, 0).astype(np.int64))
    both = pa.concat_arrays([numbers.cast(pa.large_string()), whole.cast(pa.large_string())])
    return both.take(to_arrow(np.arange(len(values)) + len(values) * is_whole))


def _bitmap(mask: Mask | None) -> pa.Buffer | None:
    return None if mask is None else pa.py_buffer(np.packbits(mask, bitorder="little"))


def _bits(bitmap: pa.Buffer | None, array: pa.Array) -> Mask:
    skipped, start = divmod(array.offset, 8)
    bits = np.unpackbits(read_only(bitmap or b"")[skipped:], count=start + len(array), bitorder="little")
    return bits[start:].view(np.bool_)
