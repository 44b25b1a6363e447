"""Removal lists: one Parquet file for each chunk, and the fate of each row that follows from them."""

from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise

import numpy as np
import pyarrow as pa
from msgspec.structs import replace

from puffer_core.documents.arrays import one_chunk, strings, to_arrow, to_numpy, validity
from puffer_core.index.arrays import Array, Indices, runs_of
from puffer_core.index.manifest import OWN_RELEASE, Manifest
from puffer_core.index.sorting import sorting_order
from puffer_core.index.witnesses import NO_WITNESSES, Witnesses
from puffer_core.rule import Rule
from puffer_core.stages.attempt import Attempt
from puffer_core.stages.release.records import Chunk, ReleaseRecord
from puffer_core.stages.release.tables import put_table, read_table
from puffer_core.storage import Store
from puffer_core.storage.caches import MemoryCache

KEPT, INTERNAL, HISTORICAL, QUARANTINED = range(4)


def schema_of(rule: Rule, record: ReleaseRecord) -> pa.Schema:
    """What users see. The files also hold `position`, `match_commit` and `match_position`."""
    columns = [("file", pa.string()), ("row", pa.int64())]
    if record.id_type:
        columns.append(("id", pa.int64() if record.id_type == "int" else pa.string()))
    columns += [(name, pa.string()) for name in ("stage", "match_release", "match_file")]
    columns.append(("match_row", pa.int64()))
    if rule.verifies:
        columns.append(("similarity", pa.float64()))
    return pa.schema(columns)


class RemovalWriter:
    """`history` holds every release that a witness may lie in."""

    def __init__(self, attempt: Attempt, record: ReleaseRecord, history: Manifest) -> None:
        self._attempt, self._record = attempt, record
        self._releases = {release.commit: release for release in history.releases}
        self._chunk_starts = record.chunk_starts

    def write(self, number: int, witnesses: Witnesses) -> Chunk:
        """Store the removal list of a chunk."""
        attempt, record, chunk = self._attempt, self._record, self._record.chunks[number]
        positions, commits, match_positions, agreement = witnesses
        if not len(positions):
            return replace(chunk, removals=None, witnesses={})

        order = sorting_order(commits)
        groups = [(commit, order[run]) for commit, run in runs_of(commits[order])]
        others = attempt.store.each(lambda group: self._record_of(group[0]), groups)
        match_release = np.empty(len(positions), np.int32)
        for index, (_, which) in enumerate(groups):
            match_release[which] = index
        columns = dict(zip(("file", "row"), _places([(record, slice(None))], positions), strict=True))
        if record.id_type:
            columns["id"] = self._ids(chunk, positions - self._chunk_starts[number])
        columns["stage"] = _named(commits != OWN_RELEASE, ["internal", "historical"])
        columns["match_release"] = _named(match_release, [other.name for other in others])
        in_others = [(other, which) for other, (_, which) in zip(others, groups, strict=True)]
        columns["match_file"], columns["match_row"] = _places(in_others, match_positions)
        if attempt.rule.verifies:
            columns["similarity"] = to_arrow(attempt.rule.similarity(agreement))
        columns["position"] = to_arrow(positions)
        columns["match_commit"], columns["match_position"] = to_arrow(commits), to_arrow(match_positions)

        blob = put_table(attempt.store, attempt.new_path("releases", "removals-*.parquet"), pa.table(columns))
        return replace(chunk, removals=blob, witnesses={commit: len(which) for commit, which in groups})

    def _record_of(self, commit: int) -> ReleaseRecord:
        if commit == OWN_RELEASE:
            return self._record
        return self._attempt.site.record(self._releases[commit].record)

    def _ids(self, chunk: Chunk, rows: Indices) -> pa.Array:
        kind = schema_of(self._attempt.rule, self._record).field("id").type
        if chunk.ids is None:
            return pa.nulls(len(rows), kind)
        return read_table(self._attempt.store, chunk.ids, ["id"])["id"].take(to_arrow(rows)).cast(kind)


def read_witnesses(store: Store, rule: Rule, chunk: Chunk) -> Witnesses:
    if chunk.removals is None:
        return NO_WITNESSES
    names = ["position", "match_commit", "match_position"]
    table = read_table(store, chunk.removals, [*names, *["similarity"] * rule.verifies])
    similarity = to_numpy(table["similarity"]) if rule.verifies else np.ones(len(table))
    agreement = np.rint(rule.agreement(similarity)).astype(np.int64)
    documents, commits, positions = (to_numpy(table[name]) for name in names)
    return Witnesses(documents, commits, positions, agreement)


class Fates:
    """What became of each row of a release: by its removal lists, or by `witnesses_of` each chunk."""

    def __init__(
        self,
        store: Store,
        rule: Rule,
        record: ReleaseRecord,
        witnesses_of: Callable[[int], Witnesses] | None = None,
    ) -> None:
        self._store, self._chunks = store, record.chunks
        self._witnesses_of = witnesses_of or (lambda at: read_witnesses(store, rule, self._chunks[at]))
        self._file_starts, self._chunk_starts = record.file_starts, record.chunk_starts
        self._known = MemoryCache[Array](16 << 20)

    def of_chunk(self, number: int) -> Array:
        chunk = self._chunks[number]

        def work_out() -> Array:
            found, fates = self._witnesses_of(number), np.full(chunk.documents, KEPT, np.uint8)
            rows = found.documents - self._chunk_starts[number]
            fates[rows] = np.where(found.commits == OWN_RELEASE, INTERNAL, HISTORICAL)
            if chunk.quarantined and chunk.ids:
                problems = one_chunk(read_table(self._store, chunk.ids, ["problem"])["problem"])
                fates[validity(problems)] = QUARANTINED
            return fates

        return self._known.get(str(number), chunk.documents, work_out)

    def of_file(self, number: int) -> Array:
        start, stop = self._file_starts[number : number + 2]
        pieces = [self.of_chunk(at)[inside] for at, inside in _overlaps(self._chunk_starts, start, stop)]
        return np.concatenate([np.empty(0, np.uint8), *pieces])


def _overlaps(starts: list[int], start: int, stop: int) -> Iterator[tuple[int, slice]]:
    for at, (first, end) in enumerate(pairwise(starts)):
        if max(first, start) < min(end, stop):
            yield at, slice(max(first, start) - first, min(end, stop) - first)


def _places(
    groups: Sequence[tuple[ReleaseRecord, Indices | slice]], positions: Indices
) -> tuple[pa.Array, pa.Array]:
    """The file and row of each position. Each group says which positions lie in one release."""
    paths: dict[str, int] = {}
    files, rows = np.empty(len(positions), np.int32), np.empty(len(positions), np.int64)
    for record, which in groups:
        starts = np.array(record.file_starts)
        numbers = starts.searchsorted(positions[which], "right") - 1
        codes = np.zeros(len(starts), np.int32)
        for number in np.flatnonzero(np.bincount(numbers)).tolist():
            codes[number] = paths.setdefault(record.files[number].path, len(paths))
        files[which], rows[which] = codes[numbers], positions[which] - starts[numbers]
    return _named(files, list(paths)), to_arrow(rows)


def _named(codes: Array, names: list[str]) -> pa.Array:
    return pa.DictionaryArray.from_arrays(to_arrow(codes.astype(np.int32, copy=False)), strings(names))
