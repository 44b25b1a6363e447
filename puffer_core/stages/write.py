"""Stage: store the removal lists of a slice of a release, and stage each file whose rows have changed."""

import operator
from collections import Counter
from functools import cached_property, partial
from typing import Any, NamedTuple

import msgspec
import numpy as np

from puffer_core.catalog.fates import Fates
from puffer_core.catalog.manifest import OWN_RELEASE
from puffer_core.catalog.markers import agree, decode_marker, marker_of
from puffer_core.catalog.marks import NO_MARKS, Marks, joined
from puffer_core.catalog.paths import MARKER, data_path
from puffer_core.catalog.records import Chunk, FileRecord, ReleaseRecord, overlapping
from puffer_core.catalog.removals import Witnesses, write_removals
from puffer_core.catalog.tables import read_table
from puffer_core.errors import DamageError, InputError
from puffer_core.execution.job import Stage
from puffer_core.stages.change import ChangeJob, Finding
from puffer_core.stages.restage import Restaging
from puffer_core.stages.standing import Standing
from puffer_core.storage.caches import MemoryCache
from puffer_core.threads import on_threads


class Slice(NamedTuple):
    """Files of one release, and the chunks that hold the same documents."""

    commit: int
    files: range
    chunks: range
    weight: int


class Written(msgspec.Struct):
    """What one slice of a release has stored, for the release's new record."""

    commit: int
    files: dict[int, FileRecord] = {}  # by number, those whose record has changed
    chunks: dict[int, Chunk] = {}
    staged: list[int] = []  # the files that were written, or in a dry run would be
    missing: list[str] = []  # the inputs that were needed in vain
    moves: list[tuple[int, int, int, int]] = []  # documents restored, displaced, excluded and rewitnessed
    findings: list[Finding] = []


class _SliceWriter:
    """Writes the removal lists and the files of one slice. Several threads call it at once."""

    def __init__(self, job: ChangeJob[Any], part: Slice, threads: int) -> None:
        self.job, self.commit = job, part.commit
        self.record, self.written = job.record(part.commit), Written(part.commit)
        self._settled, self._caught = job.once(_settled), MemoryCache[Marks](threads)
        # Not a method, which would tie the writer and its fates in a cycle and keep both in memory.
        self._witnesses_of = partial(_witnesses, MemoryCache(threads), self._settled, part.commit)
        self._fates = Fates(job.store, job.rule, self.record, self._witnesses_of)
        self._old_fates = Fates(job.store, job.rule, self.record, partial(job.stored_witnesses, part.commit))
        self._new = (
            job.gate if part.commit == job.newcomer else job.gate.of(job.plan.unmet.get(part.commit, ()))
        )
        self._file_starts, self._chunk_starts = self.record.file_starts, self.record.chunk_starts
        self.changed = self._settled.round.changed.get(part.commit, set())

    def list_removals(self, number: int) -> None:
        job, old, new = self.job, self.job.stored_witnesses(self.commit, number), self._witnesses_of(number)
        self._fates.of_chunk(number)  # while its witnesses are at hand
        _, were, are = np.intersect1d(old.documents, new.documents, assume_unique=True, return_indices=True)
        moved = (old.commits[were] != new.commits[are]) | (old.positions[were] != new.positions[are])
        if moved.any() or len(old.documents) + len(new.documents) > 2 * len(were):
            path = job.transaction.new_path("releases", "removals-*.parquet")
            self.written.chunks[number] = write_removals(
                job.store, path, job.rule, self._record_of, number, new
            )
            self.written.moves.append((0, 0, 0, int(moved.sum())))
        job.budget.tidy()

    def write_file(self, number: int) -> None:
        job, file, written = self.job, self.record.files[number], self.written
        start, stop = self._file_starts[number : number + 2]
        chunks, is_new = overlapping(self._chunk_starts, start, stop), self.commit == job.newcomer
        caught = joined(map(self._caught_in, chunks)) if job.gate.exclusions else NO_MARKS
        caught = caught._replace(rows=caught.rows - start).only((start <= caught.rows) & (caught.rows < stop))
        may_change = (
            is_new or not self.changed.isdisjoint(chunks) or number in job.plan.rewrite.get(self.commit, ())
        )
        restaging = Restaging(job, self.commit, number, self._fates, self._old_fates)
        try:
            with job.crew.at_work():
                restaging.run(
                    caught, self._new, may_change, self._new.reads_rows and not is_new and self._is_in_place
                )
        except (DamageError, InputError, FileNotFoundError):
            # Another writer may have changed the file. Catching up with it will write this one again.
            if is_new or job.session.log.head().version == job.base.version:
                raise
            restaging.is_missing = True
        if restaging.file != file or restaging.is_staged:
            written.files[number] = restaging.file
        if (may_change or restaging.file != file) and not is_new:
            written.moves.append((*restaging.moves(), 0))
        written.staged += [number] * restaging.is_staged
        written.missing += [file.source.url if file.source else file.path] * restaging.is_missing
        if job.plan.watched and self.commit in job.plan.unmet:
            written.findings.append(self._finding(file, restaging))
        job.session.monitor.advance(WRITE.name, file.rows, job.once(_rows))

    @cached_property
    def _is_in_place(self) -> bool:
        """Whether the marker vouches for the published files, which spares reading each whole."""
        found = decode_marker(self.job.store.find(data_path(self.record.name, MARKER)))
        return agree(found, marker_of(self.job.releases[self.commit], self.record, 0))

    def _caught_in(self, number: int) -> Marks:
        """By position: the copies that the rounds found, and the ids that are listed."""

        def find() -> Marks:
            found, ids = [self._settled.caught(self.commit, number)], self.record.chunks[number].ids
            if self._new.by_id:  # a copy is found by a text's number, which is no entry of the list
                is_copy = np.isin(found[0].exclusions, [one.number for one in self._new.by_id])
                found[0] = found[0]._replace(entries=np.where(is_copy, -1, found[0].entries))
            if ids and self._new.by_id:
                listed = self._new.judge_ids(read_table(self.job.store, ids, ["id"])["id"])
                found.append(listed._replace(rows=listed.rows + self._chunk_starts[number]))
            return joined(found)

        return self._caught.get(str(number), 1, find)

    def _finding(self, file: FileRecord, restaging: Restaging) -> Finding:
        marks = restaging.marks.by(self.job.plan.watched)
        if not marks.erases.all():  # an audit is of what would be trained on
            marks = marks.only(restaging.stands(marks.rows))
        return Finding(
            entries=dict(Counter(marks.entries[marks.entries >= 0].tolist())),
            inputs=[file.source.url] if file.source and len(marks.rows) else [],
            files_with_column=int(bool(file.published_rows) and not restaging.lacking),
            files_without_column=int(bool(restaging.lacking)),
        )

    def _record_of(self, commit: int) -> ReleaseRecord:
        return self.job.record(self.commit if commit == OWN_RELEASE else commit)


def write(job: ChangeJob[Any], shard: int, threads: int) -> Written:
    slices = job.once(_slices)
    part = slices[shard]
    # How many of its files to write at once. `job.crew` then shares the threads among all open files.
    threads = max(threads, -(-job.budget.threads * part.weight // max(1, sum(one.weight for one in slices))))
    writer = _SliceWriter(job, part, threads)
    work = [partial(writer.list_removals, number) for number in part.chunks if number in writer.changed]
    # Largest first, so that no thread is left with a large file at the end.
    by_size = sorted(part.files, key=lambda number: -_weight(writer.record.files[number]))
    work += [partial(writer.write_file, number) for number in by_size]
    # One more keeps the cores busy while a file is being opened or closed.
    on_threads(operator.call, work, threads + (threads > 1))
    return writer.written


def _witnesses(cache: MemoryCache[Witnesses], settled: Standing, commit: int, number: int) -> Witnesses:
    return cache.get(str(number), 1, lambda: settled.witnesses(commit, number))


def _settled(job: ChangeJob[Any]) -> Standing:
    return Standing(job, job.after_rounds())


def _slices(job: ChangeJob[Any]) -> list[Slice]:
    """Those with something to write."""
    round, plan, slices = job.once(_settled).round, job.plan, []
    whole = {*plan.unmet, *filter(None, [job.newcomer])}
    for commit in sorted({*round.changed, *round.caught_in, *plan.rewrite, *plan.revisit, *whole}):
        record = job.record(commit)
        due_chunks = round.changed.get(commit, set()) | round.caught_in.get(commit, set())
        due_files = plan.rewrite.get(commit, set()) | plan.revisit.get(commit, set())
        for files, chunks in record.slices():
            if commit in whole or not (due_chunks.isdisjoint(chunks) and due_files.isdisjoint(files)):
                slices.append(Slice(commit, files, chunks, sum(_weight(record.files[at]) for at in files)))
    return slices


def _rows(job: ChangeJob[Any]) -> int:
    return sum(job.record(part.commit).files[at].rows for part in job.once(_slices) for at in part.files)


def _weight(file: FileRecord) -> int:
    return file.source.size if file.source else file.rows


WRITE = Stage("write", Written, lambda job: len(job.once(_slices)), write)
