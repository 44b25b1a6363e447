"""Ids as removal lists hold them: 64-bit integers where they fit, else valid strings."""

from contextlib import suppress

import pyarrow as pa

from puffer_core.documents.arrays import STRINGS, strings
from puffer_core.documents.utf8 import as_strings, without_invalid


def as_ids(values: pa.Array, are_integers: bool = False) -> pa.Array:
    """`are_integers` says that strings are the digits of integers. Raw bytes are shown in hexadecimal."""
    if are_integers or pa.types.is_integer(values.type):
        with suppress(pa.ArrowInvalid):
            return values.cast(pa.int64())
    if pa.types.is_fixed_size_binary(values.type):
        return strings([None if value is None else value.hex() for value in values.to_pylist()])
    if values.type not in STRINGS:
        return values.cast(pa.string())
    ids, bad_rows = without_invalid(as_strings(values))
    if not bad_rows:
        return ids.cast(pa.string())
    shown = ids.to_pylist()
    for row in bad_rows:
        shown[row] = values[row].as_buffer().to_pybytes().hex()
    return strings(shown)
