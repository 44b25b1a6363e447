"""docs/passages-method.md in plain Python, by brute force. It shares no code or table with the package."""

import math
import re
import unicodedata
from collections import Counter
from fractions import Fraction
from functools import cache
from itertools import pairwise
from typing import NamedTuple

from tests.signatures.oracle import WITHOUT_SPACES

IDEOGRAPHS = [(0x3400, 0xA4CF), (0xF900, 0xFAFF), (0x20000, 0x3FFFF)]


class Word(NamedTuple):
    letters: str  # sorted
    size: int  # in thirds of a word
    start: int  # bytes
    stop: int
    attached: bool  # only punctuation lies between it and the word before


class Passage(NamedTuple):
    item: int
    share: float
    start: int
    stop: int


def among(letter, ranges):
    return any(first <= ord(letter) <= last for first, last in ranges)


def is_ignored(letter):
    return unicodedata.category(letter) in ("Mn", "Mc", "Me", "Cf")


def is_letter(letter):
    category = unicodedata.category(letter)
    return (category[0] in "LN" and letter not in "ʹʺʻʼʽ") or (category == "Cn" and among(letter, IDEOGRAPHS))


@cache
def read_character(character):
    """Its plain letters, and its class: 1 or 2 for a word of that size, a for a letter, - if ignored."""
    if not (is_letter(character) or is_ignored(character) or among(character, [(0x2E80, 0x2FDF)])):
        return "", " "
    pieces = unicodedata.normalize("NFD", unicodedata.normalize("NFKD", character).upper().casefold())
    if not (letters := "".join(filter(is_letter, pieces))):
        return "", "-" if all(map(is_ignored, pieces)) else " "
    if any(among(letter, IDEOGRAPHS) for letter in letters):
        return letters, "2"
    return letters, "1" if any(among(letter, WITHOUT_SPACES) for letter in letters) else "a"


def words(text):
    read, edges = [read_character(character) for character in text], [0]
    for character in text:
        edges.append(edges[-1] + len(character.encode()))
    found, before = [], None
    for run in re.finditer("[12]-*|a[a-]*", "".join(kind for _, kind in read)):
        letters = "".join(sorted("".join(letters for letters, _ in read[run.start() : run.end()])))
        attached = before and before[0][0] == run[0][0] == "a" and min(text[before.end() : run.start()]) > " "
        found.append(
            Word(letters, int(run[0][0].replace("a", "3")), *(edges[at] for at in run.span()), attached)
        )
        before = run
    return found


def grams(some):
    """By the number of its first word, each gram."""
    spans = {at: 10 if word.size == 1 else 5 for at, word in enumerate(some)}
    return {
        at: tuple(word.letters for word in some[at : at + span])
        for at, span in spans.items()
        if at + span <= len(some)
    }


def item_grams(some):
    """Each gram, the numbers of the words under it, and whether it is one of the text as it stands."""
    plain = [(gram, set(range(at, at + len(gram))), True) for at, gram in grams(some).items()]
    edges = [at for at, word in enumerate(some) if not word.attached] + [len(some)]
    joined = [
        some[start]._replace(letters="".join(sorted("".join(word.letters for word in some[start:stop]))))
        for start, stop in pairwise(edges)
    ]
    others = [
        (gram, set(range(edges[at], edges[at + len(gram)])), False) for at, gram in grams(joined).items()
    ]
    return plain + [other for other in others if len(other[1]) <= 100]


class Item(NamedTuple):
    words: list
    under: dict  # for each gram, the judged words under it where the item first has it
    judged: set
    rarest: set

    def size(self, numbers):
        return sum(self.words[at].size for at in numbers)


class Benchmark:
    """`texts` are row by row, and in each row column by column."""

    def __init__(self, texts, threshold=0.8, columns=1):
        self.threshold = Fraction(round(threshold * 10**6), 10**6)
        self.items, self.too_short, self.too_common = {}, [], []
        split = [words(text or "") for text in texts]
        spellings = [tuple(word.letters for word in some) for some in split]
        distinct = dict(reversed(list(zip(spellings, split, strict=True))))  # the first of each
        holders = Counter(
            gram for some in distinct.values() for gram in {gram for gram, *_ in item_grams(some)}
        )
        limit = min(32, max(2, len(distinct) // 2))
        instructions = {
            spelling
            for column in range(columns if columns > 1 else 0)
            for spelling, rows in Counter(spellings[column::columns]).items()
            if rows > 2 and 2 * rows > len(texts) // columns
        }
        for number, spelling in enumerate(spellings):
            item, fewest = self._judged(distinct[spelling], holders, limit)
            if item.size(item.judged) < 30:
                self.too_short.append(number)
            elif fewest > limit or spelling in instructions:
                self.too_common.append(number)
            else:
                self.items[number] = item

    @staticmethod
    def _judged(some, holders, limit):
        under, sharers, coverable = {}, Counter(), set()
        for gram, numbers, plain in item_grams(some):
            coverable |= numbers if plain and gram not in under else set()
            under.setdefault(gram, numbers)
            sharers |= dict.fromkeys(numbers, holders[gram])
        levels = sorted({sharers[at] for at in coverable})
        item = Item(some, under, set(), {at for at in coverable if sharers[at] == levels[0]})
        for level in levels:
            if item.size(item.judged) < (30 if level > limit else 39):
                item.judged.update(at for at in coverable if sharers[at] == level)
        for gram in under:
            under[gram] &= item.judged
        return item, min(levels, default=0)

    def find(self, document):
        """Each item that the document contains, in order."""
        some = words(document or "")
        held = grams(some)
        found = (self._passage(number, item, some, held) for number, item in self.items.items())
        return [passage for passage in found if passage]

    def _passage(self, number, item, some, held):
        matches = [at for at, gram in held.items() if item.under.get(gram)]
        whole, best = item.size(item.judged), None
        rarest_needed = 0 if item.rarest == item.judged else item.size(item.rarest) / 2
        needed = whole if whole < 39 else max(30, math.ceil(self.threshold * whole))
        for last in matches:
            covered, size, rarest, stop = set(), 0, 0, 0
            for first in reversed([at for at in matches if 0 <= last - at < 2 * len(item.words)]):
                stop = max(stop, some[first + len(held[first]) - 1].stop)
                if new := item.under[held[first]] - covered:
                    covered |= new
                    size, rarest = size + item.size(new), rarest + item.size(new & item.rarest)
                    if size >= needed and rarest >= rarest_needed and (not best or size / whole > best.share):
                        best = Passage(number, size / whole, some[first].start, stop)
        return best
