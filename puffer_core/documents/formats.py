"""A file's format and codec, which its name decides."""

import re
from typing import Literal, NamedTuple

from puffer_core.errors import InputError

Kind = Literal["parquet", "arrow", "json", "wet"]

KINDS: dict[str, Kind] = {
    "parquet": "parquet",
    "parq": "parquet",
    "pq": "parquet",
    "arrow": "arrow",
    "arrows": "arrow",
    "feather": "arrow",
    "ipc": "arrow",
    "jsonl": "json",
    "ndjson": "json",
    "json": "json",
    "wet": "wet",
}
CODECS = {"gz": "gzip", "gzip": "gzip", "zst": "zstd", "zstd": "zstd", "bz2": "bz2", "snappy": "snappy"}
# What `datasets` saves beside its Arrow files, each with a key that shows it to be that.
DATASET_FILES = {"state.json": "_data_files", "dataset_info.json": "features", "dataset_dict.json": "splits"}
ENDING = re.compile(rf"\.({'|'.join(KINDS)})(?:\.({'|'.join(CODECS)}))?\Z")


class Format(NamedTuple):
    """How a file is read. `codec` is the compression around the whole file, if any."""

    kind: Kind
    codec: str | None


def format_of(name: str) -> Format:
    if ending := ENDING.search(name.lower()):
        kind, codec = KINDS[ending[1]], CODECS.get(ending[2])
        # `.parquet.gzip` names the codec of the pages inside, not a wrapper around the file.
        if kind == "parquet" or codec is None:
            return Format(kind, None)
        if kind != "arrow" and codec != "snappy":
            return Format(kind, codec)
    raise InputError(
        f"{name!r} is not in a format that can be read. A name must end in .parquet, .arrow, .jsonl, "
        ".ndjson, .json or .wet; the last four may add .gz, .zst or .bz2. "
        "Rename the file, or choose the others with a glob."
    )
