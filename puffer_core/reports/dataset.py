"""The kept rows of a corpus, or of a snapshot, for a program to read."""

from collections import defaultdict

import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.fs
import pyarrow.parquet as pq

from puffer_core.catalog.snapshots import ListedFile
from puffer_core.documents.formats import format_of
from puffer_core.errors import UsageError
from puffer_core.storage import Store

_ARROW_FILE = b"ARROW1"


def dataset_of(store: Store, files: list[ListedFile]) -> ds.Dataset:
    if other := next((file for file in files if format_of(file.path).kind not in ("parquet", "arrow")), None):
        raise UsageError(
            f"A dataset takes Parquet and Arrow, and {other.release} has {other.path}. "
            "Pass the URLs that `files` lists to a reader of that format."
        )

    def inspect(file: ListedFile) -> tuple[str, pa.Schema]:
        with store.open(file.blob.path) as opened:
            if format_of(file.path).kind == "parquet":
                return "parquet", pq.read_schema(opened)
            is_file = opened.read(len(_ARROW_FILE)) == _ARROW_FILE
            opened.seek(0)
            return (
                ("ipc", pa.ipc.open_file(opened).schema)
                if is_file
                else ("stream", pa.ipc.open_stream(opened).schema)
            )

    inspected = store.each(inspect, files)
    schema = _unified([schema for _, schema in inspected])
    release = "release"  # the name of the added column, which must not be that of a user's
    while release in schema.names:
        release = f"puffer_{release}"
    schema = schema.append(pa.field(release, pa.string()))
    by_kind = defaultdict(list)
    for file, (kind, _) in zip(files, inspected, strict=True):
        by_kind[kind].append(file)

    def as_dataset(kind: str, some: list[ListedFile]) -> ds.Dataset:
        system, paths = store.arrow_files([file.blob.path for file in some])
        # Hugging Face `datasets` saves streams. Arrow cannot scan them, so they are mapped or read whole.
        if kind == "stream":
            sources = (
                pa.memory_map(path) if system is None else store.open(f.blob.path)
                for f, path in zip(some, paths, strict=True)
            )
            tables = [pa.ipc.open_stream(source).read_all() for source in sources]
            return ds.InMemoryDataset(
                [_conformed(t, schema, release, f.release) for t, f in zip(tables, some, strict=True)]
            )
        wrapped = (
            pyarrow.fs.PyFileSystem(pyarrow.fs.FSSpecHandler(system))
            if system
            else pyarrow.fs.LocalFileSystem()
        )
        form = ds.ParquetFileFormat() if kind == "parquet" else ds.IpcFileFormat()
        partitions = [ds.field(release) == file.release for file in some]
        return ds.FileSystemDataset.from_paths(paths, schema, form, wrapped, partitions)

    parts = [as_dataset(*item) for item in by_kind.items()] or [ds.dataset(schema.empty_table())]
    return parts[0] if len(parts) == 1 else ds.dataset(parts, schema)


def _unified(schemas: list[pa.Schema]) -> pa.Schema:
    """Every column of any file, in its widest type. One that is text in some files is text in all."""
    kinds: dict[str, dict[pa.DataType, None]] = defaultdict(dict)
    for schema in schemas:
        for field in schema:
            kinds[field.name][field.type] = None

    def widest(name: str) -> pa.Field:
        try:
            return pa.unify_schemas(
                [pa.schema([(name, kind)]) for kind in kinds[name]], promote_options="permissive"
            )[0]
        except (pa.ArrowTypeError, pa.ArrowInvalid) as error:
            if any(map(pa.types.is_nested, kinds[name])):
                raise UsageError(f"The releases disagree on what column {name!r} holds: {error}") from None
            return pa.field(name, pa.large_string())

    return pa.schema(map(widest, kinds))


def _conformed(table: pa.Table, schema: pa.Schema, column: str, release: str) -> pa.Table:
    """`table` with the columns of `schema`, and the name of its `release` in `column`."""
    table = table.append_column(column, pa.repeat(release, len(table)))
    columns = [
        table[f.name] if f.name in table.column_names else pa.nulls(len(table), f.type) for f in schema
    ]
    return pa.table(columns, schema.names).cast(schema)
