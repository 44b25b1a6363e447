"""Documents with their texts at hand, to describe and to compare."""

from collections.abc import Iterable
from functools import cache
from math import inf

from msgspec.structs import replace

from puffer_core.options import ReadingInputs, locations
from puffer_core.reports.diff import diff_words
from puffer_core.reports.ledger import Ledger, Place
from puffer_core.reports.results import Document, Match
from puffer_core.reports.similarity import ExactSimilarity
from puffer_core.reports.texts import OUT_OF_TIME, Text, read_texts

EXCERPT_CHARACTERS = 600


class Evidence:
    def __init__(
        self, ledger: Ledger, places: Iterable[Place], options: ReadingInputs, seconds: float = inf
    ) -> None:
        self._ledger = ledger
        self._exact = cache(ExactSimilarity(ledger.rule, ledger.tokenizer_json))
        self.texts = read_texts(ledger, places, locations(options.inputs_at), seconds)

    def has_read(self, *places: Place) -> bool:
        return all(self.texts[place] is not OUT_OF_TIME for place in places)

    def document(self, place: Place) -> Document:
        ledger, text = self._ledger, self.texts.get(place, Text())
        record = ledger.record(place.commit)
        number, row = ledger.file_and_row(place)
        # The row has its id, which spares reading all those of its chunk.
        given = ledger.id_of(place) if text.start is None else text.id
        fate, caught_by = ledger.fate(place), [one.name for one in ledger.exclusions(place)]
        if not ledger.releases[place.commit].publishes:  # its rows have not passed the gate
            caught_by += [one.name for one in ledger.head.live_exclusions if one.number in text.caught_by]
        return Document(
            release=record.name,
            file=record.files[number].path,
            row=row,
            id=None if given is None else str(given) if record.id_type == "string" else int(given),
            fate="excluded" if fate == "kept" and caught_by else fate,
            publishes=ledger.releases[place.commit].publishes,
            excerpt=text.start and text.start[:EXCERPT_CHARACTERS],
            characters=text.characters,
            note=text.note,
            exclusions=list(dict.fromkeys(caught_by)),
            contains=list(text.contains),
        )

    def similarity(self, place: Place, other: Text) -> float | None:
        ours, theirs = self.texts[place].whole, other.whole
        return None if ours is None or theirs is None else self._exact(ours, theirs)

    def match(self, place: Place, later: Text, estimate: float | None, diff_room: int = 0) -> Match:
        text, diff = self.texts[place], None
        if diff_room and text.start is not None and later.start is not None:
            diff = diff_words(text.start, later.start, diff_room)
        similarity = self.similarity(place, later)
        if diff and similarity is None:
            diff = replace(diff, complete=False)  # a text was too long to be held whole
        return Match(document=self.document(place), estimate=estimate, similarity=similarity, diff=diff)
