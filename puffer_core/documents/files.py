"""Open a user's file, whatever its format."""

from collections.abc import Callable

import pyarrow as pa

from puffer_core.documents.base import DocumentFile, Documents
from puffer_core.documents.columns import Columns
from puffer_core.documents.formats import format_of
from puffer_core.documents.rows import select, weave

__all__ = ["Columns", "DocumentFile", "Documents", "open_documents", "select", "weave"]


def open_documents(open_file: Callable[[], pa.NativeFile], name: str) -> DocumentFile:
    """`name` decides the format and stands in messages. Only that format's libraries are imported."""
    format_of(name)
    file = open_file()
    try:
        from puffer_core.documents.parquet import ParquetFile

        return ParquetFile(file, name)
    except BaseException:
        file.close()
        raise
