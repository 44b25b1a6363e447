"""Every input row's fate, kept copy and cluster size, as a job that any runner can share out.

link    follows each removed document's witnesses to its kept copy, and sorts the pairs by that copy
count   takes a range of kept copies, and sends each member of a cluster its size and the copy's id
label   takes a slice of files, and writes their labels
"""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from puffer_core.arrays import Array, Indices, between, runs_of, starts_of_runs
from puffer_core.catalog.fates import KEPT, QUARANTINED
from puffer_core.catalog.manifest import Manifest, Snapshot
from puffer_core.catalog.records import overlapping
from puffer_core.catalog.removals import named, places_of
from puffer_core.catalog.tables import parquet_options
from puffer_core.documents.arrays import to_arrow, to_numpy
from puffer_core.execution.budget import Budget
from puffer_core.execution.driver import Operation
from puffer_core.execution.job import Cut, Job, Stage, Step, task_count
from puffer_core.execution.session import Session
from puffer_core.execution.transaction import Transaction
from puffer_core.index.layout import Part
from puffer_core.index.numbering import Numbering
from puffer_core.index.sorting import sorting_order
from puffer_core.options import LabelsOptions, locations
from puffer_core.reports.clusters import Clusters
from puffer_core.reports.output import output_store, require_unused
from puffer_core.reports.results import LabelsReport
from puffer_core.reports.rows import EXCLUDED, FATE_NAMES, RowReader
from puffer_core.reports.unpublished import InputScanner
from puffer_core.stages.spill import Spill, read_spilled, spans_of
from puffer_core.storage import Blob
from puffer_core.threads import checkpoint, in_order

_NUMBER = np.dtype("<u8")
# A document of a cluster, its kept copy, the cluster's size, and the kept copy's id.
_MEMBERS = pa.schema(
    [("member", pa.int64()), ("root", pa.int64()), ("copies", pa.int64()), ("id", pa.string())]
)
_PIECE_ROWS = 1 << 15
_TASK_DOCUMENTS = 4_000_000


class LabelsPlan(msgspec.Struct, frozen=True):
    """What every task of the job needs to know."""

    output: str
    snapshot: Snapshot | None
    inputs_at: list[str]


class MemberFile(msgspec.Struct, frozen=True):
    """A working file of `_MEMBERS` rows, sorted by member, in pieces that can be read separately."""

    blob: Blob
    pieces: list[tuple[int, int, int, int]]  # the first and last member of each, and its range of bytes


class LabelsJob(Job[LabelsPlan]):
    """The three stages, and what they share within one process."""

    plan_type, pipeline = LabelsPlan, (Step("link", None), Step("count", "keys"), Step("label", "files"))
    stages: ClassVar[dict[str, Stage[Any]]]

    def task_counts(self, at_least: int) -> dict[Cut, int]:
        return dict.fromkeys(
            ("keys", "files"), task_count(self.numbering.documents, _TASK_DOCUMENTS, at_least)
        )

    @cached_property
    def reader(self) -> RowReader:
        return RowReader(self.session, self.base, self.plan.snapshot, self.budget.memory // 16)

    @cached_property
    def scanner(self) -> InputScanner | None:
        """None if every release publishes, since the stored marks then name every excluded row."""
        ledger = self.reader.ledger
        is_needed = not all(release.publishes for release in ledger.head.releases)
        return InputScanner(ledger, self.base, self.plan.inputs_at) if is_needed else None

    @cached_property
    def numbering(self) -> Numbering:
        return Numbering(self.reader.ledger.head.releases)

    @cached_property
    def slices(self) -> list[tuple[int, range]]:
        """The shards of `label`: a release's commit, and the numbers of some of its files."""
        ledger, releases = self.reader.ledger, self.reader.releases
        return [(r.commit, files) for r in releases for files, _ in ledger.record(r.commit).slices()]


def link(job: LabelsJob, shard: int, threads: int) -> list[Part]:
    spill, ledger = Spill(job, _NUMBER), job.reader.ledger
    clusters = Clusters(ledger, list(ledger.releases), with_sizes=False)
    for commit in ledger.releases:
        for members, roots in clusters.members(commit):
            spill.add(roots.astype(_NUMBER), members.view(_NUMBER))
    return spill.flush()


def count(job: LabelsJob, shard: int, threads: int) -> list[MemberFile]:
    (parts,), numbering = job.outputs(LINK), job.numbering

    def ids_of(roots: Indices) -> Iterator[pa.Array]:
        for index, run in runs_of(numbering.release_of(roots)):
            commit, positions = int(numbering.commits[index]), roots[run] - numbering.bases[index]
            starts = np.array(job.reader.ledger.record(commit).chunk_starts)
            for chunk, inner in runs_of(starts.searchsorted(positions, "right") - 1):
                ids = job.reader.ids(commit, *starts[chunk : chunk + 2].tolist())
                yield from ids.take(to_arrow(positions[inner] - starts[chunk])).chunks

    def send(batch: Any) -> MemberFile:
        roots, removed = batch.keys.view(np.int64), batch.values.view(np.int64)
        starts = starts_of_runs(roots)
        distinct, cluster = roots[starts], starts.cumsum() - 1
        members, cluster = np.append(removed, distinct), np.append(cluster, np.arange(len(distinct)))
        cluster, members = cluster[order := sorting_order(members)], members[order]
        ids = pa.concat_arrays(list(ids_of(distinct))).take(to_arrow(cluster))
        columns = [*map(to_arrow, (members, distinct[cluster], np.bincount(cluster)[cluster])), ids]
        table, pieces = pa.RecordBatch.from_arrays(columns, schema=_MEMBERS), []
        with job.store.writer(job.transaction.new_path("work", "spill-*")) as sink:
            for first in range(0, len(members), _PIECE_ROWS):
                start, piece = sink.tell(), table.slice(first, _PIECE_ROWS)
                sink.write(piece.serialize())
                pieces.append((int(members[first]), int(members[first + len(piece) - 1]), start, sink.tell()))
        return MemberFile(sink.blob, pieces)

    batches = read_spilled(job, parts, _NUMBER, spans_of(parts)[shard], job.budget.spilled_rows(64))
    return list(in_order(send, batches, threads))


class _Chunk(NamedTuple):
    """What the labels of one chunk are made from."""

    number: int
    start: int
    ids: pa.ChunkedArray
    clusters: pa.Table


def label(job: LabelsJob, shard: int, threads: int) -> list[int]:
    """Returns how many rows have each fate."""
    (commit, files), reader, step = job.slices[shard], job.reader, job.budget.spilled_rows(256)
    record, output = reader.ledger.record(commit), output_store(job.session, job.plan.output)
    file_starts, chunk_starts = record.file_starts, record.chunk_starts
    counts, chunk = np.zeros(len(FATE_NAMES), int), None
    for number in files:
        rows, (start, stop) = reader.rows(commit, number), file_starts[number : number + 2]
        if job.scanner:
            rows.fates[(rows.fates == KEPT) & job.scanner.caught(commit, number)] = EXCLUDED
        counts += np.bincount(rows.fates, minlength=len(counts))
        published_row = rows.published_rows
        path = f"{record.name}/{record.files[number].path}.parquet"
        with output.writer(path) as sink, _writer(sink) as writer:
            for at in overlapping(chunk_starts, start, stop):
                low, high = chunk_starts[at : at + 2]
                if not chunk or chunk.number != at:
                    job.budget.tidy()
                    chunk = _Chunk(at, low, reader.ids(commit, low, high), _received(job, commit, low, high))
                for first in range(max(start, low), min(stop, high), step):
                    checkpoint()
                    some = slice(first - start, min(first + step, stop, high) - start)
                    writer.write_table(
                        _labels(job, commit, first, rows.fates[some], published_row[some], chunk)
                    )
    job.session.monitor.advance("label", file_starts[files.stop] - file_starts[files.start], None)
    total: list[int] = counts.tolist()
    return total


def _received(job: LabelsJob, commit: int, start: int, stop: int) -> pa.Table:
    """What `count` sent to the documents at a range of positions."""
    low, high = (job.numbering.base_of(commit) + position for position in (start, stop))

    def read(sent: MemberFile) -> list[pa.RecordBatch]:
        ranges = [(begin, end) for first, last, begin, end in sent.pieces if first < high and low <= last]
        pieces = (
            job.store.read_ranges(sent.blob, ranges, sum(end - begin for begin, end in ranges))
            if ranges
            else ()
        )
        batches = (pa.ipc.read_record_batch(pa.py_buffer(piece), _MEMBERS) for piece in pieces)
        return [batch[between(to_numpy(batch["member"]), low, high - 1)] for batch in batches]

    everything = [sent for some in job.outputs(COUNT) for sent in some]
    batches = [batch for some in job.store.each(read, everything) for batch in some]
    return pa.Table.from_batches(batches, _MEMBERS).combine_chunks()


def _labels(
    job: LabelsJob, commit: int, first: int, fates: Array, published_row: Indices, chunk: _Chunk
) -> pa.Table:
    """The labels of consecutive documents of one file, from position `first`."""
    ledger, numbering, rows = job.reader.ledger, job.numbering, np.arange(len(fates))
    base, is_bad = numbering.base_of(commit) + first, fates == QUARANTINED
    clusters, ids = chunk.clusters, chunk.ids.slice(first - chunk.start, len(rows))
    members = to_numpy(clusters["member"]) - base
    received = np.flatnonzero((members >= 0) & (members < len(rows)))
    # A document that `count` sent nothing is its own kept copy, in a cluster of one.
    roots, copies, source = rows + base, np.ones(len(rows), np.int64), rows.copy()
    roots[members[received]], copies[members[received]] = (
        to_numpy(clusters[name])[received] for name in ("root", "copies")
    )
    source[members[received]] = len(rows) + np.arange(len(received))
    kept_ids = pa.concat_arrays([*ids.chunks, *clusters["id"].take(to_arrow(received)).chunks]).take(
        to_arrow(source)
    )

    # Turn each kept copy's number into its release, file and row.
    releases = numbering.release_of(roots)
    order = sorting_order(releases)
    groups = [
        (ledger.record(int(numbering.commits[index])), order[run]) for index, run in runs_of(releases[order])
    ]
    codes = np.empty(len(rows), np.int32)
    for code, (_, which) in enumerate(groups):
        codes[which] = code
    kept_file, kept_row = places_of(groups, roots - numbering.bases[releases])
    kept = [
        named(codes, [record.name for record, _ in groups]),
        kept_file,
        kept_row,
        kept_ids,
        to_arrow(copies),
    ]
    if is_bad.any():
        kept = [column.take(pa.array(rows, mask=is_bad)) for column in kept]
    record = ledger.record(commit)
    own = [named(np.zeros_like(codes), [record.name]), *places_of([(record, slice(None))], rows + first), ids]
    return pa.table(
        [*own, named(fates, FATE_NAMES), pa.array(published_row, mask=published_row < 0), *kept],
        schema=_LABELS,
    )


_NAME = pa.dictionary(pa.int32(), pa.string())
_PLACE = [("release", _NAME), ("file", _NAME), ("row", pa.int64()), ("id", pa.string())]
_LABELS = pa.schema(
    [
        *_PLACE,
        ("fate", _NAME),
        ("published_row", pa.int64()),
        *((f"kept_{name}", kind) for name, kind in _PLACE),
        ("copies", pa.int64()),
    ]
)

LINK = Stage("link", list[Part], lambda job: 1, link)
COUNT = Stage("count", list[MemberFile], lambda job: len(spans_of(job.outputs(LINK)[0])), count)
LABEL = Stage("label", list[int], lambda job: len(job.slices), label)
LabelsJob.stages = {"link": LINK, "count": COUNT, "label": LABEL}


def _writer(sink: Any) -> pq.ParquetWriter:
    return pq.ParquetWriter(sink, _LABELS, **parquet_options(_LABELS))


class Labels(Operation[LabelsReport]):
    """The operation behind `Corpus.labels`. It commits nothing, so to the driver it is a dry run."""

    job_type, dry_run = LabelsJob, True

    def __init__(self, session: Session, options: LabelsOptions) -> None:
        super().__init__(session, Budget.of(options))
        self._snapshot, self._output = options.snapshot, require_unused(session, *locations(options.output))
        self._inputs_at = [session.sources.normalise(place) for place in locations(options.inputs_at)]

    def resolve_existing(self, head: Manifest, job: Any) -> None:
        return None

    def plan(self, transaction: Transaction, head: Manifest, slots: int) -> Job[Any]:
        snapshot = head.require_snapshot(self._snapshot) if self._snapshot else None
        plan = LabelsPlan(self._output, snapshot, self._inputs_at)
        job = LabelsJob(transaction, plan, head.version, self.budget)
        if scanner := job.scanner:  # a missing input is an error before any label is written
            files = [(commit, number) for commit, numbers in job.slices for number in numbers]
            job.store.each(lambda file: scanner.source_of(*file), files)
        return job

    def apply(self, head: Manifest, job: LabelsJob) -> tuple[None, LabelsReport]:
        counts = np.sum([[0] * len(FATE_NAMES), *job.outputs(LABEL)], axis=0).tolist()
        return None, LabelsReport(
            output=self._output,
            files=sum(len(files) for _, files in job.slices),
            documents=sum(counts),
            fates=dict(zip(FATE_NAMES, counts, strict=True)),
            manifest_version=job.reader.ledger.head.version,
            seconds=job.seconds,
        )
