"""Read access to the segments and signatures of a list of releases."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from puffer_core.arrays import Array, Indices, runs_of
from puffer_core.catalog.manifest import Release, SegmentRef
from puffer_core.catalog.paths import segment_path
from puffer_core.catalog.sealed import MetadataCache
from puffer_core.index.layout import Segment, Span
from puffer_core.index.merge import MergeInput
from puffer_core.index.numbering import Numbering, holder_type
from puffer_core.index.signature_files import Stored, read_signatures
from puffer_core.index.sorting import sorting_order
from puffer_core.index.table import SectionReader, sections_of
from puffer_core.rule import Rule


class IndexReader:
    """Documents are named by their number in `releases`. `unsaved` holds segments not yet stored."""

    def __init__(
        self,
        metadata: MetadataCache,
        rule: Rule,
        releases: Sequence[Release],
        unsaved: Mapping[str, Segment] | None = None,
    ) -> None:
        self.store, self.rule = metadata.store, rule
        self.numbering = Numbering(releases)
        self._metadata, self._unsaved = metadata, unsaved or {}

    def segment(self, segment_id: str) -> Segment:
        return self._unsaved.get(segment_id) or self._metadata.get(segment_path(segment_id), Segment)

    def sections(
        self, segments: Sequence[SegmentRef], span: Span, kind: Any = np.int64, wanted: Array | None = None
    ) -> list[MergeInput[SectionReader]]:
        """The sections that reach into `span`. Their holders come out as numbers of type `kind`."""
        described = self.store.each(self.segment, [ref.id for ref in segments])
        return [
            MergeInput(section, partial(self.numbering.from_holders, ref.commits, kind=kind))
            for ref, segment in zip(segments, described, strict=True)
            for section in sections_of(
                self.store, segment.parts, holder_type(segment.documents), span, wanted
            )
        ]

    def level_0(
        self, release: Release, span: Span, wanted: Array | None = None
    ) -> list[MergeInput[SectionReader]]:
        """A release's own entries. `wanted` has one bit for each of its positions."""
        sections = self.sections([release.level_0], span, holder_type(self.numbering.documents), wanted)
        if wanted is None:
            return sections
        share = int(np.bitwise_count(wanted).sum()) / release.documents
        return [section._replace(share=share) for section in sections]

    def load(self, numbers: Indices, with_signatures: bool = True) -> Stored:
        """Reads in the order of `numbers` sorted, so each stored block is read once."""
        width = self.rule.signature_bytes if with_signatures else 0
        out = Stored(np.empty((len(numbers), width), np.uint8), np.zeros(len(numbers), np.uint64))
        numbering = self.numbering
        if not width and not any(release.ranked for release in numbering.releases):
            return out
        places = sorting_order(numbers)
        ordered = numbers[places]

        def read(item: tuple[int, slice]) -> None:
            index, run = item
            release = numbering.releases[index]
            if width or release.ranked:
                files = self.segment(release.segment).signatures
                positions = ordered[run] - numbering.bases[index]
                read_signatures(
                    self.store, files, self.rule.signature_bytes, release.ranked, positions, places[run], out
                )

        self.store.each(read, runs_of(numbering.release_of(ordered)))
        return out
