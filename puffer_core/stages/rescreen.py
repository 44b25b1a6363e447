"""Brings removal lists up to date with a manifest: after a lost race, a withdrawal or a replacement."""

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from puffer_core.index.arrays import Array
from puffer_core.index.layout import Part, Span, shards_of
from puffer_core.index.manifest import OWN_RELEASE, Manifest, Release
from puffer_core.index.matches import NO_WITNESS, no_witnesses
from puffer_core.index.merge import Feed
from puffer_core.index.view import View
from puffer_core.stages.attempt import Attempt
from puffer_core.stages.records import ReleaseRecord
from puffer_core.stages.removals import RemovalWriter, read_witnesses
from puffer_core.stages.screen import screen
from puffer_core.stages.spill import Spill, fold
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
    view = View(attempt.site.shelf, attempt.rule, target.releases)
    standing = {OWN_RELEASE, *(release.commit for release in target.releases)}
    releases = [r for r in target.releases if r.commit in records and r.documents]
    spill = Spill(attempt)

    def spans(documents: int) -> list[Span]:
        return [span for shard in shards_of(attempt.rule, documents) for span in shard]

    def orphans_of(release: Release) -> Array | None:
        return _orphans(attempt, records[release.commit], standing)

    # Documents whose witness has gone: those of every release together, in one pass over the index.
    found = zip(releases, on_threads(orphans_of, releases, attempt.workers), strict=True)
    orphans = {release: bits for release, bits in found if bits is not None}
    if orphans:

        def probes(span: Span) -> list[Feed]:
            return [feed for release, bits in orphans.items() for feed in view.level_0(release, span, bits)]

        latest = max(release.commit for release in orphans)
        earlier = [ref for ref in target.segments if ref.commits[0] < latest]
        screen(attempt, view, earlier, spans(view.numbering.documents), probes, spill, attempt.workers)

    # A release that lost a race for its commit has yet to meet the winners.
    late = set()
    for release in releases:
        screened = records[release.commit].screened
        if screened < release.commit - 1:
            unseen = [s for s in target.segments if any(screened < c < release.commit for c in s.commits)]
            everything = lambda span, release=release: view.level_0(release, span)  # noqa: E731
            screen(attempt, view, unseen, spans(release.documents), everything, spill, attempt.workers)
            late.add(release)

    matches = spill.flush()
    stale = [release for release in releases if release in orphans or release in late]

    def update(release: Release) -> Rescreened:
        base = view.numbering.base_of(release.commit)
        return _updated(attempt, target, records[release.commit], standing, matches, base, release in late)

    return {r.commit: done for r, done in zip(stale, on_threads(update, stale, attempt.workers), strict=True)}


def _has_gone(witnesses: Array, gone: set[int]) -> Array:
    commits = witnesses["commit"].copy()
    return np.logical_or.reduce([np.zeros(len(commits), bool), *(commits == commit for commit in gone)])  # type: ignore[no-any-return]


def _orphans(attempt: Attempt, record: ReleaseRecord, standing: set[int]) -> Array | None:
    """One bit for each position, set where the document's witness is in no standing release."""
    starts, bits = record.chunk_starts, None
    for chunk, first in zip(record.chunks, starts, strict=False):
        if gone := chunk.witnesses.keys() - standing:
            bits = np.zeros(starts[-1] // 8 + 1, np.uint8) if bits is None else bits
            witnesses = read_witnesses(attempt.store, attempt.rule, chunk, first)
            positions = np.flatnonzero(_has_gone(witnesses, gone)) + first
            np.bitwise_or.at(bits, positions >> 3, (1 << (positions & 7)).astype(np.uint8))
    return bits


def _updated(
    attempt: Attempt,
    target: Manifest,
    record: ReleaseRecord,
    standing: set[int],
    matches: list[Part],
    base: int,
    is_late: bool,
) -> Rescreened:
    writer, file_starts = RemovalWriter(attempt, record, target), np.array(record.file_starts)
    chunks, changed_files, counts = list(record.chunks), set(), Counter[str]()
    for number, (chunk, first) in enumerate(zip(record.chunks, record.chunk_starts, strict=False)):
        gone = chunk.witnesses.keys() - standing
        if not gone and not is_late:
            continue
        witnesses = read_witnesses(attempt.store, attempt.rule, chunk, first)
        offered = no_witnesses(chunk.documents)
        fold(attempt, matches, base + first, offered)
        # A witness that stands is earlier than any that is offered now.
        orphaned = np.flatnonzero(_has_gone(witnesses, gone))
        newly_removed = np.flatnonzero(
            (witnesses["commit"] == NO_WITNESS) & (offered["commit"] != NO_WITNESS)
        )
        restored = orphaned[offered["commit"][orphaned] == NO_WITNESS]
        if len(orphaned) or len(newly_removed):
            witnesses[orphaned], witnesses[newly_removed] = offered[orphaned], offered[newly_removed]
            chunks[number] = writer.write(number, witnesses)
            moved = np.concatenate([restored, newly_removed]) + first
            changed_files.update(np.unique(file_starts.searchsorted(moved, "right") - 1).tolist())
            counts.update(restored=len(restored), rewitnessed=len(orphaned) - len(restored))
    record = replace(record, chunks=chunks, screened=target.version)
    return Rescreened(record, changed_files, counts["restored"], counts["rewitnessed"])
