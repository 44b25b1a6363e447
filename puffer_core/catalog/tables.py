"""The corpus's own Parquet files."""

from collections.abc import Sequence
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from puffer_core.storage import Blob, Store


def parquet_options(schema: pa.Schema) -> dict[str, Any]:
    """Dictionary columns read back as plain strings."""
    return {
        "compression": "zstd",
        "use_dictionary": [field.name for field in schema if pa.types.is_dictionary(field.type)],
        "column_encoding": {f.name: "DELTA_BINARY_PACKED" for f in schema if pa.types.is_integer(f.type)},
        "write_statistics": False,
        "store_schema": False,
    }


def put_table(store: Store, path: str, table: pa.Table) -> Blob:
    buffer = pa.BufferOutputStream()
    pq.write_table(table, buffer, **parquet_options(table.schema))
    return store.put(path, buffer.getvalue())


def read_table(store: Store, blob: Blob, columns: Sequence[str] | None = None) -> pa.Table:
    return pq.ParquetFile(pa.BufferReader(store.read_blob(blob))).read(columns, use_threads=False)


def scan_column(store: Store, blob: Blob, name: str) -> pa.ChunkedArray | None:
    """Reads that column's bytes alone, and so cannot hold them against the file's digest."""
    try:
        with store.open(blob.path) as file:
            table = pq.ParquetFile(file).read([name], use_threads=False)
    except (pa.ArrowException, OSError):
        table = read_table(store, blob, [name])
    return table[name] if table.num_columns else None
