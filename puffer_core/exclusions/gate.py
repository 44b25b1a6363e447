"""The one place where rows are judged against a corpus's exclusions."""

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from puffer_core.catalog.manifest import Exclusion, Manifest
from puffer_core.catalog.marks import NO_MARKS, Marks, joined
from puffer_core.catalog.sealed import MetadataCache
from puffer_core.documents.arrays import strings
from puffer_core.documents.categories import UsedCategories
from puffer_core.documents.columns import ColumnsWithPrompts
from puffer_core.documents.files import Columns, DocumentFile
from puffer_core.documents.utf8 import as_strings
from puffer_core.exclusions.bad_rows import read_bad_row
from puffer_core.exclusions.lists import HashedList
from puffer_core.exclusions.passages.index import PassageIndex
from puffer_core.exclusions.passages.scan import Found, PassageScanner
from puffer_core.index.reader import IndexReader
from puffer_core.index.search import matching
from puffer_core.signatures import Signer
from puffer_core.storage.caches import MemoryCache
from puffer_core.threads import checkpoint

_BATCH_BYTES = 4 << 20


class Gate:
    """Says which rows some live `exclusions` catch, as marks that number the given rows from 0.

    An ingest or another change needs only `judge`, since its stages find copies through the index and ids in
    the stored id tables. Rows that the index does not know, such as a snapshot's, need `judge_in_full`.
    """

    def __init__(
        self,
        metadata: MetadataCache,
        manifest: Manifest,
        exclusions: Sequence[Exclusion],
        signer: Callable[[], Signer],
    ) -> None:
        self._metadata, self._manifest, self._signer, self.exclusions = metadata, manifest, signer, exclusions
        self._subsets = MemoryCache[Gate](8)
        self._by_column: dict[str, list[Exclusion]] = {}
        for one in exclusions:
            if one.column:
                self._by_column.setdefault(one.column, []).append(one)
        self.by_id = [one for one in exclusions if one.kind == "ids"]
        self.benchmarks = [one for one in exclusions if one.kind == "passages"]
        self.reads_rows = any(one.reads_rows for one in exclusions)
        self._lists = {
            one.number: HashedList(self._read(one)) for one in exclusions if one.column or one.kind == "ids"
        }
        self._scanner = PassageScanner([PassageIndex(self._read(one)) for one in self.benchmarks])

    def of(self, numbers: Sequence[int]) -> "Gate":
        """A gate for some of the exclusions."""
        if len(some := [one for one in self.exclusions if one.number in numbers]) == len(self.exclusions):
            return self
        return self._subsets.get(
            str(numbers), 1, lambda: Gate(self._metadata, self._manifest, some, self._signer)
        )

    def judge(
        self, file: DocumentFile, records: pa.Table, columns: Columns, lacking: set[str] | None = None
    ) -> Marks:
        """Marks from values, domains and benchmarks. Removes from `lacking` each column that it finds."""
        found = [self._passages(scanned_texts(file, records, columns))] if self.benchmarks else []
        for name, exclusions in self._by_column.items():
            if column := file.values_of(records, name):
                found += [self._listed(one, column.values).moved(column.rows) for one in exclusions]
                if lacking:
                    lacking.discard(name)
        return joined(found)

    def scan(self, file: DocumentFile, columns: Columns, lacking: set[str]) -> tuple[Marks, int]:
        """`judge` for a whole file, reading as few columns as it can. Also counts its rows: -1 if unread."""
        if len(self._by_column) == 1 and not self.benchmarks:
            tables = file.records_for_column(next(iter(self._by_column)), _BATCH_BYTES)
        else:
            tables = file.records(_BATCH_BYTES, None if self._by_column else columns)
        if tables is None:
            return NO_MARKS, -1
        found, rows = [], 0
        for records in tables:
            checkpoint()
            marks = self.judge(file, records, columns, lacking)
            found.append(marks._replace(rows=marks.rows + rows))
            rows += len(records)
        return joined(found), rows

    def listing_unused(self, categories: UsedCategories) -> set[int]:
        """The opt-outs that list a category which no row uses, such as that of a row removed as a copy."""
        unused = as_strings(categories.unused)
        opt_outs = [one for one in self.exclusions if one.column]
        return {one.number for one in opt_outs if len(self._listed(one, unused).rows)}

    def lists_a_category_of(self, file: DocumentFile) -> bool:
        """`listing_unused` for a whole file, reading only the opt-outs' columns."""
        categories = UsedCategories()
        for name in self._by_column if file.has_scales else ():
            for records in file.records_for_column(name, _BATCH_BYTES) or ():
                categories.add(records)
        return file.has_scales and bool(self.listing_unused(categories))

    def judge_ids(self, ids: pa.Array | pa.ChunkedArray) -> Marks:
        """Marks from lists of ids."""
        return joined(self._listed(one, ids) for one in self.by_id)

    def judge_in_full(self, file: DocumentFile, records: pa.Table, columns: Columns) -> Marks:
        """Marks from every kind of exclusion. It signs the texts to find copies."""
        texts, ids, _, _ = file.extract(records, 0, columns, True)
        by_id = [] if ids is None else [self.judge_ids(ids)]
        return joined([self.judge(file, records, columns), self._copies(texts), *by_id])

    def judge_bad_rows(self, file: DocumentFile, records: pa.Table) -> Marks:
        """Marks for quarantined rows. Each string in one is tried as an id, a value and a text."""
        erasing = [one for one in self.exclusions if one.erases]
        rows, values, cut_short = list[int](), list[str](), list[int]()
        for row in range(len(records)) if erasing else ():
            held, is_cut_short = read_bad_row(file.contents(records.slice(row, 1)))
            rows += [row] * len(held)
            values += held
            cut_short += [row] * is_cut_short
        if not rows:
            return NO_MARKS
        texts = strings([value.encode(errors="replace").decode() for value in values])
        found = [self._copies(texts), *(self._listed(one, texts) for one in erasing if one.matcher)]
        # Half a text does not match the whole, so a row that was cut off is erased in case it is one.
        unsure = [
            Marks.of(np.array(cut_short, np.int64), one.number, -1, True) for one in erasing if one.has_texts
        ]
        return joined([joined(found).moved(np.array(rows)), *unsure])

    def passages_in(self, texts: pa.Array) -> Found:
        return self._scanner.scan(texts)

    def list_of(self, exclusion: Exclusion) -> HashedList:
        return self._lists[exclusion.number]

    def index_of(self, exclusion: Exclusion) -> PassageIndex:
        return self._scanner.indexes[[one.number for one in self.benchmarks].index(exclusion.number)]

    def _read(self, exclusion: Exclusion) -> bytes:
        assert exclusion.matcher
        return bytes(self._metadata.store.read_blob(exclusion.matcher))

    def _listed(self, exclusion: Exclusion, values: pa.Array | pa.ChunkedArray) -> Marks:
        entries = self.list_of(exclusion).find(values)
        return Marks.of(np.flatnonzero(entries >= 0), exclusion.number, entries[entries >= 0], True)

    def _passages(self, texts: pa.Array) -> Marks:
        found, numbers = self.passages_in(texts), np.array([one.number for one in self.benchmarks])
        return Marks(found.rows, numbers[found.benchmarks], found.items, np.zeros_like(found.rows))

    @cached_property
    def _stand_ins(self) -> IndexReader:
        """The texts of takedowns, indexed as releases whose commit is minus their exclusion's number."""
        numbers = {-one.number for one in self.exclusions}
        releases = [
            release for release in self._manifest.with_stand_ins().releases if release.commit in numbers
        ]
        return IndexReader(self._metadata, self._manifest.settings.rule, releases)

    def _copies(self, texts: pa.Array) -> Marks:
        numbering = self._stand_ins.numbering
        if not numbering.releases:
            return NO_MARKS
        segments = [release.level_0 for release in numbering.releases]
        rows, holders, _, _ = matching(self._stand_ins, segments, self._signer(), texts)
        releases = numbering.release_of(holders)
        return Marks(
            rows, -numbering.commits[releases], holders - numbering.bases[releases], np.ones_like(rows)
        )


def scanned_texts(file: DocumentFile, records: pa.Table, columns: Columns) -> pa.Array:
    """The texts in which items are looked for. A system prompt is published too, so it is included."""
    with_prompts = ColumnsWithPrompts(columns.text, columns.id, columns.quality)
    texts, _, _, problems = file.extract(records, 0, with_prompts, True)
    # A prompt that is not UTF-8 makes no bad row, and must not hide the rest of its chat.
    return pc.coalesce(texts, file.extract(records, 0, columns, True).texts) if problems else texts
