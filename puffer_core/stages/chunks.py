"""Gathers signed documents into chunks, and stores each: its sorted keys, its signatures and its ids."""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa

from puffer_core.arrays import Array, Keys, concatenated
from puffer_core.catalog.fingerprints import fingerprints
from puffer_core.catalog.records import Chunk, IdType
from puffer_core.catalog.tables import put_table
from puffer_core.documents.arrays import strings
from puffer_core.execution.job import Job
from puffer_core.index.copies import find_copies
from puffer_core.index.layout import Part, SignatureFile, has_identity_band
from puffer_core.index.runs import index_keys, run_type, sorted_bands
from puffer_core.index.signature_files import write_signatures
from puffer_core.storage import Blob
from puffer_core.threads import on_threads

_ID_BYTES = 100


class Batch(NamedTuple):
    """Signed documents. Each field has one element for each."""

    keys: Keys
    signatures: Array
    ranks: Keys | None = None
    ids: pa.Array | None = None
    problems: pa.Array | None = None

    def part(self, start: int, stop: int) -> "Batch":
        return Batch(*(None if column is None else column[start:stop] for column in self))  # type: ignore[arg-type]


class SignedChunk(msgspec.Struct, frozen=True):
    """Where the parts of one chunk have been put."""

    chunk: Chunk
    run: Part
    signatures: SignatureFile | None
    empty: int
    id_type: IdType | None
    copies: Blob | None  # in scratch: see `index.copies`


class ChunkWriter:
    """Takes batches in order, and stores a chunk whenever they fill its share of the memory."""

    def __init__(self, job: Job[Any], threads: int) -> None:
        self._job, self._threads, self._new_path = job, threads, job.transaction.new_path
        self._capacity = job.budget.chunk_documents(job.rule)
        self._id_room = self._capacity * _ID_BYTES
        self._batches: list[Batch] = []
        self._documents = self._id_bytes = 0
        self._chunks: list[SignedChunk] = []

    def add(self, batch: Batch) -> None:
        start = 0
        while start < len(batch.keys):
            part = batch.part(start, start + self._capacity - self._documents)
            self._batches.append(part)
            self._documents += len(part.keys)
            self._id_bytes += 0 if part.ids is None else part.ids.nbytes
            start += len(part.keys)
            if self._documents == self._capacity or self._id_bytes > self._id_room:
                self.flush()

    def flush(self) -> list[SignedChunk]:
        """Store what has gathered. Returns every chunk so far."""
        if self._batches:
            self._chunks.append(self._store())
            self._batches, self._documents, self._id_bytes = [], 0, 0
            self._job.budget.tidy()
        return self._chunks

    def _store(self) -> SignedChunk:
        batches = self._batches
        signatures = concatenated([batch.signatures for batch in batches])
        keys = index_keys(self._job.rule, concatenated([batch.keys for batch in batches]), signatures)
        ranked = [batch.ranks for batch in batches if batch.ranks is not None]
        ranks = concatenated(ranked) if ranked else None
        kinds = {batch.ids.type for batch in batches if batch.ids is not None}
        id_type: IdType | None = None if not kinds else "int" if kinds == {pa.int64()} else "string"
        quarantined = sum(len(b.problems) - b.problems.null_count for b in batches if b.problems is not None)
        writes: list[Callable[[], Any]] = [
            partial(self._store_run, keys, ranks),
            partial(self._store_signatures, signatures, ranks),
            partial(self._store_ids, id_type, quarantined),
            partial(self._store_copies, keys, ranks),
        ]
        run, stored, ids, copies = on_threads(operator.call, writes, len(writes) if self._threads > 1 else 1)
        keyless = np.flatnonzero(keys[0] == 0)
        empty = int((~keys[:, keyless].any(axis=0)).sum()) - quarantined
        return SignedChunk(Chunk(self._documents, ids, quarantined), run, stored, empty, id_type, copies)

    def _store_run(self, keys: Keys, ranks: Keys | None) -> Part:
        path = self._new_path("work", "run-*")
        size = keys.size * (8 + run_type(ranks is not None).itemsize)
        return self._job.scratch.put(path, sorted_bands(keys, ranks, self._threads), size)

    def _store_copies(self, keys: Keys, ranks: Keys | None) -> Blob | None:
        if not (has_identity_band(self._job.rule) and len(copies := find_copies(keys[-1], ranks))):
            return None
        return self._job.scratch.put_bytes(self._new_path("work", "copies-*"), copies.view(np.uint8))

    def _store_signatures(self, signatures: Array, ranks: Keys | None) -> SignatureFile | None:
        if not signatures.shape[1] and ranks is None:
            return None
        path = self._new_path("index", "signatures-*")
        return write_signatures(self._job.store, path, signatures, ranks)

    def _store_ids(self, id_type: IdType | None, quarantined: int) -> Blob | None:
        if not id_type and not quarantined:
            return None
        batches = self._batches
        columns = {
            "id": self._column([b.ids for b in batches], pa.int64() if id_type == "int" else pa.string()),
            "problem": self._column([batch.problems for batch in batches], pa.string()),
        }
        if id_type == "string":
            columns["fingerprint"] = fingerprints(columns["id"])
        return put_table(self._job.store, self._new_path("releases", "ids-*.parquet"), pa.table(columns))

    def _column(self, arrays: list[pa.Array | None], kind: pa.DataType) -> pa.ChunkedArray:
        def conformed(array: pa.Array | None, batch: Batch) -> pa.Array:
            if array is None:
                return pa.nulls(len(batch.keys), kind)
            return array if array.type == kind else array.cast(kind)

        return pa.chunked_array(map(conformed, arrays, self._batches), kind)


def problem_column(problems: dict[int, str], rows: int) -> pa.Array | None:
    return strings([problems.get(row) for row in range(rows)]) if problems else None
