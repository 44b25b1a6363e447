"""Documents with their texts at hand, to describe and to compare."""

from collections.abc import Iterable
from functools import cache
from math import inf
from time import monotonic
from typing import NamedTuple

from msgspec.structs import replace

from puffer_core.options import ReadingInputs, locations
from puffer_core.reports.diff import diff_words
from puffer_core.reports.ledger import Ledger, Place, Removal
from puffer_core.reports.limits import LIMITS
from puffer_core.reports.results import Document, Match, Pair
from puffer_core.reports.similarity import ExactSimilarity
from puffer_core.reports.texts import OUT_OF_TIME, Clock, Text, read_texts
from puffer_core.threads import on_threads, usable_cores

EXCERPT_CHARACTERS = 600
_MOST_THREADS = 4  # each may hold 100 MB, to compare two of the longest texts


class Detail(NamedTuple):
    """How much of the texts a result carries, in characters."""

    changes: int = 0  # of a diff, on each side; with 0 there is no diff
    whole: int = 0  # a text up to this long comes whole, as do the stretches that its diff leaves out


LISTED = Detail(1500, 20_000)  # for one of many on a page
WHOLE = Detail(LIMITS.text_characters, LIMITS.text_characters)


class Evidence:
    """Reads the texts at `places` once, and then describes and compares those documents for a result."""

    def __init__(
        self,
        ledger: Ledger,
        places: Iterable[Place],
        options: ReadingInputs,
        seconds: float = inf,
        clock: Clock = monotonic,
    ) -> None:
        self._ledger = ledger
        self._exact = cache(ExactSimilarity(ledger.rule, ledger.tokenizer_json))
        self.texts = read_texts(ledger, places, locations(options.inputs_at), seconds, clock)

    def has_read(self, *places: Place) -> bool:
        """False if time ran out before one of them was reached."""
        return all(self.texts[place] is not OUT_OF_TIME for place in places)

    def document(self, place: Place, whole: int = 0) -> Document:
        """It carries its whole text if that has at most `whole` characters."""
        ledger, text = self._ledger, self.texts.get(place, Text())
        record = ledger.record(place.commit)
        number, row = ledger.file_and_row(place)
        # A row that was read brings its id, which saves reading all the ids of its chunk.
        given = ledger.id_of(place) if text.start is None else text.id
        fate, caught_by = ledger.fate(place), [one.name for one in ledger.exclusions(place)]
        if not ledger.releases[place.commit].publishes:  # it has no marks, so go by the text as read
            caught_by += [one.name for one in ledger.head.live_exclusions if one.number in text.caught_by]
        return Document(
            release=record.name,
            file=record.files[number].path,
            row=row,
            id=None if given is None else str(given) if record.id_type == "string" else int(given),
            fate="excluded" if fate == "kept" and caught_by else fate,
            publishes=ledger.releases[place.commit].publishes,
            excerpt=text.start and text.start[:EXCERPT_CHARACTERS],
            text=text.start if 0 < len(text.start or "") <= whole else None,
            characters=text.characters,
            note=text.note,
            exclusions=list(dict.fromkeys(caught_by)),
            contains=list(text.contains),
        )

    def similarity(self, place: Place, other: Text) -> float | None:
        ours, theirs = self.texts[place].whole, other.whole
        return None if ours is None or theirs is None else self._exact(ours, theirs)

    def similarities(self, removals: dict[Place, Removal]) -> dict[Place, float | None]:
        """The exact similarity of each removed document to its witness."""

        def compare(place: Place) -> float | None:
            return self.similarity(removals[place].witness, self.texts[place])

        # Comparing short texts holds the GIL throughout, so threads would only slow it.
        are_long = sum(self.texts[place].characters or 0 for place in removals) > 20_000 * len(removals)
        threads = min(usable_cores(), _MOST_THREADS) if are_long else 1
        return dict(zip(removals, on_threads(compare, removals, threads), strict=True))

    def match(self, place: Place, later: Text, estimate: float | None, detail: Detail) -> Match:
        """The document at `place`, compared with a `later` text."""
        text, diff = self.texts[place], None
        if detail.changes and text.start is not None and later.start is not None:
            with_rest = max(len(text.start), len(later.start)) <= detail.whole
            diff = diff_words(text.start, later.start, detail.changes, with_rest)
        similarity = self.similarity(place, later)
        if diff and similarity is None:
            diff = replace(diff, complete=False)  # a text was too long to be held whole
        document = self.document(place, detail.whole)
        return Match(document=document, estimate=estimate, similarity=similarity, diff=diff)

    def pair(self, place: Place, removal: Removal, detail: Detail = LISTED) -> Pair:
        witness = self.match(removal.witness, self.texts[place], removal.estimate, detail)
        return Pair(document=self.document(place, detail.whole), witness=witness)
