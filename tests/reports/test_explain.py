import gzip
import json
import shutil

import pyarrow as pa
import pytest

from puffer_core import Corpus, DamageError, Rule, UsageError
from puffer_core.catalog.fingerprints import fingerprints
from puffer_core.reports import explain
from puffer_core.reports.limits import LIMITS
from puffer_core.reports.similarity import ExactSimilarity
from tests.documents.support import saved
from tests.reports.support import drifting, edited, place_of, write_release
from tests.support.oracle import expected_removals
from tests.support.releases import Texts, text
from tests.support.rules import shrink

A, B, C = text(1, 200), text(2, 200), text(3, 200)


def only(explanation):
    (trace,) = explanation.documents
    return trace


@pytest.mark.parametrize("kind", ["default", "puffer", "simhash", "bpe"])
def test_every_document_is_explained_as_the_oracle_decides(kind, tokenizer_file, tmp_path, monkeypatch):
    shrink(monkeypatch, 16)
    rule = Rule.from_options(kind, tokenizer=tokenizer_file if kind == "bpe" else None)
    maker = Texts(3)
    corpus = Corpus(tmp_path / "corpus", rule=rule, fanout=2)
    releases = [maker.release(tmp_path, f"r{number}", 15, ranked=number == 1) for number in range(3)]
    for release in releases:
        release.ingest(corpus)
    expected = expected_removals(rule, releases)
    assert {row["stage"] for rows in expected.values() for row in rows} == {"internal", "historical"}
    for release in releases:
        removals = {row["id"]: row for row in expected[release.name]}
        for path, rows in release.files.items():
            for number, row in enumerate(rows):
                trace = only(corpus.explain(row["id"]))
                assert place_of(trace.document) == (release.name, path, number)
                assert (row["text"] or "").startswith(trace.document.excerpt)
                if not (removal := removals.get(row["id"])):
                    assert (trace.document.fate, trace.witness) == ("kept", None)
                    continue
                witness = tuple(removal[f"match_{name}"] for name in ("release", "file", "row"))
                assert (trace.document.fate, place_of(trace.witness.document)) == (removal["stage"], witness)
                assert trace.witness.estimate == removal.get("similarity")
                assert [trace.witness, *trace.chain][-1].document.fate == "kept"
                assert witness in [
                    place_of(m.document) for m in corpus.explain(text=row["text"]).matches
                ] or (
                    not rule.verifies  # whose index has only the first holder of a key
                )


def test_a_pair_has_its_exact_similarity_and_its_diff(place, tmp_path):
    corpus = Corpus(*place)
    corpus.ingest(write_release(tmp_path / "a.parquet", "r1", [B, C, A]), release="r1")
    corpus.ingest(write_release(tmp_path / "b.parquet", "r2", [edited(A)]), release="r2")
    trace = only(corpus.explain("r2/0"))
    assert trace == only(corpus.explain(file="b.parquet", row=0))
    assert trace == only(corpus.explain(file=str(tmp_path / "b.parquet"), row=0, release="r2"))
    assert (trace.witness.document.id, trace.chain) == ("r1/2", [])
    assert 0.9 < trace.witness.similarity == ExactSimilarity(Rule())(A, edited(A)) < 1
    assert [edit.after for edit in trace.witness.diff.passages[0].edits if edit.changed] == ["EDITED "]


def test_a_long_chain_is_followed_to_the_kept_copy(corpus, add, monkeypatch):
    monkeypatch.setattr(LIMITS, "chain_links", 3)
    Corpus(corpus.url, rule=Rule(chains=True)).create()
    add("r1", drifting(30))
    witnesses = {row["row"]: row["match_row"] for row in corpus.removals("r1").to_table().to_pylist()}
    rows = [witnesses[29]]
    while rows[-1] in witnesses:
        rows.append(witnesses[rows[-1]])
    trace = only(corpus.explain("r1/29"))
    assert [link.document.row for link in (trace.witness, *trace.chain)] == [*rows[:2], rows[-1]]
    assert trace.omitted == len(rows) - 3 > 0
    assert trace.chain[-1].similarity < 0.5 < trace.witness.similarity


def test_a_text_finds_its_matches_in_order(corpus, add):
    add("r1", [B, A])
    add("r2", [C, edited(A, "other words")])
    found = corpus.explain(text=edited(A))
    assert [(match.document.id, match.document.fate) for match in found.matches] == [
        ("r1/1", "kept"),
        ("r2/1", "historical"),
    ]
    assert [match.document.id for match in corpus.explain(text=A, release="r2").matches] == ["r2/1"]
    limited = corpus.explain(text=A, limit=1)
    assert (limited.found, [match.similarity for match in limited.matches]) == (2, [1])
    for unmatched in (text(9), A[:300], "", " ", "\udc80"):
        assert corpus.explain(text=unmatched).matches == []


def test_a_text_that_is_not_alike_enough_gets_the_nearest_candidate(corpus, add):
    Corpus(corpus.url, rule=Rule(bands=32, rows=2, verify=0.9)).create()
    add("r1", [A[:700] + B[:700], A, C])
    found = corpus.explain(text=A[: len(A) * 3 // 4])
    assert (found.found, found.matches, found.threshold, found.nearest.document.id) == (0, [], 0.9, "r1/1")
    assert found.nearest.estimate == pytest.approx(found.nearest.similarity, abs=0.1)
    assert found.nearest.similarity == pytest.approx(0.75, abs=0.01)
    assert [corpus.explain(text=one).nearest for one in (A, text(9))] == [None, None]


def test_bands_alone_have_the_threshold_at_which_half_of_all_pairs_match():
    # (1 - 0.5 ** (1 / 14)) ** (1 / 8) is 0.685.
    assert explain.threshold_of(Rule.preset("fineweb")) == 0.69


def test_whole_texts_come_on_request(corpus, add):
    long = f"{text(1, 3000)}\n\nThe end."
    add("r1", [long, edited(long)])
    brief, whole = only(corpus.explain("r1/1")), only(corpus.explain("r1/1", whole=True))
    assert (brief.document.text, brief.witness.diff.skipped_text) == (None, None)
    assert (whole.witness.document.text, whole.document.text) == (long, edited(long))
    assert long.endswith(whole.witness.diff.skipped_text)
    assert whole.document.excerpt == brief.document.excerpt == long[:600]


def test_spaces_around_an_id_count_only_where_an_id_has_them(corpus, add):
    add("r1", [A, B], ids=["a", " a"])
    add("r2", [C], ids=[7])
    found = [only(corpus.explain(asked)).document.id for asked in ("a \t", " a", "\u00a07\n")]
    assert found == ["a", " a", 7]


def test_an_id_of_a_withdrawn_release_is_no_typo(corpus, add):
    add("r1", [A])
    corpus.withdraw("r1", reason="licence")
    why = rf"withdrawn on {corpus.status().history[-1].time[:10]} \(licence\)\.$"
    with pytest.raises(UsageError, match=f"It was in release 'r1', which was {why}"):
        corpus.explain("r1/0")
    add("r2", [B])
    with pytest.raises(UsageError, match=r"has the id 'typo'\.$"):
        corpus.explain("typo")
    corpus.gc(abandoned_after=0)
    with pytest.raises(UsageError, match=f"ids are no longer stored: 'r1', {why}"):
        corpus.explain("r1/0")


def test_an_id_is_found_in_every_release_whatever_its_type(corpus, add):
    add("r1", [A, B], ids=[7, None])
    add("r2", [C, A], ids=["07", "7"])
    add("r3", [B], ids=[2**63 - 1])
    assert [trace.document.id for trace in corpus.explain(7).documents] == [7, "7"]
    assert corpus.explain("7") == corpus.explain(7)
    assert only(corpus.explain("07")).document.row == 0
    assert only(corpus.explain(2**63 - 1)).witness.document.id is None
    for absent in (0, 2**63, 10**30, ""):
        with pytest.raises(UsageError, match="No document in any live release has the id"):
            corpus.explain(absent)


def test_ids_that_share_a_fingerprint_are_told_apart(corpus, add):
    ids = ["doc-3b7db3ed", "doc-2e8843c2"]
    assert len(fingerprints(pa.chunked_array([ids])).unique()) == 1
    add("r1", [A, B], ids=ids)
    assert [only(corpus.explain(id)).document.row for id in ids] == [0, 1]


def test_fingerprints_never_change():
    ids = pa.chunked_array([["", "a", "12345678"], ["<urn:uuid:重复>"]])
    assert fingerprints(ids).to_pylist() == [0, 668021783, 2743976263, 3650881646]


@pytest.mark.parametrize("ending", [".jsonl.gz", ".arrow", ".wet"])
def test_texts_are_read_back_from_every_kind_of_file(ending, corpus, tmp_path):
    (file := tmp_path / f"part{ending}").write_bytes(saved([B, A, C, edited(A)], ending))
    corpus.ingest(file, release="r1")
    witness = only(corpus.explain("doc-3")).witness
    assert (witness.document.id, witness.diff.changes) == ("doc-1", 1)


def test_a_quarantined_row_says_why_and_a_lone_surrogate_is_replaced(corpus, tmp_path):
    lines = ["{broken", json.dumps({"text": "half \ud800 a pair"})]
    (file := tmp_path / "a.jsonl.gz").write_bytes(gzip.compress("\n".join(lines).encode()))
    corpus.ingest(file, release="r1", bad_rows="quarantine")
    broken, odd = (only(corpus.explain(file=file.name, row=row)) for row in (0, 1))
    assert (broken.document.fate, broken.document.excerpt) == ("quarantined", None)
    assert "line 1" in broken.document.note
    assert "\ufffd" in odd.to_dict()["document"]["excerpt"]


@pytest.mark.parametrize("keep_removed", [False, True])
def test_without_its_input_a_text_comes_from_the_corpus(keep_removed, corpus, add, tmp_path):
    Corpus(corpus.url, keep_removed=keep_removed).create()
    add("r1", [B, B, A])
    changed = add("r2", [C, C, B, edited(A)])
    before = only(corpus.explain("r2/3"))
    shutil.move(tmp_path / "inputs", tmp_path / "moved")
    write_release(changed, "r2", [text(9)] * 4)

    after = only(corpus.explain("r2/3"))
    assert after.witness.document == before.witness.document
    assert only(corpus.explain("r2/3", inputs_at=tmp_path / "moved")) == before
    if keep_removed:
        assert after == before
    else:
        assert (after.document.id, after.document.excerpt, after.witness.similarity) == ("r2/3", None, None)
        assert f"{changed} is gone or has changed" in after.document.note
        assert after.witness.estimate == before.witness.estimate


def test_rows_that_a_published_file_is_owed_shift_no_other(corpus, add, tmp_path):
    add("r1", [A])
    add("r2", [A, B]).unlink()
    corpus.withdraw("r1", restore=False)
    assert only(corpus.explain("r2/0")).document.excerpt is None
    assert B.startswith(only(corpus.explain("r2/1")).document.excerpt)
    write_release(tmp_path / "corpus/data/r2/part.parquet", "r2", [C])
    assert only(corpus.explain("r2/1")).document.excerpt is None


def test_a_huge_text_is_shown_in_part_and_not_measured(corpus, add, monkeypatch):
    monkeypatch.setattr(LIMITS, "text_characters", 500)
    add("r1", [A, edited(A)])
    witness = only(corpus.explain("r1/1")).witness
    assert (witness.similarity, witness.document.characters, witness.diff.complete) == (None, len(A), False)


@pytest.mark.parametrize("block", [False, True])
def test_text_that_was_taken_out_is_never_shown(block, corpus, add, tmp_path):
    add("secret", [A])
    add("later", [B, *[edited(A)] * 2 * block])
    corpus.withdraw("secret", block=block)
    shown = [corpus.explain(text=A, whole=True), corpus.report(output=tmp_path / "report.html")]
    if block:
        shown += [corpus.explain(id, whole=True) for id in ("secret/0", "later/1", "later/2")]
        assert [match.document.id for match in shown[0].matches] == ["secret/0", "later/1", "later/2"]
        assert all("block:secret has erased" in only(found).document.note for found in shown[2:])
    else:
        with pytest.raises(UsageError, match="was withdrawn on"):
            corpus.explain("secret/0", release="secret")
    everything = repr(shown) + (tmp_path / "report.html").read_text()
    assert not any(A[at : at + 20] in everything for at in range(len(A) - 20))


@pytest.mark.parametrize("chains", [False, True])
def test_a_copy_of_an_erased_row_is_hidden_though_the_corpus_never_stored_that_row(
    chains, corpus, add, tmp_path
):
    """Its witness is in a release that is not published, or with chains was itself removed."""
    Corpus(corpus.url, rule=Rule(chains=chains)).create()
    add("r0", [A] if chains else [B])
    add("r1", [A, A], publish=chains)
    (tmp_path / "list.txt").write_text("r1/0")
    corpus.exclude(name="x", values=tmp_path / "list.txt", column="id")

    trace = only(corpus.explain("r1/1", whole=True))
    assert trace.witness.document.id == "r1/0"
    assert (trace.document.text, trace.document.excerpt) == (None, None)
    assert "has erased a document that it repeats" in trace.document.note
    assert [match.document.excerpt for match in corpus.explain(text=A, release="r1").matches] == [None, None]


def test_keys_from_elsewhere_have_witnesses_and_no_text(tmp_path):
    corpus = Corpus(tmp_path / "corpus", rule=Rule.preset("puffer"))
    corpus.ingest_keys(corpus.rule.band_keys([A, B, A]), release="r1")
    trace = only(corpus.explain(file="keys", row=2))
    assert (trace.witness.document.row, trace.witness.diff) == (0, None)
    assert "came as keys" in trace.document.note
    assert [match.document.row for match in corpus.explain(text=B).matches] == [1]
    with pytest.raises(UsageError, match="No document here has an id"):
        corpus.explain("x")


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ({}, "Give one of"),
        ({"id": "a", "text": "b"}, "Give one of"),
        ({"row": 1}, "Give one of"),
        ({"id": "a", "limit": 0}, "limit must be"),
        ({"id": "a", "release": "r9"}, "no release 'r9'"),
        ({"file": "other", "row": 0}, "no file 'other'.*like 'part.parquet'"),
        ({"file": "part.parquet", "row": 1}, "has no row 1"),
        ({"file": "part.parquet", "row": -1}, "has no row -1"),
    ],
)
def test_a_mistake_names_its_cause(asked, message, corpus, add):
    add("r1", [A])
    with pytest.raises(UsageError, match=message):
        corpus.explain(**asked)


@pytest.mark.parametrize("name", ["ids", "removals"])
def test_a_damaged_list_is_an_error(name, corpus, add, tmp_path):
    add("r1", [A, A])
    (file,) = (tmp_path / "corpus").rglob(f"{name}-*.parquet")
    file.write_bytes(file.read_bytes()[:-1] + b"?")
    with pytest.raises(DamageError, match=file.name):
        corpus.explain("r1/1")
