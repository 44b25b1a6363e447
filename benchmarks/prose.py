"""Made-up text with the statistics of real text: Zipf's law over words, and over phrases of those words."""

from functools import cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from benchmarks.generated import scrambled

WORDS, PHRASES = 50_000, 200_000
COMMONEST = "the of and to a in is that for it was on with as be by at this from or are not have but you"
LETTERS = "etaoinsrhldcumfpgwybvkxjqz"
KANA = "のにはをたがでてとしれさいるかなも"
# The share of a copy's phrases that differ: exact copies, near ones, and some too far to match.
EDITS = [0, 0, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1]


class Script(NamedTuple):
    space: str
    endings: dict[str, float]  # what follows a phrase, and how often


SCRIPTS = {
    "latin": Script(" ", {" ": 0.76, ", ": 0.11, ". ": 0.09, ".\n\n": 0.03, "’s ": 0.008, " — ": 0.002}),
    "cjk": Script("", {"": 0.62, "，": 0.2, "。": 0.12, "。\n": 0.03, "、": 0.02, " 2024 ": 0.01}),
}


def zipf(uniform: np.ndarray, count: int, flatness: float = 2.7) -> np.ndarray:
    """Ranks below `count`, each with a chance in proportion to 1 / (rank + flatness)."""
    return (flatness * ((1 + count / flatness) ** uniform - 1)).astype(np.int64)


def _joined(pieces: pa.Array, counts: np.ndarray, between: str) -> pa.Array:
    offsets = np.concatenate([[0], np.cumsum(counts)])
    return pc.binary_join(pa.LargeListArray.from_arrays(offsets, pieces), between)


def _words(script: str, chance: np.random.Generator) -> pa.Array:
    """Rarer words are longer."""
    rarity = np.log(np.arange(1, WORDS + 1)) / np.log(WORDS)
    if script == "latin":
        commonest, alphabet, lengths = COMMONEST.split(), list(LETTERS), 2 + chance.poisson(5.5 * rarity)
    else:
        han = chance.choice(np.arange(0x4E00, 0x9FA6), 5_000, replace=False)
        commonest, alphabet, lengths = list(KANA), list(map(chr, han)), 1 + chance.binomial(2, 0.6 * rarity)
    letters = pa.array(alphabet).take(zipf(chance.random(lengths.sum()), len(alphabet), 4))
    return pa.concat_arrays([pa.array(commonest), _joined(letters, lengths, "")[len(commonest) :]])


@cache
def _phrases(script: str) -> pa.Array:
    chance, (space, endings) = np.random.default_rng(0), SCRIPTS[script]
    lengths = chance.integers(1, 4, PHRASES)
    words = _words(script, chance).take(zipf(chance.random(lengths.sum()), WORDS, 1))
    phrases = _joined(words, lengths, space)
    phrases = pc.if_else(chance.random(PHRASES) < 0.15, pc.utf8_capitalize(phrases), phrases)
    after = pa.array(chance.choice(list(endings), PHRASES, p=list(endings.values())))
    return pc.binary_join_element_wise(phrases, after, "")


def _spelled(script: str, uniform: np.ndarray) -> pa.Array:
    return _phrases(script).take(zipf(uniform, PHRASES, 50))


class Prose:
    """A stream of `documents` texts, of which the share `copies` repeat an earlier one with some edits.

    Lengths are log-normal with this `spread`. A text follows from its topic, so none has to be held.
    """

    def __init__(self, script: str, documents: int, mean_bytes: int, spread: float, copies: float) -> None:
        chance = np.random.default_rng(mean_bytes)
        phrase_bytes = pc.mean(pc.binary_length(_spelled(script, chance.random(100_000)))).as_py()
        lengths = chance.lognormal(np.log(mean_bytes / phrase_bytes) - spread**2 / 2, spread, documents)
        copied = np.flatnonzero(chance.random(documents) < copies)
        self.script, self.topics, self.edits = script, np.arange(documents), np.zeros(documents)
        # Mostly of recent documents, so that every release has copies of its own and of earlier ones.
        self.topics[copied] = copied * np.sqrt(chance.random(len(copied)))
        self.edits[copied] = chance.choice(EDITS, len(copied))
        self.lengths = np.maximum(lengths.round().astype(np.int64), 1)[self.topics]

    def texts(self, rows: np.ndarray) -> pa.Array:
        lengths, chance = self.lengths[rows], np.random.default_rng(rows[0])
        positions = np.arange(lengths.sum()) - np.repeat(np.cumsum(lengths) - lengths, lengths)
        seeds = scrambled(np.repeat(self.topics[rows] + 1, lengths)) + positions.astype(np.uint64)
        uniform = (scrambled(seeds) >> np.uint64(11)) / 2.0**53
        edited = np.flatnonzero(chance.random(len(uniform)) < np.repeat(self.edits[rows], lengths))
        uniform[edited] = chance.random(len(edited))
        return _joined(_spelled(self.script, uniform), lengths, "")
