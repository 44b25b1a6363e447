"""Exact similarity over all of a rule's shingles, from the texts themselves and with no sketch.

Shingles are compared by 63 bits of hash. Even between two books, a collision has a chance of 1 in 10 million.
"""

import math

import numpy as np

from puffer_core.arrays import Array, Keys, starts_of_runs
from puffer_core.documents.arrays import strings
from puffer_core.reports.hashing import code_points, stretch_hashes, word_hashes
from puffer_core.rule import Rule
from puffer_core.signatures.buffers import utf8_buffers
from puffer_core.signatures.constants import ALONE, DOT_ABOVE, IRREGULAR, LETTER_I, MARKED, SPACE
from puffer_core.signatures.table import load_table
from puffer_core.signatures.tokenizer import load_tokenizer

_ONE = np.uint64(1)


class ExactSimilarity:
    """What the rule's signatures estimate: Jaccard similarity, or for SimHash the cosine."""

    def __init__(self, rule: Rule, tokenizer_json: str | None = None) -> None:
        self._rule = rule
        self._tokenizer = load_tokenizer(tokenizer_json) if tokenizer_json else None

    def __call__(self, first: str, second: str) -> float:
        if first == second:
            return float(bool(first.strip()))
        ours, theirs = self._shingles(first), self._shingles(second)
        # The lowest bit says which text has it, so one sort brings each shingle's holders together.
        both = np.concatenate([ours, theirs])
        both <<= _ONE
        both[len(ours) :] |= _ONE
        both.sort()
        if self._rule.method == "simhash":
            return _cosine(both)
        steps = both[1:] ^ both[:-1]
        return int(np.count_nonzero(steps == _ONE)) / (1 + int(np.count_nonzero(steps > _ONE)))

    def _shingles(self, text: str) -> Keys:
        """A hash of each shingle. A text shorter than one shingle counts as one."""
        items = self._items(text)
        size = min(self._rule.shingle_size, len(items))
        hashes = stretch_hashes(items, slice(len(items) - size + 1), slice(size, None))[: len(items)]
        hashes[:1] += self._rule.shingle_size - size  # so a short text differs from itself plus zeros
        return hashes

    def _items(self, text: str) -> Array:
        """What shingles are made of: characters, words or tokens."""
        if self._tokenizer:
            from puffer_core.signatures.tokens import tokenise

            tokens: Array = tokenise(utf8_buffers(strings([text])), self._tokenizer).data
            return tokens
        units = _units(text)
        return units if self._rule.shingle == "char" else _words(units)


def _cosine(both: Keys) -> float:
    shingle, is_theirs = starts_of_runs(both >> _ONE).cumsum() - 1, (both & _ONE).astype(float)
    ours, theirs = np.bincount(shingle, 1 - is_theirs), np.bincount(shingle, is_theirs)
    norms = math.sqrt(float(ours @ ours) * float(theirs @ theirs))
    return min(1.0, float(ours @ theirs) / norms) if norms else 0.0


def _units(text: str) -> Array:
    """Normalised characters, by the table that signing uses. docs/signatures.md defines them."""
    table = load_table()
    units, is_mark = table.units.take(code_points(f" {text}")), None  # a first mark belongs to a space
    if len(irregular := np.flatnonzero(units >= IRREGULAR)):
        rows = table.irregular[units[irregular] - IRREGULAR]
        is_used, sizes = rows != 0, np.ones(len(units), np.int64)
        sizes[irregular] = is_used.sum(axis=1)
        units = units.repeat(sizes)
        places = np.flatnonzero(units >= IRREGULAR)
        units[places], is_mark = rows[is_used], np.zeros(len(units), bool)
        is_mark[places] = is_used.nonzero()[1] == 0
    is_space = units == SPACE
    stays = np.append(True, ~(is_space[1:] & is_space[:-1]))
    units = units[stays] if is_mark is None else _with_marks(units[stays], is_mark[stays])
    return units[int(units[0] == SPACE) : len(units) - int(units[-1] == SPACE)]


def _with_marks(units: Array, is_mark: Array) -> Array:
    """Each mark is added to the unit before it. A dot on an i adds nothing."""
    marks = np.flatnonzero(is_mark)
    owners = marks - np.arange(len(marks)) - 1
    is_dot = (units[marks] == DOT_ABOVE) & (units[marks - 1] == LETTER_I)
    letters: Array = units[~is_mark]
    np.add.at(letters, owners[~is_dot], units[marks[~is_dot]] - MARKED)
    letters[owners[~is_dot]] |= MARKED
    return letters


def _words(units: Array) -> Keys:
    in_word, joins = units != SPACE, (units != SPACE) & (units & ALONE == 0)
    breaks = np.ones(len(units) + 1, bool)
    breaks[1:-1] = ~(joins[1:] & joins[:-1])
    return word_hashes(units, np.flatnonzero(in_word & breaks[:-1]), np.flatnonzero(in_word & breaks[1:]) + 1)
