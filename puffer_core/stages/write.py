"""Stage: decide each document of a slice, then stage its kept rows and its removal list."""

import operator
from functools import partial

import msgspec
from msgspec.structs import replace

from puffer_core.index.witnesses import Witnesses
from puffer_core.stages.dedup import DEDUP, view_with_history
from puffer_core.stages.ingest_job import IngestJob
from puffer_core.stages.job import Stage
from puffer_core.stages.release.inputs import require_unchanged
from puffer_core.stages.release.records import Chunk, FileRecord, ReleaseRecord
from puffer_core.stages.release.removals import Fates, RemovalWriter
from puffer_core.stages.release.rewrite import Rewriter
from puffer_core.stages.screen import SCREEN
from puffer_core.stages.sign import SIGN, signed_chunks
from puffer_core.stages.spill import witnesses_among
from puffer_core.storage.caches import MemoryCache
from puffer_core.threads import on_threads, share_of
from puffer_core.version import __version__


class Written(msgspec.Struct, frozen=True):
    files: list[FileRecord]
    chunks: list[Chunk]


def write(job: IngestJob, shard: int, threads: int) -> Written:
    attempt, record, slices = job.attempt, signed_record(job), job.outputs(SIGN)
    first_file = sum(len(signed.files) for signed in slices[:shard])
    first_chunk = sum(len(signed.chunks) for signed in slices[:shard])
    chunk_numbers = range(first_chunk, first_chunk + len(slices[shard].chunks))
    pairs = [part for done in job.outputs(DEDUP) for part in done.pairs]
    pairs += [part for done in job.outputs(SCREEN) for part in done.pairs]
    view, entry = view_with_history(job)
    removals, starts = RemovalWriter(attempt, record, job.history), record.chunk_starts
    weight = sum(map(_weight, slices[shard].files))
    threads = max(threads, share_of(job.file_workers, weight, sum(map(_weight, record.files))))
    chosen = MemoryCache[Witnesses](threads)
    chunks: dict[int, Chunk] = {}
    files: dict[int, FileRecord] = {}

    def witnesses_of(number: int) -> Witnesses:
        first, count = view.numbering.base_of(entry.commit) + starts[number], record.chunks[number].documents
        return chosen.get(str(number), 1, partial(witnesses_among, attempt, view, pairs, first, count))

    def list_removals(number: int) -> None:
        if job.writes_files:
            fates.of_chunk(number)  # while its witnesses are at hand
        chunks[number] = removals.write(number, witnesses_of(number))
        attempt.tidy()

    def rewrite(number: int) -> None:
        file = record.files[number]
        if file.source and job.writes_files:
            rewriter = Rewriter(
                attempt, file, fates.of_file(number), share_of(threads, _weight(file), weight)
            )
            file = rewriter.from_input(file.source, job.decoded.pop(number, None))
        elif file.source:
            require_unchanged(job.site.sources, file, file.source)
        job.advance(WRITE.name, file.rows, starts[-1])
        files[number] = file

    fates = Fates(job.store, job.rule, record, witnesses_of)
    file_numbers = range(first_file, first_file + len(slices[shard].files))
    work = [partial(list_removals, number) for number in chunk_numbers]
    # Largest first, so that no thread is left with a large file at the end.
    work += [
        partial(rewrite, number) for number in sorted(file_numbers, key=lambda n: -_weight(record.files[n]))
    ]
    # A small release is in memory already, and its few files share the cores best by all running at once.
    on_threads(operator.call, work, 3 * threads if job.decoded and threads > 1 else threads)
    return Written([files[number] for number in file_numbers], [chunks[number] for number in chunk_numbers])


def _weight(file: FileRecord) -> int:
    return file.source.size if file.source else file.rows


WRITE = Stage(
    "write", Written, lambda job: len(job.plan.slices), write, (SCREEN,), lambda job: job.file_workers
)


def signed_record(job: IngestJob) -> ReleaseRecord:
    """The release's record, as far as signing settles it."""
    slices, chunks = job.outputs(SIGN), signed_chunks(job)
    id_types = {signed.id_type for signed in chunks}
    return ReleaseRecord(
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


def written_record(job: IngestJob) -> ReleaseRecord:
    written = job.outputs(WRITE)
    crowded = [done.crowded_keys for done in job.outputs(DEDUP)] + [
        d.crowded_keys for d in job.outputs(SCREEN)
    ]
    return replace(
        signed_record(job),
        files=[file for one in written for file in one.files],
        chunks=[chunk for one in written for chunk in one.chunks],
        screened=job.history.version,
        crowded_keys=sum(crowded),
        seconds=job.seconds,
    )
