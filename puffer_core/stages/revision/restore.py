"""Makes a release's files agree with its removal lists, from its reserve or from its inputs."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from puffer_core.index.arrays import Array, Mask
from puffer_core.stages.attempt import Attempt
from puffer_core.stages.release.inputs import locate
from puffer_core.stages.release.records import FileRecord, ReleaseRecord, data_path
from puffer_core.stages.release.removals import HISTORICAL, KEPT, Fates
from puffer_core.stages.release.rewrite import Rewriter
from puffer_core.storage import SourceFile, Store


class Source(NamedTuple):
    """Where a file's rows can be had: from its input, or else from the corpus."""

    input: SourceFile | None


class StoredRows(NamedTuple):
    """Which rows of an input its published file holds, and which its reserve does, if it has one."""

    published: Mask
    reserved: Mask


class Restorer:
    """`before` is the record that the files were written under, and `after` has the new removal lists."""

    def __init__(self, attempt: Attempt, before: ReleaseRecord, after: ReleaseRecord) -> None:
        self._attempt, self.record = attempt, after
        self._old_fates = Fates(attempt.store, attempt.rule, before)
        self._fates = Fates(attempt.store, attempt.rule, after)

    def source_of(self, number: int, moved_to: Sequence[str], is_published: bool) -> Source | None:
        file, store = self.record.files[number], self._attempt.store
        if is_published and file.reserve and file.published:
            published = replace(file.published, path=data_path(self.record.name, file.path))
            if store.holds(published) and store.holds(file.reserve):
                return Source(None)
        found = locate(self._attempt.site.sources, self.record.name, file, moved_to)
        return Source(found) if found else None

    def rewritten(self, number: int, source: Source, threads: int) -> FileRecord:
        file = self.record.files[number]
        rewriter = Rewriter(self._attempt, file, self._fates.of_file(number), threads)
        if source.input:
            return rewriter.from_input(source.input, None)
        assert file.reserve
        published, reserved = self._stored_rows(number)
        path = data_path(self.record.name, file.path)
        return rewriter.from_corpus(
            path, np.flatnonzero(published), file.reserve.path, np.flatnonzero(reserved)
        )

    def owing(self, number: int) -> FileRecord:
        """The file as it is, with a note of the rows that it lacks."""
        owed = (self._fates.of_file(number) == KEPT) & ~self._stored_rows(number).published
        blob = self._attempt.store.put(self._attempt.new_path("releases", "owed-*"), np.packbits(owed))
        return replace(self.record.files[number], owed=blob, owed_rows=int(owed.sum()))

    def _stored_rows(self, number: int) -> StoredRows:
        return stored_rows(self._attempt.store, self.record.files[number], self._old_fates.of_file(number))


def stored_rows(store: Store, file: FileRecord, fates: Array) -> StoredRows:
    published: Mask = fates == KEPT
    if file.owed:
        bits = np.frombuffer(store.read_blob(file.owed), np.uint8)
        published &= ~np.unpackbits(bits, count=file.rows).view(bool)
    return StoredRows(published, ~published & np.isin(fates, (KEPT, HISTORICAL)))


def with_files(record: ReleaseRecord, files: Iterable[tuple[int, FileRecord]]) -> ReleaseRecord:
    changed = dict(files)
    return replace(record, files=[changed.get(number, file) for number, file in enumerate(record.files)])
