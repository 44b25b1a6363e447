"""Removal lists: for each chunk, one Parquet file of its removed documents and their witnesses."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from msgspec.structs import replace

from puffer_core.arrays import Array, Indices, runs_of
from puffer_core.catalog.manifest import OWN_RELEASE
from puffer_core.catalog.records import Chunk, ReleaseRecord
from puffer_core.catalog.tables import put_table, read_table
from puffer_core.documents.arrays import strings, to_arrow, to_numpy
from puffer_core.rule import Rule
from puffer_core.storage import Store


class Witnesses(NamedTuple):
    """Removed documents of one release, by rising position, and where the witness of each lies."""

    documents: Indices  # positions in their release
    commits: Indices
    positions: Indices
    similarity: Array

    def only(self, which: Array) -> "Witnesses":
        return Witnesses(*(column[which] for column in self))


NO_WITNESSES = Witnesses(*np.empty((3, 0), np.int64), np.empty(0))  # type: ignore[call-arg]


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


def read_removals(store: Store, rule: Rule, chunk: Chunk) -> Witnesses:
    if chunk.removals is None:
        return NO_WITNESSES
    names = ["position", "match_commit", "match_position"]
    table = read_table(store, chunk.removals, [*names, *["similarity"] * rule.verifies])
    similarity = to_numpy(table["similarity"]) if rule.verifies else np.ones(len(table))
    documents, commits, positions = (to_numpy(table[name]) for name in names)
    return Witnesses(documents, commits, positions, similarity)


def write_removals(
    store: Store,
    path: str,
    rule: Rule,
    record_of: Callable[[int], ReleaseRecord],
    number: int,
    witnesses: Witnesses,
) -> Chunk:
    """Store the list of chunk `number`. `record_of` takes the commit of a witness, or `OWN_RELEASE`."""
    record = record_of(OWN_RELEASE)
    chunk, (positions, commits, match_positions, similarity) = record.chunks[number], witnesses
    if not len(positions):
        return replace(chunk, removals=None, witnesses={}, copies=0, commonest=None)

    order = commits.argsort(kind="stable")
    groups = [(commit, order[run]) for commit, run in runs_of(commits[order])]
    others = store.each(record_of, [commit for commit, _ in groups])
    match_release = np.empty(len(positions), np.int32)
    for index, (_, which) in enumerate(groups):
        match_release[which] = index
    columns = dict(zip(("file", "row"), places_of([(record, slice(None))], positions), strict=True))
    if record.id_type:
        kind, rows = schema_of(rule, record).field("id").type, positions - record.chunk_starts[number]
        ids = read_table(store, chunk.ids, ["id"])["id"] if chunk.ids else pa.nulls(chunk.documents)
        columns["id"] = ids.take(to_arrow(rows)).cast(kind)
    columns["stage"] = named(commits != OWN_RELEASE, ["internal", "historical"])
    columns["match_release"] = named(match_release, [other.name for other in others])
    in_others = [(other, which) for other, (_, which) in zip(others, groups, strict=True)]
    columns["match_file"], columns["match_row"] = places_of(in_others, match_positions)
    if rule.verifies:
        columns["similarity"] = to_arrow(similarity)
    columns["position"] = to_arrow(positions)
    columns["match_commit"], columns["match_position"] = to_arrow(commits), to_arrow(match_positions)

    near = witnesses.only(similarity < 1)
    return replace(
        chunk,
        removals=put_table(store, path, pa.table(columns)),
        witnesses={commit: len(which) for commit, which in groups},
        copies=len(positions) - len(near.documents),
        commonest=_commonest(near),
    )


def _commonest(witnesses: Witnesses) -> tuple[int, int, int] | None:
    if not len(witnesses.documents):
        return None
    span = int(witnesses.positions.max()) + 1
    places, counts = np.unique(witnesses.commits * span + witnesses.positions, return_counts=True)
    return *divmod(int(places[counts.argmax()]), span), int(counts.max())


def places_of(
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
    return named(files, list(paths)), to_arrow(rows)


def named(codes: Array, names: list[str]) -> pa.Array:
    """`names[code]` for each code, as a dictionary array."""
    return pa.DictionaryArray.from_arrays(to_arrow(codes.astype(np.int32, copy=False)), strings(names))
