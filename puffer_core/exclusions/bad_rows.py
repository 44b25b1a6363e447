"""Guesses at what a quarantined row holds, since it could not be read by its columns."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import pyarrow as pa

from puffer_core.documents.arrays import decoded

# Its end may be missing, or its start: then it shows only by a key.
_LOOKS_LIKE_JSON = re.compile(r'\A\W{0,8}?[{\[]|"\w+"\s*:')
_UP_TO_A_QUOTE = re.compile(r'((?:[^"\\]|\\.)*)("|\\?\Z)', re.DOTALL)
_JSON_INTEGER = re.compile(r"(?<=[:\s])-?\d+")
_SHORTEST_TEXT = 20  # shorter strings are keys and roles


class BadRow(NamedTuple):
    """All that an exclusion can go by in a quarantined row."""

    strings: list[str]  # any of these may be its id, a column's value or its text
    is_cut_short: bool  # it starts or ends inside a JSON string, so part of that is missing


def read_bad_row(contents: pa.Table) -> BadRow:
    """`contents` is one row, as `DocumentFile.contents` gives it."""
    whole = [text for column in contents.columns for chunk in column.chunks for text in _strings_in(chunk)]
    integers: list[str] = []
    inner: list[str] = []
    prose: list[str] = []
    is_cut_short = False
    for text in whole:
        if not _LOOKS_LIKE_JSON.search(text):
            prose.append(text)
            continue
        # Once a quote is missing there is no telling strings from what lies between them, so take both.
        runs = _UP_TO_A_QUOTE.findall(text)
        inner += (pieces := [_unescaped(run) for run, _ in runs if run])
        prose += pieces
        integers += _JSON_INTEGER.findall(text)
        is_cut_short |= sum(end == '"' for _, end in runs) % 2 == 1
    # The text of a chat, or of several columns, is its long strings together.
    together = "\n".join(text for text in prose if len(text) >= _SHORTEST_TEXT)
    return BadRow([*whole, *inner, *integers, together], is_cut_short)


def _strings_in(array: pa.Array) -> Iterator[str]:
    """Every string and whole number in an array, however deeply nested."""
    with suppress(pa.ArrowException):  # a type that has no text
        kind = (array := decoded(array)).type
        if pa.types.is_map(kind):
            yield from _strings_in(array.cast(pa.list_(pa.struct([kind.key_field, kind.item_field]))))
        elif pa.types.is_struct(kind):
            for field in array.flatten():
                yield from _strings_in(field)
        elif pa.types.is_nested(kind) and hasattr(array, "flatten"):
            yield from _strings_in(array.flatten())
        else:
            plain = array.cast(pa.large_string()) if pa.types.is_integer(kind) else array
            values = plain.cast(pa.large_binary()).to_pylist()
            yield from (value.decode(errors="replace") for value in values if value)


def _unescaped(literal: str) -> str:
    try:
        return str(json.loads(f'"{literal}"', strict=False))
    except ValueError:
        return literal
