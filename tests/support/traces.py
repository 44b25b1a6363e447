"""Searches every object of a corpus for a text, through whatever compresses or encodes it."""

import gzip

import fsspec
import pyarrow as pa
import pyarrow.parquet as pq
import zstandard


def _readable(data):
    if data[:4] == b"PAR1":
        table = pq.ParquetFile(pa.BufferReader(data)).read()
        return data + repr(table.to_pylist()).encode()
    if data[:2] == b"\x1f\x8b":
        return gzip.decompress(data)
    if data[:4] == b"\x28\xb5\x2f\xfd":
        return zstandard.ZstdDecompressor().stream_reader(data, read_across_frames=True).read()
    return data


def holding(text, url, options=None):
    """The paths of the objects that hold the start, the middle or the end of `text`."""
    system, root = fsspec.url_to_fs(str(url), **(options or {}), use_listings_cache=False)
    pieces = [text[at : at + 40].encode() for at in (0, len(text) // 2, len(text) - 40)]
    stored = {path[len(root) + 1 :]: _readable(data) for path, data in system.cat(system.find(root)).items()}
    return sorted(path for path, data in stored.items() if any(piece in data for piece in pieces))
