"""How large rows are, whatever their column types."""

import numpy as np
import pyarrow as pa

from puffer_core.documents.arrays import STRINGS, VIEWS, Integers, offsets_of, to_numpy, validity

SLOT_BYTES = 8


def row_bytes(records: pa.Table) -> Integers:
    """About how large each row is, by its values alone and not by how they are chunked or encoded."""
    sizes = np.zeros(records.num_rows, np.int64)
    varying = [column for column in records.columns if not pa.types.is_primitive(column.type)]
    for column in varying if len(sizes) else ():
        sizes += np.concatenate([value_bytes(chunk) for chunk in column.chunks])
    sizes += SLOT_BYTES * (records.num_columns - len(varying))
    return sizes


def value_bytes(array: pa.Array) -> Integers:
    """About how large each value is: `SLOT_BYTES`, plus the bytes of what it holds."""
    kind = array.type
    if isinstance(kind, pa.BaseExtensionType):
        return value_bytes(array.storage)
    sizes = np.zeros(len(array), np.int64)
    if array.null_count == len(array):
        return sizes + SLOT_BYTES
    if kind in STRINGS:
        sizes += np.diff(offsets_of(array))
    elif kind in VIEWS:
        views = np.frombuffer(array.buffers()[1], np.int32, 4 * (array.offset + len(array))).reshape(-1, 4)
        sizes += views[array.offset :, 0]
    elif pa.types.is_dictionary(kind):
        sizes += value_bytes(array.dictionary).take(to_numpy(array.indices), mode="clip") - SLOT_BYTES
    elif pa.types.is_struct(kind):
        for field in range(kind.num_fields):
            sizes += value_bytes(array.field(field))
    elif pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_map(kind):
        sizes += _list_bytes(array.values, offsets_of(array))
    elif pa.types.is_fixed_size_list(kind):
        sizes += _list_bytes(array.values, (array.offset + np.arange(len(array) + 1)) * kind.list_size)
    elif pa.types.is_fixed_size_binary(kind):
        sizes += kind.byte_width
    return (sizes * validity(array) if array.null_count else sizes) + SLOT_BYTES


def _list_bytes(values: pa.Array, offsets: Integers) -> Integers:
    if pa.types.is_primitive(values.type):
        return np.diff(offsets).astype(np.int64) * (values.type.bit_width // 8 or 1)
    before = np.cumulative_sum(value_bytes(values[offsets[0] : offsets[-1]]), include_initial=True)
    ends: Integers = before[offsets - offsets[0]]
    return np.diff(ends)
