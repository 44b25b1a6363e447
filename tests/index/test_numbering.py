"""Nothing overflows past 2^32 documents. The counts are made up; the merges and screens are real."""

import numpy as np
import pytest
from msgspec.structs import replace

from puffer_core import Corpus, Rule
from puffer_core.catalog.manifest import Manifest, SegmentRef, Settings
from puffer_core.catalog.paths import segment_path
from puffer_core.catalog.sealed import MetadataCache
from puffer_core.execution.transaction import amend
from puffer_core.index.document_sets import DocumentSet
from puffer_core.index.layout import Segment, Span, shards_of
from puffer_core.index.merge import merged
from puffer_core.index.numbering import Numbering, holder_type
from puffer_core.index.order import Order
from puffer_core.index.reader import IndexReader
from puffer_core.index.screen import Screen
from puffer_core.index.table import Entries
from puffer_core.sizes import SIZES
from puffer_core.storage.local import LocalStore
from tests.index.support import LAST_KEY, made_up_release, write_table
from tests.support.oracle import expected_removals
from tests.support.releases import Texts

BILLION = 10**9


def test_holders_widen_just_when_they_must():
    assert [holder_type(documents).itemsize for documents in (1, 2**32, 2**32 + 1)] == [4, 4, 8]


def test_a_segment_that_skips_releases_is_renumbered():
    sizes = {2: 2 * BILLION, 3: 5 * BILLION, 5: 0, 8: 2 * BILLION}
    numbering = Numbering([made_up_release(*item) for item in sizes.items()])
    holders = np.array([0, 2 * BILLION - 1, 2 * BILLION, 4 * BILLION - 1], np.uint32)
    numbers = numbering.from_holders((2, 5, 8), holders)
    assert numbers.tolist() == [0, 2 * BILLION - 1, 7 * BILLION, 9 * BILLION - 1]
    assert numbering.commits[numbering.release_of(numbers)].tolist() == [2, 2, 8, 8]


def test_the_shards_of_thirty_billion_documents_cover_every_key_once():
    spans = [span for shard in shards_of(Rule(), 30 * BILLION) for span in shard if span.band == 0]
    assert [span.low for span in spans] == [1, *(span.high + 1 for span in spans[:-1])]
    assert spans[-1].high == LAST_KEY


def test_the_last_documents_of_huge_releases_are_found_before_and_after_a_merge(tmp_path):
    store, rule = LocalStore(str(tmp_path)), Rule.preset("puffer")
    sizes = {1: 2**32, 2: 5 * BILLION, 3: 3 * BILLION, 4: 5 * BILLION}
    releases = [made_up_release(*item) for item in sizes.items()]
    segments = {}
    for one in releases[:3]:
        last = np.full(2, one.documents - 1, holder_type(one.documents))
        part = write_table(store, one.id, [one.commit, 99], last)
        segments[one.id] = Segment(one.documents, [part])
    apart = [SegmentRef(one.id, 0, (one.commit,)) for one in releases[:3]]

    outer, span = IndexReader(MetadataCache(store), rule, releases[:3:2], segments), Span(0, 1, LAST_KEY)
    documents = outer.numbering.documents
    (batch,) = merged(store, outer.sections(apart[::2], span, holder_type(documents)), span, 1000)
    segments["merged"] = Segment(documents, [write_table(store, "merged", batch.keys, batch.values)])

    view = IndexReader(MetadataCache(store), rule, releases, segments)
    askers = np.arange(view.numbering.documents - 5, view.numbering.documents, dtype=np.uint64)
    order = Order(Manifest(Settings(rule, False, 16), releases=tuple(releases)))
    asking, nobody = DocumentSet(store, view.numbering), DocumentSet(store, view.numbering)
    asking.put(askers.view(np.int64), True)
    for history in (apart, [SegmentRef("merged", 1, (1, 3)), apart[1]]):
        screen = Screen(view, order, history, asking, nobody, None, False, 1000)
        (found,) = screen.questions(Entries(0, np.array([1, 2, 3, 50, 99], np.uint64), askers))
        assert found.askers.tolist() == askers[[0, 1, 2, 4]].tolist()
        assert found.holders[found.start].tolist() == (view.numbering.bases[[1, 2, 3, 1]] - 1).tolist()


@pytest.mark.parametrize("preset", ["default", "puffer"])
def test_a_corpus_of_twelve_billion_documents_compacts_and_screens(preset, tmp_path, monkeypatch):
    monkeypatch.setattr(SIZES, "shard_entries", 8 * BILLION)
    corpus, texts = Corpus(tmp_path / "corpus", rule=Rule.preset(preset)), Texts(1)
    releases = [texts.release(tmp_path, name, most_rows=60, ranked=name == "c") for name in "abcde"]
    for release in releases[:4]:
        release.ingest(corpus)

    def inflate(head):
        huge = tuple(replace(release, documents=3 * BILLION) for release in head.releases)
        return replace(head, releases=huge).with_commit(head.next_commit("repair"))

    session = corpus.session()
    amend(session, inflate)
    corpus.protect("b")
    corpus.compact(everything=True)
    (ref,) = session.log.head().merged
    assert session.metadata.get(segment_path(ref.id), Segment).documents == 9 * BILLION

    releases[4].ingest(corpus)
    expected = expected_removals(corpus.rule, releases)["e"]
    assert {"c", "d"} & {row["match_release"] for row in expected}
    assert corpus.removals("e").to_table().to_pylist() == expected
