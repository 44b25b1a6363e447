"""Encodes one row group the way a given Parquet file stores its columns."""

from collections.abc import Iterator

import pyarrow as pa
import pyarrow.parquet as pq

from puffer_core.documents.arrays import POOL
from puffer_core.documents.packing import packed
from puffer_core.documents.row_sizes import value_bytes

LONG_VALUE_BYTES = 256
CODECS = {"NONE", "SNAPPY", "GZIP", "BROTLI", "LZ4", "ZSTD"}
# pyarrow calls Hadoop's deprecated LZ4 framing UNKNOWN, and writes only the standard one.
CODEC_NAMES = {"UNCOMPRESSED": "NONE", "UNKNOWN": "LZ4"}
# A file does not record its level, and Arrow's defaults for these two are several times slower.
LEVELS = {"GZIP": 4, "BROTLI": 4}
# Row groups hold the codecs. A file with none lists them after its writer's name, for rows that come back.
CODECS_NOTE = " with codecs "


def codecs_of(metadata: pq.FileMetaData) -> list[str]:
    """One for each column."""
    columns = range(metadata.num_columns)
    if metadata.num_row_groups:
        stored = [metadata.row_group(0).column(index).compression for index in columns]
        return [CODEC_NAMES.get(codec, codec) for codec in stored]
    listed = metadata.created_by.rpartition(CODECS_NOTE)[2].split(",")
    return listed if len(listed) == len(columns) and CODECS.issuperset(listed) else ["NONE"] * len(columns)


class GroupEncoder:
    """Turns rows into a row group like those of the file with `metadata`. Any thread may call it."""

    def __init__(self, metadata: pq.FileMetaData, codecs: list[str]) -> None:
        leaves = [metadata.schema.column(index) for index in range(metadata.num_columns)]
        types = {(leaf.physical_type, leaf.logical_type.type) for leaf in leaves}
        self._paths = [leaf.path for leaf in leaves]
        self._options = {
            **_compression(dict(zip(self._paths, codecs, strict=True))),
            "use_deprecated_int96_timestamps": ("INT96", "NONE") in types
            and ("INT64", "TIMESTAMP") not in types,
            "store_decimal_as_integer": bool({("INT32", "DECIMAL"), ("INT64", "DECIMAL")} & types),
            "use_compliant_nested_type": False,  # keeps the names that list items have
            "data_page_version": "1.0",  # which every reader knows
            "store_schema": False,
            "memory_pool": POOL,
            # The joiner moves pages alone, and would leave an index pointing at the wrong bytes.
            "write_page_index": False,
            "write_batch_size": 128,
        }

    def __call__(self, records: pa.Table) -> pa.Buffer:
        """A whole file that holds `records` as one row group."""
        batch = packed(records)
        long = tuple(
            f"{path}."
            for name, column in zip(batch.column_names, batch.columns, strict=True)
            for path in _long_fields(name, column)
        )
        short = [path for path in self._paths if not f"{path}.".startswith(long)]
        file = pa.BufferOutputStream(POOL)
        with pq.ParquetWriter(
            file, records.schema, use_dictionary=short, write_statistics=short, **self._options
        ) as writer:
            writer.write_batch(batch)
        return file.getvalue()


def _compression(codecs: dict[str, str]) -> dict[str, object]:
    if len(used := set(codecs.values())) == 1:
        return {"compression": (codec := used.pop()), "compression_level": LEVELS.get(codec)}
    levels = {path: LEVELS[codec] for path, codec in codecs.items() if codec in LEVELS}
    return {"compression": codecs, "compression_level": levels}


def _long_fields(path: str, values: pa.Array) -> Iterator[str]:
    """Where a dictionary and statistics would cost time and serve nobody."""
    is_plain = not pa.types.is_dictionary(values.type)
    if pa.types.is_struct(values.type):
        for field, child in zip(values.type, values.flatten(), strict=True):
            yield from _long_fields(f"{path}.{field.name}", child)
    elif is_plain and value_bytes(values).sum() > LONG_VALUE_BYTES * len(values):
        yield path
