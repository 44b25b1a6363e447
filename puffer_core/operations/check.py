"""Reads everything that a manifest names, and holds the parts against each other."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, partial
from math import inf
from typing import TYPE_CHECKING, Any

import msgspec
from msgspec.structs import replace

from puffer_core.catalog.manifest import OWN_RELEASE, Manifest, Release
from puffer_core.catalog.paths import MARKER, data_path, manifest_path, record_path, segment_path
from puffer_core.catalog.records import FileRecord, ReleaseRecord
from puffer_core.catalog.sealed import load
from puffer_core.catalog.snapshots import snapshot_files
from puffer_core.catalog.tables import read_table
from puffer_core.documents.arrays import to_numpy
from puffer_core.errors import DamageError
from puffer_core.execution.session import Session
from puffer_core.index.layout import Segment
from puffer_core.operations.publish import is_published, strays
from puffer_core.results import CheckReport, Problem
from puffer_core.storage import Blob
from puffer_core.threads import on_threads, usable_cores

if TYPE_CHECKING:
    from puffer_core.exclusions.gate import Gate

_LOOKS = 3  # at a corpus that other writers keep changing
DAMAGED = "is missing or damaged"


def check(session: Session) -> CheckReport:
    """`session` must have empty caches, so that all is read from the store."""
    for _ in range(_LOOKS):
        checker = _Checker(session, session.log.head())
        problems = list(checker.problems())
        # What a concurrent commit changed is no damage.
        if not problems or session.log.head().version == checker.head.version:
            break
    return CheckReport(
        ok=not problems,
        problems=problems,
        objects=checker.objects,
        manifest_version=checker.head.version,
        traffic=session.traffic,
    )


class _Checker:
    """Finds the problems of one manifest, and counts the objects that it reads."""

    def __init__(self, session: Session, head: Manifest) -> None:
        self.session, self.store, self.head = session, session.store, head
        self.sizes = {release.commit: release.documents for release in head.releases}
        self.places = {release.commit: place for place, release in enumerate(head.in_order)}
        self.objects = 0
        self._signer = cache(partial(session.open_signer, head, "cpu"))
        self._gate: Gate | None = None

    def problems(self) -> Iterator[Problem]:
        head = self.head
        advance = partial(self.session.monitor.advance, "check", 1, len(head.releases) + len(head.merged))
        for version in range(1, max([head.version, *self.session.log.versions()]) + 1):
            try:
                self.objects += 1
                load(self.store, manifest_path(version), msgspec.Raw)
            except DamageError:
                yield Problem(path=manifest_path(version), problem=DAMAGED, kind="manifest")
        if head.bars_every_attempt:
            problem = f"bars all commits until version {head.horizon}"
            yield Problem(path=manifest_path(head.version), problem=problem, kind="horizon")
        yield from self._blobs([head.settings.tokenizer] if head.settings.tokenizer else [], kind="manifest")
        yield from self._exclusions()
        for ref in head.merged:
            yield from self._segment(ref.id, sum(self.sizes.get(c, -1) for c in ref.commits), kind="merged")
            advance()
        for release in head.releases:
            yield from self._release(release)
            advance()
        yield from self._snapshots()
        for name, files in strays(self.session, head).items():
            for path in files:
                problem = "belongs to a withdrawn release"
                yield Problem(path=data_path(name, path), problem=problem, kind="published", release=name)

    def _snapshots(self) -> Iterator[Problem]:
        blobs: dict[Blob, None] = {}  # snapshots share files
        for snapshot in self.head.snapshots:
            path = record_path(snapshot.listing)
            try:
                files = snapshot_files(self.session.metadata, snapshot)
            except DamageError:
                yield Problem(path=path, problem=DAMAGED, kind="snapshot")
                continue
            blobs |= dict.fromkeys(blob for file in files for blob in (file.blob, file.erased) if blob)
            if snapshot in self.head.snapshots_to_erase:
                yield Problem(
                    path=path,
                    problem=f"lists snapshot {snapshot.name}, which an erasure has yet to reach",
                    kind="snapshot",
                )
        yield from self._blobs(list(blobs), kind="snapshot")

    def _exclusions(self) -> Iterator[Problem]:
        live, damage = self.head.live_exclusions, list[Problem]()
        for one in live:
            damage += self._blobs([blob for blob in (one.matcher, one.items) if blob], kind="manifest")
            damage += self._segment(one.segment, one.documents, kind="manifest") if one.segment else ()
        yield from damage
        if live and not damage:
            from puffer_core.exclusions.gate import Gate

            self._gate = Gate(self.session.metadata, self.head, live, self._signer)

    def _caught(self, gate: "Gate", name: str, record: ReleaseRecord, file: FileRecord) -> list[Problem]:
        """Judges the published rows afresh, by their text and columns, whatever their marks say."""
        from puffer_core.documents.files import open_documents

        path, caught = data_path(name, file.path), Counter[int]()
        columns = record.reading.columns.without_quality
        # Damage to the index is reported by the check of its segment.
        with suppress(DamageError), open_documents(partial(self.store.open, path), file.path) as opened:
            for records in opened.records(16 << 20):
                marks = gate.judge_in_full(opened, records, columns)
                caught.update(
                    number
                    for number, _ in set(zip(marks.exclusions.tolist(), marks.rows.tolist(), strict=True))
                )
        return [
            Problem(
                path=path,
                problem=f"holds {caught[one.number]:,} of the rows that exclusion {one.name!r} catches"
                + ("" if one.is_applied else ": block that release again to take them out"),
                kind="excluded",
                release=name,
            )
            for one in gate.exclusions
            if caught[one.number]
        ]

    def _blobs(self, blobs: list[Blob], **about: Any) -> Iterator[Problem]:
        self.objects += len(blobs)
        intact = on_threads(self.store.holds, blobs, max(usable_cores(), self.store.concurrency // 2))
        for blob, is_intact in zip(blobs, intact, strict=True):
            if not is_intact:
                yield Problem(path=blob.path, problem=DAMAGED, **about)

    def _segment(self, segment_id: str, documents: int, **about: Any) -> Iterator[Problem]:
        path = segment_path(segment_id)
        self.objects += 1
        try:
            segment = load(self.store, path, Segment)
        except DamageError:
            yield Problem(path=path, problem=DAMAGED, **about)
            return
        if segment.documents != documents:
            yield Problem(path=path, problem=f"holds {segment.documents} documents, not {documents}", **about)
        yield from self._blobs(segment.blobs, **about)

    def _release(self, release: Release) -> Iterator[Problem]:
        about: dict[str, Any] = {"kind": "release", "release": release.name}
        yield from self._segment(release.segment, release.documents, **about)
        path = record_path(release.record)
        self.objects += 1
        try:
            record = load(self.store, path, ReleaseRecord)
        except DamageError:
            yield Problem(path=path, problem=DAMAGED, **about)
            return
        damage = list(self._blobs(list(record.blobs()), **about))
        yield from damage
        if record.counted_in(release) != release:
            yield Problem(path=path, problem="has other counts than the manifest", **about)
        if not damage:
            yield from (
                Problem(path=path, problem=text, **about) for path, text in self._removals(release, record)
            )
        if release.has_files:
            yield from self._published(release, record)

    def _removals(self, release: Release, record: ReleaseRecord) -> Iterator[tuple[str, str]]:
        for chunk in record.chunks:
            if chunk.removals is None:
                continue
            commits = to_numpy(read_table(self.store, chunk.removals, ["match_commit"])["match_commit"])
            if Counter(commits.tolist()) != chunk.witnesses:
                yield chunk.removals.path, "has other counts than its record"
            elif any(
                self.places.get(c, inf) >= self.places[release.commit]
                for c in chunk.witnesses.keys() - {OWN_RELEASE}
            ):
                yield chunk.removals.path, "names a witness in no earlier live release"

    def _published(self, release: Release, record: ReleaseRecord) -> Iterator[Problem]:
        name = release.name
        blobs = [replace(f.published, path=data_path(name, f.path)) for f in record.files if f.published]
        yield from (damage := list(self._blobs(blobs, kind="published", release=name)))
        if self._gate and not damage:
            for problems in on_threads(
                partial(self._caught, self._gate, name, record), record.files, usable_cores()
            ):
                yield from problems
        marker = data_path(name, MARKER)
        if not is_published(self.session, self.head, name):
            yield Problem(path=marker, problem="is missing or out of date", kind="published", release=name)
        if sum(file.published_rows + file.owed_rows for file in record.files) != release.kept:
            yield Problem(path=marker, problem="lists other rows than are kept", kind="release", release=name)
        for file in record.files:
            if file.owed_rows:
                problem = f"lacks {file.owed_rows} restored rows"
                yield Problem(path=data_path(name, file.path), problem=problem, kind="owed", release=name)
