"""A text as the words that a reader sees. In scripts without spaces, each character is a word."""

import re
from functools import cache

import numpy as np

from puffer_core.arrays import Array, expand
from puffer_core.reports.hashing import code_points, word_hashes
from puffer_core.signatures.constants import LAST_CODE_POINT
from puffer_core.signatures.make_table import SCRIPTS_WITHOUT_SPACES

LONGEST_WORD = 69  # characters; a longer one counts as several

_SPACE, _JOINING, _ALONE = range(3)
_WHITESPACE = re.compile(r"\s+")


class Words:
    """A text cut into words, which ranges count. Each word includes the space after it."""

    def __init__(self, text: str) -> None:
        points = code_points(text)
        kinds = np.pad(_kinds().take(points), 1)
        breaks, in_word = (kinds[1:] & kinds[:-1]) != _JOINING, kinds != _SPACE
        starts, stops = np.flatnonzero(breaks & in_word[1:]), np.flatnonzero(breaks & in_word[:-1])
        if (stops - starts).max(initial=0) > LONGEST_WORD:
            pieces = -((starts - stops) // LONGEST_WORD)
            starts = starts.repeat(pieces) + LONGEST_WORD * expand(np.zeros_like(pieces), pieces)
            stops = np.minimum(stops.repeat(pieces), starts + LONGEST_WORD)
        self.hashes = word_hashes(points, starts, stops)
        self._text, self._starts = text, np.append(starts, len(text))
        self._plain_starts = np.append(0, (stops - starts + (stops < self._starts[1:])).cumsum())

    def __len__(self) -> int:
        return len(self.hashes)

    def as_written(self, words: range) -> str:
        return self._text[self._starts[words.start] : self._starts[words.stop]]

    def plain(self, words: range) -> str:
        """With one space for any whitespace."""
        return _WHITESPACE.sub(" ", self.as_written(words))

    def characters(self, words: range) -> int:
        """The length of `plain`."""
        return int(self._plain_starts[words.stop] - self._plain_starts[words.start])

    def head(self, words: range, characters: int) -> range:
        """As many of the first `words` as fit in `characters`."""
        stop = self._plain_starts.searchsorted(self._plain_starts[words.start] + characters, "right") - 1
        return words[: stop - words.start]

    def tail(self, words: range, characters: int) -> range:
        start = self._plain_starts.searchsorted(self._plain_starts[words.stop] - characters)
        return words[max(0, start - words.start) :]


@cache
def _kinds() -> Array:
    kinds = np.full(LAST_CODE_POINT + 1, _JOINING, np.uint8)
    for first, last in SCRIPTS_WITHOUT_SPACES:
        kinds[first : last + 1] = _ALONE
    kinds[[point for point in range(0x3001) if chr(point).isspace()]] = _SPACE  # U+3000 is the last
    return kinds
