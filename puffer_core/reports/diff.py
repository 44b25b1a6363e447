"""A word-level diff of bounded size. In scripts without spaces, each character is a word."""

import re
from collections.abc import Iterator
from itertools import groupby, islice
from typing import NamedTuple

from rapidfuzz.distance import Levenshtein

from puffer_core.reports.results import Diff, Edit, Passage
from puffer_core.reports.similarity import UNSPACED

MOST_WORDS = 50_000  # aligning takes quadratic time
CONTEXT_WORDS = 12

# A word takes the space after it along, so that a text's words join up to the text.
_WORD = re.compile(rf"([{UNSPACED}]|[^\s{UNSPACED}]{{1,80}})\s*")


class _Run(NamedTuple):
    before: list[str]
    after: list[str]
    changed: bool

    def part(self, words: slice) -> "_Run":
        return _Run(self.before[words], self.after[words], self.changed)


def diff_words(before: str, after: str, room: int) -> Diff:
    """The changes with some context, up to about `room` words a side. Whitespace is no change."""
    old, new = (list(islice(_WORD.finditer(text), MOST_WORDS + 1)) for text in (before, after))
    runs = list(_runs(old[:MOST_WORDS], new[:MOST_WORDS]))
    passages: list[Passage] = []
    skipped, complete = 0, max(len(old), len(new)) <= MOST_WORDS
    for run in _abridged(runs):
        if isinstance(run, int):
            skipped = run
            continue
        size = max(len(run.before), len(run.after))
        if room > 0:
            if skipped or not passages:
                passages.append(Passage(skipped=skipped, edits=[]))
            old_words, new_words, changed = run.part(slice(room))
            passages[-1].edits.append(
                Edit(before=_joined(old_words), after=_joined(new_words), changed=changed)
            )
        skipped, room = 0, room - size
        if room < 0:
            complete = False
            break
    return Diff(
        passages=passages, changes=sum(run.changed for run in runs), skipped=skipped, complete=complete
    )


def _runs(old: list[re.Match[str]], new: list[re.Match[str]]) -> Iterator[_Run]:
    numbers: dict[str, int] = {}
    ours, theirs = ([numbers.setdefault(word[1], len(numbers)) for word in words] for words in (old, new))
    steps = Levenshtein.opcodes(ours, theirs, score_hint=64).as_list()
    for changed, group in groupby(steps, lambda step: step[0] != "equal"):
        same_kind = list(group)
        (_, old_start, _, new_start, _), (_, _, old_stop, _, new_stop) = same_kind[0], same_kind[-1]
        yield _Run([w[0] for w in old[old_start:old_stop]], [w[0] for w in new[new_start:new_stop]], changed)


def _abridged(runs: list[_Run]) -> Iterator[_Run | int]:
    """The middle of each long unchanged run gives way to its number of words."""
    for at, run in enumerate(runs):
        head = 3 * CONTEXT_WORDS if len(runs) == 1 else CONTEXT_WORDS * (at > 0)
        tail = CONTEXT_WORDS * (at < len(runs) - 1)
        middle = len(run.before) - head - tail
        if run.changed or middle <= CONTEXT_WORDS:
            yield run
            continue
        yield from [run.part(slice(head))] if head else ()
        yield middle
        yield from [run.part(slice(-tail, None))] if tail else ()


def _joined(words: list[str]) -> str:
    return re.sub(r"\s+", " ", "".join(words))
