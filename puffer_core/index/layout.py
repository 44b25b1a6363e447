"""Stored descriptions of tables and segments, and how their key space is cut into shards."""

from itertools import pairwise
from typing import NamedTuple

import msgspec

from puffer_core.rule import Rule
from puffer_core.sizes import SIZES
from puffer_core.storage import Blob


class Section(msgspec.Struct, frozen=True, array_like=True):
    """A sorted run of one band's entries within a part: where it lies, and its first and last key."""

    band: int
    offset: int
    entries: int
    first: int
    last: int
    fence_digest: int


class Part(msgspec.Struct, frozen=True):
    """One file of a table."""

    blob: Blob
    sections: list[Section]


class SignatureFile(msgspec.Struct, frozen=True):
    """The signatures of consecutive documents of a release."""

    blob: Blob
    documents: int


class Segment(msgspec.Struct, frozen=True):
    """The index of one release or of several: every band key, beside the documents that hold it."""

    documents: int  # holders count from 0 through its releases in order
    parts: list[Part]
    signatures: list[SignatureFile] = []  # at level 0 only, in the order of positions
    is_whole: bool = False  # whether every document holds all its keys, as at level 0 since format 2

    @property
    def blobs(self) -> list[Blob]:
        return [part.blob for part in self.parts] + [file.blob for file in self.signatures]


class Span(NamedTuple):
    """The keys of one band from `low` to `high`, both included."""

    band: int
    low: int
    high: int

    def reaches(self, section: Section) -> bool:
        return section.band == self.band and section.first <= self.high and self.low <= section.last

    def cut(self, count: int) -> "list[Span]":
        """Into at most `count` spans of equal width."""
        width = self.high - self.low + 1
        cuts = sorted({self.low + at * width // count for at in range(count + 1)})
        return [Span(self.band, low, stop - 1) for low, stop in pairwise(cuts)]


def has_identity_band(rule: Rule) -> bool:
    """One more band, keyed by the whole signature, lets identical ones match past the bucket limit."""
    return rule.verifies and rule.bucket_limit is not None


def band_count(rule: Rule) -> int:
    return rule.bands + has_identity_band(rule)


def is_verified(rule: Rule, band: int) -> bool:
    """Otherwise a shared key is a match, so only its earliest holder is a candidate."""
    return rule.verifies and band < rule.bands


def shards_of(rule: Rule, documents: int) -> list[list[Span]]:
    """Keys are uniform, so equal ranges hold equal shares. Key 0 means no key, and lies in none."""
    ranges, bands = max(1, -(-documents // SIZES.shard_entries)), range(band_count(rule))
    spans = [span for band in bands for span in Span(band, 1, 2**64 - 1).cut(ranges)]
    return [spans] if documents * len(bands) <= SIZES.one_shard_entries else [[span] for span in spans]
