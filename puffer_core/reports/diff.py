"""A word-level diff of bounded size, and the passage that several texts share."""

from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import NamedTuple

import numpy as np

from puffer_core.reports.alignment import align
from puffer_core.reports.limits import LIMITS
from puffer_core.reports.results import Diff, Edit, Passage
from puffer_core.reports.words import Words

CONTEXT = 70  # characters around a change


class _Run(NamedTuple):
    """Consecutive words that are all changed or all unchanged, as a range in each text."""

    before: range
    after: range
    changed: bool
    is_skipped: bool = False

    def part(self, start: int, stop: int, is_skipped: bool = False) -> "_Run":
        return _Run(self.before[start:stop], self.after[start:stop], self.changed, is_skipped)


def diff_words(before: str, after: str, room: int, with_rest: bool = False) -> Diff:
    """The changes with some context, in up to `room` characters a side. Whitespace is no change.

    `with_rest` adds the text of all that this leaves out.
    """
    old, new = Words(before), Words(after)
    runs = _runs(old, new)
    passages: list[Passage] = []
    skipped, reached = range(0), (0, 0)

    def text_of(words: range) -> str | None:
        return old.as_written(words) if with_rest and words else None

    for run in _abridged(old, runs):
        if run.is_skipped:
            skipped, reached = run.before, (run.before.stop, run.after.stop)
            continue
        ours, theirs = old.head(run.before, room), new.head(run.after, room)
        edit = Edit(before=old.plain(ours), after=new.plain(theirs), changed=run.changed)
        if ours or theirs:
            if skipped or not passages:
                passages.append(Passage(skipped=len(skipped), skipped_text=text_of(skipped), edits=[]))
            passages[-1].edits.append(edit)
            skipped, reached = range(0), (ours.stop, theirs.stop)
        room -= max(len(edit.before), len(edit.after))
        if (ours, theirs) != (run.before, run.after):
            break
    complete, rest = reached == (len(old), len(new)), None
    if with_rest and not complete:
        rest = old.as_written(range(reached[0], len(old))), new.as_written(range(reached[1], len(new)))
    return Diff(
        passages=passages,
        changes=sum(run.changed for run in runs),
        skipped=len(skipped),
        skipped_text=text_of(skipped),
        complete=complete,
        rest=rest,
    )


def shared_passage(text: str, others: Iterable[str]) -> str:
    """The longest stretch of `text` that stands unchanged in each of `others`."""
    words = Words(text)
    count = min(len(words), LIMITS.diff_words)
    is_shared, is_cut = np.ones(count, bool), np.zeros(count + 1, bool)
    for other in set(others) - {text}:
        runs = _runs(words, Words(other))
        not_compared = range(runs[-1].before.stop if runs else 0, count)
        for changed in (*(run.before for run in runs if run.changed), not_compared):
            is_shared[changed.start : changed.stop] = False
            is_cut[[changed.start, changed.stop]] = True
    is_cut[[0, count]] = True
    cuts = np.flatnonzero(is_cut)
    lengths = np.diff(cuts) * is_shared[cuts[:-1]]
    if not lengths.any():
        return ""
    return words.as_written(range(*cuts[lengths.argmax() :][:2])).rstrip()


def _runs(old: Words, new: Words) -> list[_Run]:
    steps = list(align(old.hashes[: LIMITS.diff_words], new.hashes[: LIMITS.diff_words]))

    def is_changed(at: int) -> bool:
        """A single unchanged character between two changes counts as changed, which reads better."""
        is_equal, words, _ = steps[at]
        return not is_equal or (0 < at < len(steps) - 1 and len(words) == 1 == old.characters(words))

    runs = []
    for changed, group in groupby(range(len(steps)), is_changed):
        same_kind = list(group)
        first, last = steps[same_kind[0]], steps[same_kind[-1]]
        before, after = range(first.before.start, last.before.stop), range(first.after.start, last.after.stop)
        runs.append(_Run(before, after, changed))
    # The last words may differ only because the limit cut the texts at different places.
    is_cut = max(len(old), len(new)) > LIMITS.diff_words and len(runs) > 1
    return runs[:-1] if is_cut and runs[-1].changed else runs


def _abridged(old: Words, runs: list[_Run]) -> Iterator[_Run]:
    """The middle of each long unchanged run is skipped."""
    for at, run in enumerate(runs):
        start = len(old.head(run.before, 4 * CONTEXT if len(runs) == 1 else CONTEXT * (at > 0)))
        stop = len(run.before) - len(old.tail(run.before, CONTEXT * (at < len(runs) - 1)))
        if run.changed or old.characters(run.before[start:stop]) <= CONTEXT:
            yield run
            continue
        parts = run.part(0, start), run.part(start, stop, is_skipped=True), run.part(stop, len(run.before))
        yield from (part for part in parts if part.before)
