"""Finds a column in JSON objects that have it under a near name, or as a list."""

import json
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from puffer_core.documents.arrays import Mask, binaries, to_arrow, to_numpy, validity
from puffer_core.documents.base import ColumnValues
from puffer_core.documents.chats.advice import fields_of
from puffer_core.documents.columns import is_near, near_names
from puffer_core.documents.json.fields import field_of


def near_values(rows: pa.Array, name: str, wanted: Mask) -> Iterator[ColumnValues]:
    """As `DocumentFile._near_values`."""
    numbers = np.flatnonzero(wanted)
    rows = rows if wanted.all() else rows.take(to_arrow(numbers))
    pattern = rf'(?i)[".](?:{"|".join(map(re.escape, near_names(name)))})"\s*:\s*[^n\s]'  # not null
    keys = to_numpy(pc.count_substring_regex(rows, pattern))
    is_open = keys > 0
    # Most files call the column the same in every row, so the kernel can read what the first row shows.
    if len(plain := np.flatnonzero(keys == 1)):
        for other in _near_fields(rows[plain[0]].as_py(), name):
            if (values := field_of(rows.take(to_arrow(plain)), other)) is not None:
                is_open[plain[validity(values)]] = False
                yield ColumnValues(numbers[plain], values)
    # The others are parsed one at a time. Their values go through the kernel too, to be spelled alike.
    found = [
        (row, json.dumps({"value": item}).encode())
        for row in np.flatnonzero(is_open).tolist()
        for value in _near_fields(rows[row].as_py(), name).values()
        for item in (value if isinstance(value, list) else [value])
    ]
    if found and (values := field_of(binaries([line for _, line in found]), "value")) is not None:
        yield ColumnValues(numbers[[row for row, _ in found]], values)


def _near_fields(raw: bytes, name: str) -> dict[str, Any]:
    """By dotted name. A malformed row has none."""
    try:
        row = json.loads(raw.decode("utf-8-sig"))
        fields = fields_of(row) if isinstance(row, dict) else iter(())
        return {other: value for other, value in fields if is_near(other, name)}
    except (ValueError, RecursionError):
        return {}
