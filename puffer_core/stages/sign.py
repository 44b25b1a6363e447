"""Stage: read a slice of files and sign their documents."""

import threading
from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import xxhash

from puffer_core.arrays import Array
from puffer_core.catalog.inputs import Opened, open_input
from puffer_core.catalog.records import FileRecord, ReleaseRecord
from puffer_core.catalog.tables import read_table
from puffer_core.documents.files import DocumentFile, open_documents
from puffer_core.errors import InputError, UsageError
from puffer_core.execution.job import Stage
from puffer_core.index.signature_files import ranks_of
from puffer_core.options import Scorer
from puffer_core.sizes import SIZES
from puffer_core.stages.change import ChangeJob
from puffer_core.stages.chunks import Batch, ChunkWriter, SignedChunk, problem_column
from puffer_core.stages.decoded import DecodedInputs
from puffer_core.stages.plan import IngestPlan
from puffer_core.threads import ITEMS_AHEAD, chained, checkpoint, in_background, in_order
from puffer_core.version import __version__

Records = tuple[DocumentFile, pa.Table, int]  # a batch of a file's records, and its first row

KEYS_FILE = "keys"  # the one "file" of a release that came as keys
_scoring = threading.Lock()  # a user's model is rarely safe to call from two threads


class SignedSlice(msgspec.Struct, frozen=True):
    """The files of one slice, and the chunks that their documents became."""

    files: list[FileRecord]
    chunks: list[SignedChunk]
    device: str


def sign(job: ChangeJob[IngestPlan], shard: int, threads: int) -> SignedSlice:
    if job.keys is not None:
        return _take_keys(job, job.keys)
    reading, (start, stop) = job.plan.reading, job.plan.slices[shard]
    files: dict[int, FileRecord] = {}

    def sign_batch(item: Records) -> Batch:
        file, records, first_row = item
        texts, ids, scores, problems = file.extract(
            records, first_row, reading.columns, reading.bad_rows != "error"
        )
        if reading.quality_function:
            scores = _score(job.scorer, texts)
        ranks = None if scores is None else ranks_of(scores)
        return Batch(*job.signer.sign(texts), ranks, ids, problem_column(problems, len(texts)))

    chunks = ChunkWriter(job, threads)
    with job.crew.at_work():
        for batch in in_order(sign_batch, _read(job, range(start, stop), files), job.crew):
            chunks.add(batch)
            job.session.monitor.advance(SIGN.name, len(batch.keys), None)
    return SignedSlice([files[at] for at in range(start, stop)], chunks.flush(), job.signer.device)


def _take_keys(job: ChangeJob[IngestPlan], batches: Iterable[Any]) -> SignedSlice:
    chunks, digest, rows = ChunkWriter(job, job.budget.threads), xxhash.xxh3_128(), 0
    with ThreadPoolExecutor(1) as hasher:
        for batch in batches:
            checkpoint()
            _require_keys(batch, job.rule.bands)
            # A caller may fill the same array again for its next batch.
            keys = np.array(batch, order="C", copy=None if isinstance(batches, list) else True)
            hasher.submit(digest.update, keys.data)
            rows += len(keys)
            chunks.add(Batch(keys, np.empty((len(keys), 0), np.uint8)))
            job.session.monitor.advance(SIGN.name, len(keys), None)
        signed = chunks.flush()
    return SignedSlice([FileRecord(KEYS_FILE, None, digest.hexdigest(), rows)], signed, "cpu")


def _require_keys(keys: object, bands: int) -> None:
    if not isinstance(keys, np.ndarray) or keys.dtype != np.uint64 or keys.shape[1:] != (bands,):
        found = f"{keys.dtype} of shape {keys.shape}" if isinstance(keys, np.ndarray) else type(keys).__name__
        raise UsageError(f"Keys must be uint64 arrays of shape (documents, {bands}); got {found}.")


def _read(job: ChangeJob[IngestPlan], numbers: range, files: dict[int, FileRecord]) -> Iterator[Records]:
    """Adds each file to `files` once it has been read."""
    plan, budget, decoded = job.plan, job.budget, job.once(DecodedInputs)
    batch_bytes, most_rows = budget.text_bytes(job.signer.batch_bytes), budget.signed_rows(job.rule)
    # Threads share out a slice's small files, or else the row groups of each large one.
    are_small = all(plan.files[number].source.size <= SIZES.small_input_bytes for number in numbers)
    across, within = (job.crew, 1) if are_small and numbers[1:] else (1, job.crew)

    def read_file(number: int, content: Opened) -> Generator[Records, None, None]:
        path, source, rows = plan.files[number].path, plan.files[number].source, 0
        digest = in_background(content.digest) if source.size > SIZES.small_input_bytes else content.digest
        with open_documents(content.open, path) as file:
            file.require(plan.reading.columns)
            for records in decoded.read(source, file, batch_bytes, plan.reading.columns, within):
                for first in range(0, len(records), most_rows):
                    yield file, records.slice(first, most_rows), rows + first
                rows += len(records)
        files[number] = FileRecord(path, source, digest(), rows)

    ahead = min(len(numbers), budget.items(4 * SIZES.small_input_bytes, job.store.concurrency))
    contents = in_order(lambda at: open_input(job.session.sources, plan.files[at].source), numbers, ahead)
    return chained(map(read_file, numbers, contents), across, ITEMS_AHEAD)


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


SIGN = Stage("sign", SignedSlice, lambda job: len(job.plan.slices), sign)


def signed_chunks(job: ChangeJob[IngestPlan]) -> list[SignedChunk]:
    return [chunk for signed in job.outputs(SIGN, 0) for chunk in signed.chunks]


def signed_record(job: ChangeJob[IngestPlan]) -> ReleaseRecord:
    """The release's record, as far as signing settles it."""
    slices, chunks = job.outputs(SIGN, 0), signed_chunks(job)
    id_types = {signed.id_type for signed in chunks}
    record = ReleaseRecord(
        name=job.plan.release,
        reading=job.plan.reading,
        files=[file for signed in slices for file in signed.files],
        chunks=[signed.chunk for signed in chunks],
        id_type="string" if "string" in id_types else "int" if "int" in id_types else None,
        empty=sum(signed.empty for signed in chunks),
        skipped=job.plan.skipped,
        device=", ".join(sorted({signed.device for signed in slices})),
        code_version=__version__,
        run_id=job.plan.run_id,
    )
    if record.quarantined == record.chunk_starts[-1] > 0 and (ids := record.chunks[0].ids):
        problem = read_table(job.store, ids, ["problem"])["problem"][0].as_py()
        path = next(file.path for file in record.files if file.rows)
        raise InputError(
            f"Every row of release {record.name!r} is bad, so nothing was ingested. The first: {path!r}, "
            f"{problem}. Check the columns that were named, and the format."
        )
    return record
