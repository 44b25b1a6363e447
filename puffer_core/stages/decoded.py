"""Keeps a small release in memory from `sign` to `write`, so that it is decoded only once."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import pyarrow as pa

from puffer_core.documents.files import Columns, DocumentFile
from puffer_core.stages.change import ChangeJob
from puffer_core.stages.plan import IngestPlan
from puffer_core.storage import SourceFile

_EXPANSION = 8  # a generous guess at decoded bytes for each stored byte


class Decoded(NamedTuple):
    file: DocumentFile
    records: list[pa.Table]


class DecodedInputs:
    """Holds whole files for as long as scratch has room. Any that it does not hold is read again."""

    def __init__(self, job: ChangeJob[Any]) -> None:
        plan, self._scratch = job.plan, job.scratch
        self.is_on = (
            isinstance(plan, IngestPlan)
            and plan.reading.publish
            and not plan.dry_run
            and sum(file.source.size for file in plan.files) * _EXPANSION < job.budget.scratch_bytes
        )
        self._held: dict[SourceFile, Decoded] = {}

    def read(
        self, source: SourceFile, file: DocumentFile, batch_bytes: int, needed: Columns
    ) -> Iterator[pa.Table]:
        is_held = self.is_on and self._scratch.reserve(source.size)
        tables: list[pa.Table] = []
        for records in file.records(batch_bytes, None if is_held else needed):
            is_held = is_held and self._scratch.reserve(records.nbytes)
            tables = [*tables, records] if is_held else []
            yield records
        if is_held:
            self._held[source] = Decoded(file, tables)

    def take(self, source: SourceFile) -> Decoded | None:
        return self._held.pop(source, None)
