"""Open a user's file, whatever its format."""

from collections.abc import Callable

import pyarrow as pa

from puffer_core.documents.base import DocumentFile, Documents
from puffer_core.documents.columns import Columns
from puffer_core.documents.formats import format_of
from puffer_core.documents.json.companions import open_companion
from puffer_core.documents.rows import select, weave

__all__ = ["Columns", "DocumentFile", "Documents", "open_documents", "select", "weave"]


def open_documents(
    open_file: Callable[[], pa.NativeFile], name: str, rows: int | None = None
) -> DocumentFile:
    """`name` decides the format and stands in messages. Only that format's libraries are imported.

    Give `rows` for a file of quarantined rows. Its first bad line may start as a JSON array does.
    """
    kind, codec = format_of(name)
    file = open_file()
    try:
        match kind:
            case "parquet":
                from puffer_core.documents.parquet.file import ParquetFile

                return ParquetFile(file, name, open_file)
            case "arrow":
                from puffer_core.documents.arrow.file import ArrowFile

                return ArrowFile(file, name)
            case "json":
                from puffer_core.documents.json.file import JsonFile

                return open_companion(file, name) or JsonFile(file, name, codec, rows)
            case "wet":
                from puffer_core.documents.wet.file import WetFile

                return WetFile(file, name, codec)
    except BaseException:
        file.close()
        raise
