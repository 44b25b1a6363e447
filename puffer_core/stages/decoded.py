"""Keeps what fits of a release in memory from `sign` to `write`, so that it is decoded only once."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import pyarrow as pa

from puffer_core.documents.files import Columns, DocumentFile
from puffer_core.sizes import SIZES
from puffer_core.stages.change import ChangeJob
from puffer_core.storage import SourceFile
from puffer_core.threads import Workers


class Decoded(NamedTuple):
    """A closed input file, and all of its rows."""

    file: DocumentFile
    records: list[pa.Table]


class DecodedInputs:
    """Holds whole files for as long as scratch has room. Any that it does not hold is read again."""

    def __init__(self, job: ChangeJob[Any]) -> None:
        self._scratch, self._has_room = job.scratch, job.budget.input_bytes > 0
        self._held: dict[SourceFile, Decoded] = {}

    def read(
        self, source: SourceFile, file: DocumentFile, batch_bytes: int, needed: Columns, workers: Workers
    ) -> Iterator[pa.Table]:
        # A small file's own bytes stay in memory with it.
        is_held = self._has_room and self._scratch.reserve(min(source.size, SIZES.small_input_bytes))
        tables: list[pa.Table] = []
        for records in file.records(batch_bytes, None if is_held else needed, workers):
            if is_held := is_held and self._scratch.reserve(records.get_total_buffer_size()):
                tables.append(records)
            elif tables:
                self._has_room = False
                self._scratch.release(sum(table.get_total_buffer_size() for table in tables))
                tables.clear()
            yield records
        if is_held:
            self._held[source] = Decoded(file, tables)

    def take(self, source: SourceFile) -> Decoded | None:
        return self._held.pop(source, None)
