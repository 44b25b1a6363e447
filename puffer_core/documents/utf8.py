"""Finds the rows whose bytes are not UTF-8."""

import pyarrow as pa

from puffer_core.documents.arrays import bytes_of, from_offsets, offsets_of, validity

INVALID_UTF8 = "is not valid UTF-8"


def as_strings(array: pa.Array) -> pa.Array:
    """Strings, binaries or nulls as strings. Unchecked, so that bad bytes can be traced to their row."""
    if pa.types.is_null(array.type):
        return pa.nulls(len(array), pa.string())
    return array.view(pa.string() if array.type in (pa.string(), pa.binary()) else pa.large_string())


def invalid_rows(texts: pa.Array, errors: str = "strict") -> list[int]:
    try:
        texts.validate(full=True)
    except pa.ArrowInvalid:
        rows = enumerate(texts.cast(pa.large_binary()).to_pylist())
        return [row for row, text in rows if text and not _decodes(text, errors)]
    return []


def _decodes(text: bytes, errors: str) -> bool:
    try:
        text.decode(errors=errors)
    except UnicodeDecodeError:
        return False
    return True


def without_invalid(texts: pa.Array, errors: str = "strict") -> tuple[pa.Array, list[int]]:
    """The texts with null for each that is not UTF-8, and the rows of those."""
    if not (bad_rows := invalid_rows(texts, errors)):
        return texts, []
    valid = validity(texts)
    valid[bad_rows] = False
    return from_offsets(texts.type, offsets_of(texts), bytes_of(texts), valid), bad_rows
