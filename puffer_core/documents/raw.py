"""Formats whose records are runs of a file's own bytes, which go out exactly as they came in."""

from collections.abc import Iterator
from contextlib import AbstractContextManager

import pyarrow as pa

from puffer_core.documents.arrays import bytes_of, offsets_of, one_chunk
from puffer_core.documents.base import DocumentFile, RecordWriter, Sink
from puffer_core.documents.compression import DECODER_ERRORS, compress, decompress
from puffer_core.documents.writing import GroupWriter
from puffer_core.threads import Workers


class RawFile(DocumentFile):
    """A JSON or WET file. The column `raw` of its records holds each row's bytes."""

    schema: pa.Schema
    decoder_errors = (*DocumentFile.decoder_errors, *DECODER_ERRORS)

    def __init__(self, file: pa.NativeFile, name: str, codec: str | None) -> None:
        super().__init__(file, name)
        self._codec = codec

    def _content(self, piece_bytes: int) -> Iterator[bytes]:
        yield from decompress(self._file, self._codec, max(piece_bytes, 1))

    def writer(self, sink: Sink, workers: Workers) -> AbstractContextManager[RecordWriter]:
        return GroupWriter(self._encode, sink.write, workers).open(self.schema)

    def _encode(self, records: pa.Table) -> bytes | memoryview:
        raw = one_chunk(records["raw"])
        offsets = offsets_of(raw)
        return compress(bytes_of(raw)[offsets[0] : offsets[-1]].data, self._codec)
