"""The JSON files that `datasets` saves beside its rows. They hold no documents, and are published too."""

import json
import posixpath
from collections.abc import Iterator
from contextlib import AbstractContextManager, suppress
from typing import Any

import pyarrow as pa

from puffer_core.documents.arrays import Mask
from puffer_core.documents.base import ColumnValues, DocumentFile, Documents, RecordWriter, Sink
from puffer_core.documents.columns import Columns
from puffer_core.documents.formats import DATASET_FILES
from puffer_core.documents.writing import GroupWriter
from puffer_core.threads import Workers

MOST_BYTES = 64 << 20


def open_companion(file: pa.NativeFile, name: str) -> "CompanionFile | None":
    """None unless both the name and the content are those of a file that `datasets` saves."""
    if (key := DATASET_FILES.get(posixpath.basename(name))) and file.size() <= MOST_BYTES:
        with suppress(ValueError, RecursionError):
            content = json.loads(file.read_at(file.size(), 0))
            if isinstance(content, dict) and key in content:
                return CompanionFile(file, name, content)
    return None


class CompanionFile(DocumentFile):
    """Such a file as one with no rows, whose writer writes its content again."""

    format_name = "JSON"

    def __init__(self, file: pa.NativeFile, name: str, content: dict[str, Any]) -> None:
        super().__init__(file, name)
        # `datasets` finds cached results by the fingerprint, and derives one from the files if it is null.
        self._content = content | {"_fingerprint": None} if "_fingerprint" in content else content

    def _require(self, columns: Columns) -> None:
        """With no rows, it can lack no column."""

    def _records(self, batch_bytes: int, only: Columns | str | None) -> Iterator[pa.Table]:
        return iter(())

    def extract(self, records: pa.Table, first_row: int, columns: Columns, quarantine: bool) -> Documents:
        return Documents(pa.nulls(len(records), pa.string()), None, None, {})

    def _single_values(self, records: pa.Table, name: str) -> None:
        return None

    def _near_values(self, records: pa.Table, name: str, wanted: Mask) -> Iterator[ColumnValues]:
        return iter(())

    def writer(self, sink: Sink, workers: Workers) -> AbstractContextManager[RecordWriter]:
        content = json.dumps(self._content, indent=2).encode()
        return GroupWriter(lambda _: content, sink.write, 1).open(pa.schema([]))
