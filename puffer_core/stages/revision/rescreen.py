"""Brings removal lists up to date with a manifest: after a lost race, a withdrawal or a replacement."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from puffer_core.index.arrays import Array
from puffer_core.index.layout import Part, Span, shards_of
from puffer_core.index.manifest import OWN_RELEASE, Manifest, Release, SegmentRef
from puffer_core.index.merge import Feeds
from puffer_core.index.view import View
from puffer_core.index.witnesses import joined
from puffer_core.stages.attempt import Attempt
from puffer_core.stages.release.records import ReleaseRecord
from puffer_core.stages.release.removals import RemovalWriter, read_witnesses
from puffer_core.stages.screen import screen
from puffer_core.stages.spill import Spill, witnesses_among
from puffer_core.threads import on_threads


class Rescreened(NamedTuple):
    record: ReleaseRecord  # with new removal lists, and its files as they were
    changed_files: set[int]  # that gain or lose a row
    restored: int
    rewitnessed: int


def rescreen(
    attempt: Attempt, target: Manifest, records: Mapping[int, ReleaseRecord]
) -> dict[int, Rescreened]:
    """Of `records`, by commit, those that were screened against other releases than `target` holds."""
    return _Rescreen(attempt, target, records).run()


class _Rescreen:
    def __init__(self, attempt: Attempt, target: Manifest, records: Mapping[int, ReleaseRecord]) -> None:
        self._attempt, self._target, self._records = attempt, target, records
        self._view = View(attempt.site.shelf, attempt.rule, target.releases)
        self._standing = {OWN_RELEASE, *(release.commit for release in target.releases)}
        self._spill = Spill(attempt)

    def run(self) -> dict[int, Rescreened]:
        view, segments, workers = self._view, self._target.segments, self._attempt.workers
        releases = [r for r in self._target.releases if r.commit in self._records and r.documents]

        # Documents whose witness has gone: those of every release together, in one pass over the index.
        found = zip(releases, on_threads(self._orphans, releases, workers), strict=True)
        if orphans := {release: bits for release, bits in found if bits is not None}:
            latest = max(release.commit for release in orphans)
            self._screen(
                [ref for ref in segments if ref.commits[0] < latest],
                view.numbering.documents,
                lambda span: [
                    feed for one, bits in orphans.items() for feed in view.level_0(one, span, bits)
                ],
            )

        for release in filter(self._is_late, releases):
            screened = self._records[release.commit].screened
            unseen = [ref for ref in segments if any(screened < c < release.commit for c in ref.commits)]
            self._screen(unseen, release.documents, partial(view.level_0, release))

        stale = [release for release in releases if release in orphans or self._is_late(release)]
        updated = on_threads(partial(self._updated, self._spill.flush()), stale, workers)
        return {release.commit: done for release, done in zip(stale, updated, strict=True)}

    def _is_late(self, release: Release) -> bool:
        """It lost a race for its commit, and has yet to meet the winners."""
        return self._records[release.commit].screened < release.commit - 1

    def _screen(self, segments: list[SegmentRef], documents: int, probes: Callable[[Span], Feeds]) -> None:
        spans = [span for shard in shards_of(self._attempt.rule, documents) for span in shard]
        screen(self._attempt, self._view, segments, spans, probes, self._spill, self._attempt.workers)

    def _orphans(self, release: Release) -> Array | None:
        """One bit for each position, set where the document's witness is in no standing release."""
        bits = None
        for chunk in self._records[release.commit].chunks:
            if gone := list(chunk.witnesses.keys() - self._standing):
                bits = np.zeros(release.documents // 8 + 1, np.uint8) if bits is None else bits
                witnesses = read_witnesses(self._attempt.store, self._attempt.rule, chunk)
                positions = witnesses.documents[np.isin(witnesses.commits, gone, kind="sort")]
                np.bitwise_or.at(bits, positions >> 3, (1 << (positions & 7)).astype(np.uint8))
        return bits

    def _updated(self, pairs: list[Part], release: Release) -> Rescreened:
        attempt, record = self._attempt, self._records[release.commit]
        writer, file_starts = RemovalWriter(attempt, record, self._target), np.array(record.file_starts)
        base = self._view.numbering.base_of(release.commit)
        chunks, changed_files, restored, rewitnessed = list(record.chunks), set(), 0, 0
        for number, (chunk, first) in enumerate(zip(record.chunks, record.chunk_starts, strict=False)):
            gone = list(chunk.witnesses.keys() - self._standing)
            if not gone and not self._is_late(release):
                continue
            old = read_witnesses(attempt.store, attempt.rule, chunk)
            is_orphan = np.isin(old.commits, gone, kind="sort")
            standing, orphans = old.only(~is_orphan), old.documents[is_orphan]
            # A witness that stands is earlier than any that is offered now.
            offered = witnesses_among(attempt, self._view, pairs, base + first, chunk.documents)
            new = offered.only(~np.isin(offered.documents, standing.documents))
            if len(orphans) or len(new.documents):
                chunks[number] = writer.write(number, joined([standing, new]))
                moved = np.setxor1d(orphans, new.documents, assume_unique=True)
                changed_files.update((file_starts.searchsorted(moved, "right") - 1).tolist())
                still_removed = int(np.isin(orphans, new.documents).sum())
                restored, rewitnessed = restored + len(orphans) - still_removed, rewitnessed + still_removed
        record = replace(record, chunks=chunks, screened=self._target.version)
        return Rescreened(record, changed_files, restored, rewitnessed)
