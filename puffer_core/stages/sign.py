"""Stage: read a slice of files and sign their documents."""

import threading
from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import xxhash

from puffer_core.documents.files import DocumentFile, open_documents
from puffer_core.errors import UsageError
from puffer_core.index.arrays import Array
from puffer_core.index.signature_files import ranks_of
from puffer_core.options import Scorer
from puffer_core.stages.chunks import Batch, ChunkWriter, SignedChunk, problem_column
from puffer_core.stages.ingest_job import IngestJob
from puffer_core.stages.job import Stage
from puffer_core.stages.plan import weight_of
from puffer_core.stages.release.inputs import SMALL_INPUT, Opened, open_input
from puffer_core.stages.release.records import FileRecord
from puffer_core.threads import chained, in_background, in_order, share_of

Records = tuple[DocumentFile, pa.Table, int]  # a batch of a file's records, and its first row

KEYS_FILE = "keys"  # the one "file" of a release that came as keys
_EXPANSION = 8  # a generous guess at decoded bytes for each stored byte
_BATCHES_AHEAD = 3
_scoring = threading.Lock()  # a user's model is rarely safe to call from two threads


class SignedSlice(msgspec.Struct, frozen=True):
    files: list[FileRecord]
    chunks: list[SignedChunk]
    device: str


def sign(job: IngestJob, shard: int, threads: int) -> SignedSlice:
    attempt, reading = job.attempt, job.plan.reading
    start, stop = job.plan.slices[shard]
    # One reader feeds several signers, and a slice that outweighs the others gets more of them.
    share = share_of(job.file_workers, weight_of(job.plan.files[start:stop]), job.plan.weight)
    threads = max(threads, share)
    files: dict[int, FileRecord] = {}

    def sign_batch(item: Records) -> Batch:
        file, records, first_row = item
        texts, ids, scores, problems = file.extract(
            records, first_row, reading.columns, reading.bad_rows != "error"
        )
        if reading.quality_function:
            scores = _score(job.scorer, texts)
        ranks = None if scores is None else ranks_of(scores)
        return Batch(*attempt.signer.sign(texts), ranks, ids, problem_column(problems, len(texts)))

    chunks = ChunkWriter(attempt, threads)
    for batch in in_order(sign_batch, _read(job, range(start, stop), threads, files), threads):
        chunks.add(batch)
        job.advance(SIGN.name, len(batch.keys), None)
    return SignedSlice([files[at] for at in range(start, stop)], chunks.flush(), attempt.signer.device)


def sign_keys(job: IngestJob, batches: Iterable[Any]) -> SignedSlice:
    """Stands in for `sign` when the keys were computed elsewhere."""
    chunks, digest, rows = ChunkWriter(job.attempt, job.attempt.workers), xxhash.xxh3_128(), 0
    with ThreadPoolExecutor(1) as hasher:
        for batch in batches:
            _require_keys(batch, job.rule.bands)
            # A caller may fill the same array again for its next batch.
            keys = np.array(batch, order="C", copy=None if isinstance(batches, list) else True)
            hasher.submit(digest.update, keys.data)
            rows += len(keys)
            chunks.add(Batch(keys, np.empty((len(keys), 0), np.uint8)))
            job.advance(SIGN.name, len(keys), None)
        signed = chunks.flush()
    return SignedSlice([FileRecord(KEYS_FILE, None, digest.hexdigest(), rows)], signed, "cpu")


def _require_keys(keys: object, bands: int) -> None:
    if not isinstance(keys, np.ndarray) or keys.dtype != np.uint64 or keys.shape[1:] != (bands,):
        found = f"{keys.dtype} of shape {keys.shape}" if isinstance(keys, np.ndarray) else type(keys).__name__
        raise UsageError(f"Keys must be uint64 arrays of shape (documents, {bands}); got {found}.")


def _read(job: IngestJob, numbers: range, threads: int, files: dict[int, FileRecord]) -> Iterator[Records]:
    """Adds each file to `files` once it has been read."""
    attempt, plan, sources = job.attempt, job.plan, job.site.sources
    batch_bytes = attempt.fits(16, attempt.signer.batch_bytes)
    # Short texts are outweighed by their signatures.
    most_rows = attempt.fits(8 * (8 * job.rule.bands + job.rule.signature_bytes), 1 << 20)
    is_small = (
        job.writes_files
        and sum(file.source.size for file in plan.files) * _EXPANSION < attempt.budget.memory // 4
    )

    def read_file(number: int, content: Opened) -> Generator[Records, None, None]:
        path, source = plan.files[number].path, plan.files[number].source
        held = is_small and attempt.scratch.reserve(source.size)
        tables: list[pa.Table] = []
        rows = 0
        digest = in_background(content.digest) if source.size > SMALL_INPUT else content.digest
        with open_documents(content.open, path) as file:
            file.require(plan.reading.columns)
            for records in file.records(batch_bytes, None if held else plan.reading.columns):
                held = held and attempt.scratch.reserve(records.nbytes)
                tables = [*tables, records] if held else []
                for first in range(0, len(records), most_rows):
                    yield file, records.slice(first, most_rows), rows + first
                rows += len(records)
        if held:
            job.decoded[number] = file, tables
        files[number] = FileRecord(path, source, digest(), rows)

    ahead = min(len(numbers), attempt.fits(4 * SMALL_INPUT, job.store.concurrency))
    contents = in_order(lambda number: open_input(sources, plan.files[number].source), numbers, ahead)
    # A small release is one slice, which a single reader could not keep busy.
    readers = min(len(numbers), threads) if is_small else 1
    return chained(map(read_file, numbers, contents), readers, _BATCHES_AHEAD)


def _score(scorer: Scorer | None, texts: pa.Array) -> Array:
    if scorer is None:
        raise UsageError("This release is scored by a function, and none was passed.")
    encoded = texts.cast(pa.large_binary()).to_pylist()
    with _scoring:
        returned = scorer([(text or b"").decode(errors="replace") for text in encoded])
    try:
        scores = np.asarray(returned, np.float64)
    except (TypeError, ValueError) as error:
        raise UsageError(f"The quality function must return numbers: {error}") from error
    if scores.shape != (len(texts),):
        raise UsageError(
            f"The quality function gave shape {scores.shape} for {len(texts)} texts: one score each."
        )
    return scores


SIGN = Stage(
    "sign", SignedSlice, lambda job: len(job.plan.slices), sign, workers=lambda job: job.file_workers
)


def signed_chunks(job: IngestJob) -> list[SignedChunk]:
    return [chunk for signed in job.outputs(SIGN) for chunk in signed.chunks]


def documents_of(job: IngestJob) -> int:
    return sum(signed.chunk.documents for signed in signed_chunks(job))
