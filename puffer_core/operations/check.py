"""Reads everything that a manifest names, and holds the parts against each other."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from msgspec.structs import replace

from puffer_core.documents.arrays import to_numpy
from puffer_core.errors import DamageError
from puffer_core.index.layout import Segment, segment_path
from puffer_core.index.log import manifest_path
from puffer_core.index.manifest import OWN_RELEASE, Manifest, Release
from puffer_core.results import CheckReport, Problem
from puffer_core.stages.publish import MARKER, is_published
from puffer_core.stages.release.records import ReleaseRecord, data_folder, data_path, record_path
from puffer_core.stages.release.tables import read_table
from puffer_core.stages.site import Site
from puffer_core.storage import Blob
from puffer_core.storage.sealed import load
from puffer_core.threads import on_threads, usable_cores

_LOOKS = 3
DAMAGED = "is missing or damaged"


def check(site: Site) -> CheckReport:
    """`site` must have an empty shelf and cache, so that all is read from the store."""
    for _ in range(_LOOKS):
        checker = _Checker(site, site.log.head())
        problems = list(checker.problems())
        # What a concurrent commit changed is no damage.
        if not problems or site.log.head().version == checker.head.version:
            break
    return CheckReport(
        ok=not problems,
        problems=problems,
        objects=checker.objects,
        manifest_version=checker.head.version,
        traffic=site.traffic,
    )


class _Checker:
    def __init__(self, site: Site, head: Manifest) -> None:
        self.site, self.store, self.head = site, site.store, head
        self.sizes = {release.commit: release.documents for release in head.releases}
        self.objects = 0

    def problems(self) -> Iterator[Problem]:
        head = self.head
        advance = self.site.meter("check", len(head.releases) + len(head.merged))
        for version in range(1, max([head.version, *self.site.log.versions()]) + 1):
            try:
                self.objects += 1
                load(self.store, manifest_path(version), Manifest)
            except DamageError:
                yield Problem(path=manifest_path(version), problem=DAMAGED, kind="manifest")
        yield from self._blobs([head.settings.tokenizer] if head.settings.tokenizer else [], kind="manifest")
        for ref in head.merged:
            yield from self._segment(ref.id, sum(self.sizes.get(c, -1) for c in ref.commits), kind="merged")
            advance(1)
        for release in head.releases:
            yield from self._release(release)
            advance(1)
        yield from self._leftovers()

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
                c != OWN_RELEASE and (c not in self.sizes or c >= release.commit) for c in chunk.witnesses
            ):
                yield chunk.removals.path, "names a witness in no earlier live release"

    def _published(self, release: Release, record: ReleaseRecord) -> Iterator[Problem]:
        name = release.name
        blobs = [replace(f.published, path=data_path(name, f.path)) for f in record.files if f.published]
        yield from self._blobs(blobs, kind="published", release=name)
        marker = data_path(name, MARKER)
        if not is_published(self.site, self.head, name):
            yield Problem(path=marker, problem="is missing or out of date", kind="published", release=name)
        if sum(file.published_rows + file.owed_rows for file in record.files) != release.kept:
            yield Problem(path=marker, problem="lists other rows than are kept", kind="release", release=name)
        for file in record.files:
            if file.owed_rows:
                problem = f"lacks {file.owed_rows} restored rows"
                yield Problem(path=data_path(name, file.path), problem=problem, kind="owed", release=name)

    def _leftovers(self) -> Iterator[Problem]:
        """Files that a withdrawal should have deleted. Files that PUFFER never wrote are no problem."""
        for entry in self.head.unpublished:
            live = self.head.find(entry.release)
            if live and live.has_files:
                continue
            published = {MARKER}
            for record_id in entry.retired:
                with suppress(DamageError):
                    published.update(file.path for file in self.site.record(record_id).files)
            folder = data_folder(entry.release)
            for found in self.store.walk(folder):
                if found.path.removeprefix(f"{folder}/") in published:
                    problem = "belongs to a withdrawn release"
                    yield Problem(path=found.path, problem=problem, kind="published", release=entry.release)
