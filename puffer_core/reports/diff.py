"""A word-level diff of bounded size. In scripts without spaces, each character is a word."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from itertools import accumulate, groupby, islice
from typing import NamedTuple

from rapidfuzz.distance import Levenshtein

from puffer_core.reports.results import Diff, Edit, Passage
from puffer_core.reports.similarity import UNSPACED

MOST_WORDS = 50_000  # aligning takes quadratic time
CONTEXT = 70  # characters around a change

# A word takes the space after it along, so that a text's words join up to the text.
_WORD = re.compile(rf"([{UNSPACED}]|[^\s{UNSPACED}]{{1,{CONTEXT - 1}}})(\s?)")


class _Run(NamedTuple):
    before: list[str]
    after: list[str]
    changed: bool

    def part(self, words: slice) -> "_Run":
        return _Run(self.before[words], self.after[words], self.changed)


def diff_words(before: str, after: str, room: int) -> Diff:
    """The changes with some context, in up to `room` characters a side. Whitespace is no change."""
    old, new = (_words(text) for text in (before, after))
    runs = list(_runs(old[:MOST_WORDS], new[:MOST_WORDS]))
    passages: list[Passage] = []
    skipped, complete = 0, max(len(old), len(new)) <= MOST_WORDS
    for run in _abridged(runs):
        if isinstance(run, int):
            skipped = run
            continue
        shown = [words[: _fitting(words, room)] for words in (run.before, run.after)]
        edit = Edit(before="".join(shown[0]), after="".join(shown[1]), changed=run.changed)
        if any(shown):
            if skipped or not passages:
                passages.append(Passage(skipped=skipped, edits=[]))
            passages[-1].edits.append(edit)
        skipped, room = 0, room - max(len(edit.before), len(edit.after))
        if shown != [run.before, run.after]:
            complete = False
            break
    changes = sum(run.changed for run in runs)
    return Diff(passages=passages, changes=changes, skipped=skipped, complete=complete)


def _words(text: str) -> list[str]:
    return [word[1] + " " * len(word[2]) for word in islice(_WORD.finditer(text), MOST_WORDS + 1)]


def _runs(old: list[str], new: list[str]) -> Iterator[_Run]:
    numbers: dict[str, int] = {}
    ours, theirs = ([numbers.setdefault(w.rstrip(), len(numbers)) for w in words] for words in (old, new))
    steps = Levenshtein.opcodes(ours, theirs, score_hint=64).as_list()

    def is_changed(at: int) -> bool:
        """One character that two changes happen to share reads better as part of one change."""
        kind, start, stop, _, _ = steps[at]
        return kind != "equal" or (0 < at < len(steps) - 1 and stop - start == len(old[start]) == 1)

    for changed, group in groupby(range(len(steps)), is_changed):
        same_kind = list(group)
        first, last = steps[same_kind[0]], steps[same_kind[-1]]
        yield _Run(old[first[1] : last[2]], new[first[3] : last[4]], changed)


def _abridged(runs: list[_Run]) -> Iterator[_Run | int]:
    """The middle of each long unchanged run gives way to its number of words."""
    for at, run in enumerate(runs):
        head = _fitting(run.before, 4 * CONTEXT if len(runs) == 1 else CONTEXT * (at > 0))
        tail = _fitting(run.before[::-1], CONTEXT * (at < len(runs) - 1))
        middle = run.before[head : len(run.before) - tail]
        if run.changed or sum(map(len, middle)) <= CONTEXT:
            yield run
            continue
        yield from [run.part(slice(head))] if head else ()
        yield len(middle)
        yield from [run.part(slice(-tail, None))] if tail else ()


def _fitting(words: list[str], characters: int) -> int:
    return bisect_right(list(accumulate(map(len, words[:characters]))), characters)
