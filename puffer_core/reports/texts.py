"""Reads documents' texts back: from their inputs, or else from the published files and the reserve."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from msgspec.structs import replace

from puffer_core.catalog.fates import PUBLISHED, RESERVE, Fates, stored_rows
from puffer_core.catalog.inputs import locate
from puffer_core.catalog.manifest import Exclusion
from puffer_core.catalog.marks import NO_MARKS
from puffer_core.catalog.paths import data_path
from puffer_core.catalog.tables import read_table
from puffer_core.documents.files import open_documents
from puffer_core.documents.grouping import STEP_BYTES
from puffer_core.documents.rows import pick
from puffer_core.errors import InputError
from puffer_core.exclusions.gate import scanned_texts
from puffer_core.reports.ledger import Ledger, Place
from puffer_core.reports.limits import LIMITS
from puffer_core.reports.results import Contained
from puffer_core.threads import on_threads, usable_cores

MOST_ITEMS = 5  # of benchmarks, shown for one document

Clock = Callable[[], float]


class Text(NamedTuple):
    """What reading one document gave: its text, or a note on why there is none."""

    start: str | None = None  # the whole text, unless it is longer than the limit
    characters: int | None = None
    id: str | int | None = None
    note: str | None = None  # why there is no text
    contains: tuple[Contained, ...] = ()
    caught_by: frozenset[int] = frozenset()  # the numbers of the exclusions that catch the row as read

    @classmethod
    def of(cls, text: str, id: str | int | None = None) -> "Text":
        return cls(text[: LIMITS.text_characters], len(text), id)

    @property
    def whole(self) -> str | None:
        return self.start if self.start is not None and len(self.start) == self.characters else None


OUT_OF_TIME = Text(note="Its text was not read, for lack of time.")


def read_texts(
    ledger: Ledger, places: Iterable[Place], moved_to: Sequence[str], seconds: float, clock: Clock
) -> dict[Place, Text]:
    """The text at each place, or a note on why there is none. No file is opened after `seconds`.

    An erased text is withheld, and so is a copy of one, which would give it away.
    """
    erasures = {one.number: one for one in ledger.head.live_exclusions if one.erases}
    by_column = any(one.column for one in erasures.values())
    texts: dict[Place, Text] = {}
    to_read: dict[Place, list[Place]] = {}  # each with those of its witnesses that must be read to judge it
    for place in dict.fromkeys(places):
        witnesses = [removal.witness for removal in ledger.chain(place)] if erasures else []
        if note := (erasures and _marked_as_erased(ledger, place, witnesses)) or _quarantined(ledger, place):
            texts[place] = Text(note=note)
        else:
            to_read[place] = [one for one in witnesses if by_column and _may_lack_marks(ledger, one)]

    in_order = (one for place, witnesses in to_read.items() for one in (place, *witnesses))
    read = _read_files(ledger, in_order, moved_to, clock() + seconds, clock)
    for place, witnesses in to_read.items():
        text = read[place]
        erased_by = [erasures[n] for one in witnesses for n in sorted(read[one].caught_by) if n in erasures]
        if erased_by and text.start is not None:
            text = Text(note=_erased(erased_by[0], is_copy=True), caught_by=text.caught_by)
        texts[place] = OUT_OF_TIME if any(read[one] is OUT_OF_TIME for one in witnesses) else text
    return texts


def _read_files(
    ledger: Ledger, places: Iterable[Place], moved_to: Sequence[str], deadline: float, clock: Clock
) -> dict[Place, Text]:
    """Reads each file once, in the order in which `places` need them."""
    by_file: dict[tuple[int, int], dict[int, Place]] = defaultdict(dict)
    for place in places:
        number, row = ledger.file_and_row(place)
        by_file[place.commit, number][row] = place

    def read(file: tuple[int, int]) -> dict[Place, Text]:
        if clock() > deadline:
            return dict.fromkeys(by_file[file].values(), OUT_OF_TIME)
        found = _FileTexts(ledger, *file).read(sorted(by_file[file]), moved_to)
        advance(1)
        return {place: found[row] for row, place in by_file[file].items()}

    advance = partial(ledger.session.monitor.advance, "read texts", total=len(by_file))
    return {place: text for some in on_threads(read, by_file, usable_cores()) for place, text in some.items()}


def _marked_as_erased(ledger: Ledger, place: Place, witnesses: list[Place]) -> str | None:
    """The note to show, if the stored marks say that the document or one of its witnesses is erased."""
    for link in (place, *witnesses):
        for exclusion in ledger.exclusions(link):
            if exclusion.erases:
                return _erased(exclusion, is_copy=link != place)
    return None


def _may_lack_marks(ledger: Ledger, place: Place) -> bool:
    """A list of values or domains marks only rows that the corpus stores."""
    return not ledger.releases[place.commit].publishes or ledger.removal(place) is not None


def _erased(exclusion: Exclusion, is_copy: bool = False) -> str:
    what = "a document that it repeats" if is_copy else "it"
    return f"The exclusion {exclusion.name} has erased {what}, so its text is not shown."


def _quarantined(ledger: Ledger, place: Place) -> str | None:
    problem = ledger.problem(place)
    return problem and f"It was set aside: {problem}."


class _FileTexts:
    """Reads rows of one input file, from wherever they can still be had."""

    def __init__(self, ledger: Ledger, commit: int, number: int) -> None:
        self._session, self._rule, self._number = ledger.session, ledger.rule, number
        self._ledger, self._record = ledger, ledger.record(commit)
        self._file = self._record.files[number]

    def read(self, rows: list[int], moved_to: Sequence[str]) -> dict[int, Text]:
        sources, file = self._session.sources, self._file
        if file.source is None:
            return dict.fromkeys(rows, Text(note="This release came as keys, with no text."))
        try:
            if source := locate(sources, self._record.name, file, moved_to):
                return dict(zip(rows, self._at(partial(sources.open, source.url), rows), strict=True))
            note = f"The input {file.source.url} is gone or has changed."
        except (InputError, OSError) as error:
            note = f"The input {file.source.url} cannot be read: {error}"
        return dict.fromkeys(rows, Text(note=note)) | dict(self._from_corpus(rows))

    def _from_corpus(self, rows: list[int]) -> Iterator[tuple[int, Text]]:
        """Those of `rows` that the published file or the reserve holds."""
        store, file = self._session.store, self._file
        if not file.published:
            return
        published = replace(file.published, path=data_path(self._record.name, file.path))
        fates = Fates(store, self._rule, self._record).of_file(self._number)
        stored = stored_rows(store, self._ledger.head.settings, file, fates, self._ledger.marks(file)).rows
        for blob, holds_row in ((published, stored == PUBLISHED), (file.reserve, stored == RESERVE)):
            wanted = [row for row in rows if holds_row[row]]
            # Any other version of the file would have other documents at these rows.
            if blob and wanted and store.holds(blob):
                inside = np.flatnonzero(holds_row).searchsorted(wanted).tolist()
                yield from zip(wanted, self._at(partial(store.open, blob.path), inside), strict=True)

    def _at(self, open_file: Callable[[], pa.NativeFile], rows: list[int]) -> Iterator[Text]:
        columns = self._record.reading.columns.without_quality
        live = {exclusion.number: exclusion for exclusion in self._ledger.head.live_exclusions}
        by_column = any(exclusion.column for exclusion in live.values())
        with open_documents(open_file, self._file.path) as opened:
            found = pick(opened.records(STEP_BYTES), rows) if by_column else opened.records_at(rows, columns)
            for row, records in zip(rows, found, strict=True):
                # A removed row that the corpus never stored has no marks, so each is judged as it is read.
                marks = self._ledger.gate.judge_in_full(opened, records, columns) if live else NO_MARKS
                caught_by = frozenset(marks.exclusions.tolist())
                if erasing := marks.exclusions[marks.erases == 1].tolist():
                    yield Text(note=_erased(live[erasing[0]]), caught_by=caught_by)
                    continue
                texts, ids, _, _ = opened.extract(records, row, columns, True)
                text = Text.of(
                    _encoded(texts).decode(errors="replace"), None if ids is None else ids[0].as_py()
                )
                contains = tuple(self._items_in(scanned_texts(opened, records, columns))) if caught_by else ()
                yield text._replace(contains=contains, caught_by=caught_by)

    def _items_in(self, texts: pa.Array) -> Iterator[Contained]:
        """The benchmark items that the first of `texts` contains."""
        gate, encoded = self._ledger.gate, _encoded(texts)
        found = zip(*(column[:MOST_ITEMS].tolist() for column in gate.passages_in(texts)), strict=True)
        for _, benchmark, item, share, start, stop in found:
            exclusion = gate.benchmarks[benchmark]
            assert exclusion.items
            (place,) = read_table(self._session.store, exclusion.items).slice(item, 1).to_pylist()
            passage = encoded[start:stop].decode(errors="replace")
            yield Contained(exclusion=exclusion.name, **place, share=share, passage=passage)


def _encoded(texts: pa.Array) -> bytes:
    """The first text, as bytes. JSON can spell a lone surrogate, which Arrow's strings refuse to decode."""
    return texts.view(pa.binary() if texts.type == pa.string() else pa.large_binary())[0].as_py() or b""
