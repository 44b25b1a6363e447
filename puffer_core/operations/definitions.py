"""Reads what an exclusion is to catch, and stores it as hashes: never the list, and never the text."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import msgspec
import numpy as np
import pyarrow as pa
from msgspec.structs import replace

from puffer_core.arrays import Array, Indices, Keys, are_among, distinct
from puffer_core.catalog.inputs import reading
from puffer_core.catalog.manifest import OWN_RELEASE, Exclusion, Manifest, Release
from puffer_core.catalog.paths import segment_path
from puffer_core.catalog.removals import read_removals
from puffer_core.catalog.tables import put_table, read_table
from puffer_core.documents.arrays import strings, to_arrow
from puffer_core.documents.discover import find_inputs
from puffer_core.documents.files import Columns, DocumentFile, open_documents
from puffer_core.errors import InputError
from puffer_core.exclusions.lists import HashedList
from puffer_core.exclusions.passages.index import DEFAULT_THRESHOLD, PassageIndexBuilder
from puffer_core.execution.budget import Budget
from puffer_core.execution.session import Session
from puffer_core.execution.transaction import Transaction
from puffer_core.index.layout import Segment, Span, band_count
from puffer_core.index.reader import IndexReader
from puffer_core.index.runs import index_keys, sorted_bands
from puffer_core.index.signature_files import write_signatures
from puffer_core.index.table import write_part
from puffer_core.options import ExcludeOptions, names
from puffer_core.storage import digest_of
from puffer_core.threads import on_threads

MOST_TEXTS = 2_000_000  # whose copies one exclusion catches; their keys and signatures are held in memory


@dataclass
class Definition:
    """What an exclusion catches, read from the user's files and hashed, but not yet stored."""

    session: Session
    budget: Budget
    kind: str
    column: str | None = None
    matcher: bytes | None = None  # a `HashedList` or a `PassageIndex`, as it is stored
    items: pa.Table | None = None  # of a benchmark: each one's file, row, column and id
    texts: tuple[Keys, Array] | None = None  # index keys and signatures

    @property
    def digest(self) -> str:
        """Equal for definitions that catch the same rows, so that a repeated command changes nothing."""
        about = msgspec.json.encode([self.kind, self.column])
        return digest_of([about, self.matcher or b"", *(part.tobytes() for part in self.texts or ())])

    def store(self, entry: Exclusion, transaction: Transaction, head: Manifest) -> Exclusion:
        """Write its files, and return `entry` with references to them."""
        store, new_path = self.session.store, transaction.new_path
        entry = replace(
            entry,
            definition=self.digest,
            column=self.column,
            matcher=store.put(new_path("releases", "matcher-*"), self.matcher) if self.matcher else None,
            items=put_table(store, new_path("releases", "items-*.parquet"), self.items)
            if self.items
            else None,
        )
        texts = self._texts_of_ids(head) if self.kind == "ids" else self.texts
        if texts is None or not len(texts[1]):
            return entry
        keys, signatures = texts
        part = write_part(store, new_path("index", "keys-*"), sorted_bands(keys, None, self.budget.threads))
        files = (
            [write_signatures(store, new_path("index", "signatures-*"), signatures, None)]
            if signatures.size
            else []
        )
        self.session.metadata.put(
            segment_path(transaction.id), Segment(len(signatures), [part], files, is_whole=True)
        )
        return replace(entry, segment=transaction.id, documents=len(signatures))

    def _texts_of_ids(self, head: Manifest) -> tuple[Keys, Array]:
        """The keys and signatures of the listed documents. The index has those of removed ones too."""
        session, rule = self.session, head.settings.rule
        reader = IndexReader(session.metadata, rule, head.releases)
        wanted = listed_documents(session, HashedList(self.matcher or b""), head.releases)
        for release, positions in wanted.items():
            if not reader.segment(release.segment).is_whole:
                wanted[release] = _with_internal_witnesses(session, head, release, positions)
        numbers = [
            positions + reader.numbering.base_of(release.commit) for release, positions in wanted.items()
        ]
        every = np.concatenate([np.empty(0, np.int64), *numbers])
        _require_few(len(every))
        keys = np.zeros((band_count(rule), len(every)), np.uint64)

        def copy_keys(release: Release) -> None:
            bits = np.zeros(release.documents // 8 + 1, np.uint8)  # one for each listed document
            np.bitwise_or.at(bits, wanted[release] >> 3, (1 << (wanted[release] & 7)).astype(np.uint8))
            for span in (Span(band, 1, 2**64 - 1) for band in range(len(keys))):
                for section, renumber, _ in reader.level_0(release, span, bits):
                    for found, holders in section.read(span.low, span.high):
                        keys[span.band, every.searchsorted(renumber(holders).astype(np.int64))] = found

        on_threads(copy_keys, wanted, max(self.budget.threads, session.store.concurrency // 4))
        return keys, reader.load(every).signatures


def read_definition(session: Session, options: ExcludeOptions, budget: Budget) -> Definition:
    kind, given = options.kind, options.given
    made = partial(Definition, session, budget, kind)
    if kind == "copies":
        return made(texts=_signed(session, options, budget))
    if kind == "passages":
        return made(None, *_benchmark(session, options, budget))
    urls = [session.sources.normalise(location) for location in given]
    if missing := [url for url in urls if not session.sources.stat(url)]:
        raise InputError(
            f"There is no file {missing[0]!r}. A list is a text file with an entry on each line."
        )
    content = b"\n".join(map(session.sources.read, urls))
    listed = HashedList.read(content, "domains" if kind == "domains" else "values", " and ".join(given))
    return made(options.column, listed.to_bytes())


def listed_documents(
    session: Session, listed: HashedList, releases: Sequence[Release]
) -> dict[Release, Indices]:
    """The positions of the documents that have a listed id, for each release that has any."""

    def positions(release: Release) -> Indices:
        record, found = session.record(release.record), [np.empty(0, np.int64)]
        for chunk, first in zip(record.chunks, record.chunk_starts, strict=False):
            if chunk.ids:
                found.append(
                    np.flatnonzero(listed.find(read_table(session.store, chunk.ids, ["id"])["id"]) >= 0)
                    + first
                )
        return np.concatenate(found)

    return {
        r: found
        for r, found in zip(releases, session.store.each(positions, releases), strict=True)
        if len(found)
    }


def _with_internal_witnesses(
    session: Session, head: Manifest, release: Release, positions: Indices
) -> Indices:
    """`positions` and their witnesses within the release, since format 1 stored shared keys only there."""
    chunks = session.record(release.record).chunks
    for found in (
        read_removals(session.store, head.settings.rule, c)
        for c in reversed(chunks)
        if OWN_RELEASE in c.witnesses
    ):
        is_internal = are_among(found.documents, positions) & (found.commits == OWN_RELEASE)
        positions = distinct(np.concatenate([positions, found.positions[is_internal]]))
    return positions


def _columns(options: ExcludeOptions) -> Columns:
    return Columns(tuple(names(options.text_column)), options.id_column)


def _batches(
    session: Session, options: ExcludeOptions, budget: Budget
) -> Iterator[tuple[DocumentFile, pa.Table, int]]:
    """Each batch of the user's files, with its open file and the number of its first row."""
    columns = _columns(options)
    for one in find_inputs(session.sources, options.given).files:
        open_input = partial(session.sources.open, one.source.url)
        with reading(one.source), open_documents(open_input, one.path) as file:
            rows = 0
            for records in file.records(budget.text_bytes(4 << 20), columns):
                yield file, records, rows
                rows += len(records)


def _signed(session: Session, options: ExcludeOptions, budget: Budget) -> tuple[Keys, Array]:
    """The index keys and signatures of the texts whose copies are to go."""
    head, columns = session.log.seen(), _columns(options)
    signer, parts = session.open_signer(head, budget.device_for(0)), []
    for file, records, first in _batches(session, options, budget):
        parts.append(signer.sign(file.extract(records, first, columns, False).texts))
        _require_few(sum(len(part.keys) for part in parts))
    if not any(part.keys.any() for part in parts):
        raise InputError(f"There is no text in {' or '.join(options.given)}.")
    keys, signatures = map(np.concatenate, zip(*parts, strict=True))
    return index_keys(head.settings.rule, keys, signatures), signatures


def _benchmark(session: Session, options: ExcludeOptions, budget: Budget) -> tuple[bytes, pa.Table]:
    """A benchmark's index, and a table of where each item lies. Each text column of a row is an item."""
    named = _columns(options).texts
    builder, places = PassageIndexBuilder(options.threshold or DEFAULT_THRESHOLD, len(named)), []
    for file, records, first in _batches(session, options, budget):
        read = [file.extract(records, first, Columns(name, options.id_column), False) for name in named]
        builder.add(*(documents.texts for documents in read))
        rows, columns = np.divmod(np.arange(len(records) * len(named)), len(named))
        ids = pa.nulls(len(records)) if read[0].ids is None else read[0].ids
        fields = {"file": strings([file.name]).take(to_arrow(rows * 0)), "row": to_arrow(rows + first)}
        fields |= {
            "column": strings(list(named)).take(to_arrow(columns)),
            "id": ids.cast(pa.string()).take(to_arrow(rows)),
        }
        places.append(pa.table(fields))
    if not sum(map(len, places)):
        raise InputError(f"There is no item in {' or '.join(options.given)}.")
    return builder.finish().to_bytes(), pa.concat_tables(places)


def _require_few(texts: int) -> None:
    if texts > MOST_TEXTS:
        raise InputError(
            f"One exclusion takes the copies of at most {MOST_TEXTS:,} documents. Cut the list in parts, or "
            "ingest the documents as a release and block it."
        )
