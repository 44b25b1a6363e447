"""Brings the stored files of one input file into line with its rows' fates and the live exclusions."""

from collections.abc import Callable
from contextlib import suppress
from functools import cached_property, partial
from typing import Any

import numpy as np
import pyarrow as pa
from msgspec.structs import replace

from puffer_core.arrays import Array, Indices, Mask
from puffer_core.catalog.fates import (
    KEPT,
    NOWHERE,
    PUBLISHED,
    QUARANTINE,
    RESERVE,
    Fates,
    Placement,
    stored_rows,
)
from puffer_core.catalog.inputs import locate, require_unchanged
from puffer_core.catalog.marks import GONE, NO_MARKS, Marks, joined, read_marks, with_marks
from puffer_core.catalog.paths import data_path
from puffer_core.catalog.records import FileRecord
from puffer_core.documents.files import open_documents
from puffer_core.documents.formats import format_of
from puffer_core.errors import InputError
from puffer_core.exclusions.gate import Gate
from puffer_core.stages.change import ChangeJob
from puffer_core.stages.rewrite import Rewriter
from puffer_core.storage import Blob, SourceFile


class Restaging:
    """Updates what is stored for one input file: its published file, reserve, quarantine and marks.

    After `run`, `file` is its new record, and the other attributes say what happened.
    """

    def __init__(self, job: ChangeJob[Any], commit: int, number: int, fates: Fates, old_fates: Fates) -> None:
        self._job, self._release, self._record = job, job.releases[commit], job.record(commit)
        self._number, self._all_fates, self._all_old_fates = number, fates, old_fates
        self._before = self.file = self._record.files[number]
        self._columns = self._record.reading.columns.without_quality
        self._old_marks = self.marks = read_marks(job.store, self.file)
        self.is_staged = False  # whether the published file was written, or in a dry run would be
        self.is_missing = False  # whether its input was needed, and could not be found
        self.lacking: set[str] = set()  # columns that an exclusion names, and that it does not have
        self._lists_opted_out = False  # whether a new opt-out names one of its ordered categories

    def run(self, caught: Marks, new: Gate, may_change: bool, is_in_place: bool) -> None:
        """`caught` are marks from the index and the ids. `new` has the exclusions that it has yet to meet.

        Unless `may_change`, its fates are known to be as they were. If `is_in_place`, the marker vouches for
        the published file.
        """
        job, file = self._job, self._before
        live = [one.number for one in job.gate.exclusions]
        self.lacking = {one.column for one in new.exclusions if one.column and file.published_rows}
        found = self._scan_stored(new, is_in_place) if file.published and new.exclusions else NO_MARKS
        self.marks = joined([self._old_marks.by([*live, GONE]), self._effective(caught), found])
        is_first = self._release.has_files and not file.published
        if not (is_first or may_change or self._lists_opted_out or not self.marks.equals(self._old_marks)):
            return
        if not self._release.has_files:
            if file.source and self._release.commit == job.newcomer:
                require_unchanged(job.session.sources, file, file.source)
            self.file = replace(
                FileRecord(file.path, file.source, file.digest, file.rows),
                marks=file.marks,
                marked_by=file.marked_by,
            )
        else:
            self._place(is_first or self._number in job.plan.rewrite.get(self._release.commit, ()))
        if not self.marks.equals(self._old_marks):
            self.file = with_marks(
                job.store, job.transaction.new_path("releases", "marks-*.parquet"), self.file, self.marks
            )

    def stands(self, rows: Indices) -> Mask:
        """Which of `rows` are not removed."""
        stands: Mask = self._fates[rows] == KEPT
        return stands

    def moves(self) -> tuple[int, int, int]:
        """How many of its documents were restored, displaced and excluded."""
        was_held_out = self._old_marks.held_out(self.file.rows) | (not self._before.published)
        was_kept, stands = (self._old_fates == KEPT) & ~was_held_out, self._fates == KEPT
        is_kept = stands & ~self.marks.held_out(self.file.rows) & (not self._release.blocked)
        if not self._release.publishes:
            was_kept, is_kept = self._old_fates == KEPT, stands
        return (
            int((is_kept & ~was_kept).sum()),
            int((was_kept & ~stands).sum()),
            int((was_kept & stands & ~is_kept).sum()),
        )

    @cached_property
    def _fates(self) -> Array:
        return self._all_fates.of_file(self._number)

    @cached_property
    def _old_fates(self) -> Array:
        return self._all_old_fates.of_file(self._number)

    @cached_property
    def _stored(self) -> Placement:
        return stored_rows(
            self._job.store, self._job.base.settings, self._before, self._old_fates, self._old_marks
        )

    def _effective(self, caught: Marks) -> Marks:
        """`caught`, less the published rows that a block of format 1 catches: it takes out none of those."""
        unapplied = [one.number for one in self._job.gate.exclusions if not one.is_applied]
        if not (unapplied and len(caught.rows) and self._before.published):
            return caught
        return caught.only(
            ~np.isin(caught.exclusions, unapplied) | (self._stored.rows[caught.rows] != PUBLISHED)
        )

    def _place(self, is_forced: bool) -> None:
        """Move rows between the stored files, and read the input only for rows that none of them has.

        With `is_forced`, the published file is written even if no row moves, and owed rows are restored.
        """
        job, file, marks = self._job, self._before, self.marks.only(self.marks.exclusions != GONE)
        wanted = Placement.of(job.base.settings, self._fates, marks)
        if self._release.commit == job.newcomer and not file.published:
            return self._from_input(file.source, wanted, marks)
        stored = self._stored.rows
        # A release that has not yet committed is always written in full. Owed rows wait for `repair`.
        restores = (job.plan.restore and self._gains_rows(wanted)) or self._release.commit > job.base.version
        if not (restores or is_forced):
            wanted.defer((wanted.rows == PUBLISHED) & (stored != PUBLISHED))
        lacks: Mask = (wanted.rows != NOWHERE) & (stored == NOWHERE)
        must_read = not file.published or bool((wanted.rows[lacks] == PUBLISHED).any())
        source = self._locate() if must_read or (lacks.any() and job.plan.restore) else None
        if not source and not must_read:
            # Only rows for the reserve or the quarantine are lacking, if any. They are marked as gone.
            in_full, wanted.rows[lacks] = wanted.rows.copy(), NOWHERE
            moved = wanted.rows != stored
            outputs = {*wanted.rows[moved].tolist(), *stored[moved].tolist(), *[PUBLISHED] * is_forced}
            outputs.discard(NOWHERE)
            if self._lists_opted_out or self._must_narrow_scales(bool(outputs)):
                outputs |= {PUBLISHED, *np.unique(stored[stored != NOWHERE]).tolist()}
            if (paths := self._sound_paths(outputs)) is not None:
                self.is_staged, rewriter = PUBLISHED in outputs, self._rewriter(wanted)
                if outputs and not job.plan.dry_run:
                    self.file = rewriter.from_corpus(paths, self._stored, sorted(outputs))
                marks = joined([marks, Marks.of(np.flatnonzero(lacks), GONE, -1, True)])
                return self._count(wanted, joined([marks, *rewriter.marks]))
            # A stored file is damaged, so the input is needed after all.
            source, wanted.rows[:] = self._locate(), in_full
        return self._from_input(source, wanted, marks)

    def _rewriter(self, wanted: Placement) -> Rewriter:
        return Rewriter(self._job, self._before, self._columns, wanted, bool(self._erased(self.marks).any()))

    def _erased(self, marks: Marks) -> Mask:
        return marks.only(marks.exclusions != GONE).erased(self.file.rows)

    def _must_narrow_scales(self, is_rewritten: bool) -> bool:
        """Whether every stored file must be written again, to drop the ordered categories of erased rows.

        A file lists those even for rows that it does not hold.
        """
        erased, file = self._erased(self.marks), self._before
        if not (erased if is_rewritten else erased & ~self._erased(self._old_marks)).any():
            return False
        if not file.published or format_of(file.path).kind not in ("parquet", "arrow"):
            return False
        for path in (data_path(self._record.name, file.path), file.published.path):
            with (
                suppress(FileNotFoundError, InputError),
                open_documents(partial(self._job.store.open, path), file.path) as opened,
            ):
                return opened.has_scales
        return False

    def _from_input(self, source: SourceFile | None, wanted: Placement, marks: Marks) -> None:
        job, rewriter = self._job, self._rewriter(wanted)
        self.is_staged, self.is_missing = True, source is None
        if source and not job.plan.dry_run:
            self.file = rewriter.from_input(source)
        elif source:  # a dry run writes nothing, but must still count what the gate would catch
            rewriter.marks.append(self._scan_input(source))
            wanted.hold_out(rewriter.marks[0])
        self._count(wanted, joined([marks, *rewriter.marks]))

    def _gains_rows(self, wanted: Placement) -> bool:
        """Whether this change gives the file rows to publish, apart from those that it was owed already."""
        was_kept = (self._old_fates == KEPT) & ~self._old_marks.held_out(self.file.rows)
        return bool(((wanted.rows == PUBLISHED) & ~was_kept).any())

    def _count(self, placed: Placement, marks: Marks) -> None:
        """Enter the final placement and marks in the file's record."""
        stands, held_out = self._fates == KEPT, marks.held_out(self.file.rows)
        owed = stands & ~held_out & (placed.rows != PUBLISHED)
        self.marks = marks
        self.file = replace(
            self.file,
            owed=self._store_owed(np.packbits(owed)) if owed.any() else None,
            owed_rows=int(owed.sum()),
            published_rows=int((placed.rows == PUBLISHED).sum()),
            excluded_rows=int((stands & held_out).sum()),
        )

    def _store_owed(self, bits: Array) -> Blob:
        job, old = self._job, self._before.owed
        if old and bytes(job.store.read_blob(old)) == bits.tobytes():
            return old
        return job.store.put(job.transaction.new_path("releases", "owed-*"), bits)

    def _locate(self) -> SourceFile | None:
        if self._release.commit == self._job.newcomer:
            return self._before.source
        return locate(self._job.session.sources, self._record.name, self._before, self._job.plan.inputs_at)

    def _sound_paths(self, places: set[int]) -> dict[int, str] | None:
        """The path of each stored file among `places` that exists. None if one is damaged."""
        store, file, paths = self._job.store, self._before, {}
        for place, blob in (
            (PUBLISHED, file.published),
            (RESERVE, file.reserve),
            (QUARANTINE, file.quarantine),
        ):
            if blob and place in places:
                # A published file lies where it was staged until its commit has been published.
                options = [data_path(self._record.name, file.path)] * (place == PUBLISHED) + [blob.path]
                if not (path := next((one for one in options if store.holds(replace(blob, path=one))), None)):
                    return None
                paths[place] = path
        return paths

    def _scan_stored(self, gate: Gate, is_in_place: bool) -> Marks:
        """Judge the rows that the corpus holds, so that an exclusion needs no inputs."""
        store, file, found = self._job.store, self._before, []
        published = data_path(self._record.name, file.path)
        if gate.reads_rows and not is_in_place:
            published = (self._sound_paths({PUBLISHED}) or {}).get(PUBLISHED, "")
            if not published:
                raise store.damaged(data_path(self._record.name, file.path), "is missing or damaged")
        for place, path in ((PUBLISHED, published), (RESERVE, file.reserve and file.reserve.path)):
            if path and gate.reads_rows:
                marks, rows = self._scan(gate, partial(store.open, path))
                if place == PUBLISHED and rows not in (-1, file.published_rows):
                    raise store.damaged(path, f"has {rows} rows, not {file.published_rows}")
                found += [marks.moved(np.flatnonzero(self._stored.rows == place))] if len(marks.rows) else []
        if file.quarantine:
            rows_left = np.flatnonzero(self._stored.rows == QUARANTINE)
            with open_documents(
                partial(store.open, file.quarantine.path), file.path, len(rows_left)
            ) as opened:
                for records in opened.records(1 << 20):
                    found.append(gate.judge_bad_rows(opened, records).moved(rows_left))
                    rows_left = rows_left[len(records) :]
        return joined(found)

    def _scan_input(self, source: SourceFile) -> Marks:
        gate, sources = self._job.gate, self._job.session.sources
        marks = self._scan(gate, partial(sources.open, source.url))[0] if gate.reads_rows else NO_MARKS
        require_unchanged(sources, self._before, source)
        return marks

    def _scan(self, gate: Gate, open_file: Callable[[], pa.NativeFile]) -> tuple[Marks, int]:
        with open_documents(open_file, self._before.path) as opened:
            self._lists_opted_out |= gate.lists_a_category_of(opened)
            return gate.scan(opened, self._columns, self.lacking)
