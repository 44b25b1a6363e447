"""What a user of `Corpus.ingest` is promised."""

import gc
import json
import random
import shutil
import textwrap
import unicodedata
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

from puffer_core import ConflictError, Corpus, InputError, Rule, UsageError
from tests.support.oracle import assert_matches_oracle
from tests.support.releases import make_release, text, words
from tests.support.snapshots import snapshot
from tests.support.tokenizer import train_tokenizer

BANDS_ALONE = Rule.preset("puffer")
SCRIPTS = {"Arabic": (0x0627, 0x063A), "Thai": (0x0E01, 0x0E2E), "Chinese": (0x4E00, 0x5DFF)}


@pytest.fixture
def corpus(tmp_path):
    return Corpus(tmp_path / "corpus")


@pytest.fixture
def release(tmp_path):
    return lambda name, files, scores=None: make_release(tmp_path, name, files, scores)


def kept(corpus, name, column="text"):
    return pq.read_table(f"{corpus.url}/data/{name}/part.parquet")[column].to_pylist()


def counts(report):
    return report.documents, report.kept, report.removed_internal, report.removed_historical


def random_keys(seed, documents):
    return np.random.default_rng(seed).integers(1, 2**64, (documents, 8), np.uint64)


@pytest.mark.parametrize("preset", ["default", "puffer"])
class TestWhatIsKept:
    @pytest.fixture
    def corpus(self, tmp_path, preset):
        return Corpus(tmp_path / "corpus", rule=Rule.preset(preset))

    def test_cat_dog_cat_keeps_two(self, corpus, release):
        assert counts(release("r", ["cat", "dog", "cat"]).ingest(corpus)) == (3, 2, 1, 0)
        assert kept(corpus, "r") == ["cat", "dog"]

    def test_three_copies_keep_the_first(self, corpus, release):
        release("r", [text(0)] * 3).ingest(corpus)
        assert kept(corpus, "r", "id") == ["input-0/part.parquet/0"]
        assert corpus.removals("r").to_table()["match_row"].to_pylist() == [0, 0]

    def test_texts_with_nothing_in_them_stay_and_are_counted(self, corpus, release):
        blanks = [None, "", " \n\t\u00a0"] * 2
        reports = [release(name, blanks).ingest(corpus) for name in "ab"]
        assert [report.empty for report in reports] == [6, 6]
        assert kept(corpus, "b") == blanks

    @pytest.mark.parametrize("script", SCRIPTS)
    def test_other_scripts_keep_distinct_texts_and_lose_near_copies(self, corpus, release, script):
        rng = random.Random(0)
        texts = ["".join(chr(rng.randint(*SCRIPTS[script])) for _ in range(2000)) for _ in range(50)]
        near_copies = [one[:1000] + one[1001:] for one in texts]
        assert counts(release("r", texts + near_copies).ingest(corpus)) == (100, 50, 50, 0)
        assert kept(corpus, "r") == texts

    def test_case_wrapping_and_decomposed_accents_make_no_new_document(self, corpus, release):
        original = text(0).replace("e", "é").replace("o", "ö").replace("n", "ñ")
        copies = [original.upper(), textwrap.fill(original, 30), unicodedata.normalize("NFD", original)]
        copies.append("  " + unicodedata.normalize("NFD", original.upper()).replace(" ", "\r\n\t") + "\n")
        release("a", [original]).ingest(corpus)
        reports = [release(f"copy {at}", [copy]).ingest(corpus) for at, copy in enumerate(copies)]
        assert [report.kept for report in reports] == [0] * 4
        witnesses = [corpus.removals(report.release).to_table()["match_release"] for report in reports]
        assert [column.to_pylist() for column in witnesses] == [["a"]] * 4

    def test_an_empty_and_a_wholly_duplicate_release_succeed(self, corpus, release):
        texts = [text(0), text(1)]
        releases = [release("first", []), release("a", texts), release("none", []), release("copy", texts)]
        reports = [counts(one.ingest(corpus)) for one in releases]
        assert reports == [(0, 0, 0, 0), (2, 2, 0, 0), (0, 0, 0, 0), (2, 0, 0, 2)]
        corpus.compact(everything=True)
        assert_matches_oracle(corpus, releases)


def test_five_million_distinct_short_texts_lose_none(corpus, tmp_path):
    texts = pc.cast(pa.array(np.arange(5_000_000)), pa.string())
    pq.write_table(pa.table({"text": texts}), tmp_path / "short.parquet", use_dictionary=False)
    report = corpus.ingest(tmp_path / "short.parquet", release="r")
    shutil.rmtree(corpus.url)  # over a gigabyte, which pytest would keep
    assert counts(report) == (5_000_000, 5_000_000, 0, 0)


def test_pages_on_one_template_are_not_taken_for_copies(corpus, tmp_path):
    rng = random.Random(0)
    template = " ".join(words(rng, 200))[:819]
    pages = [template + rng.randbytes(200).hex() for _ in range(20_000)]
    one, other = ({page[at : at + 20] for at in range(len(page) - 19)} for page in pages[:2])
    assert len(one & other) / len(one | other) == pytest.approx(0.5, abs=0.005)
    pq.write_table(pa.table({"text": pages}), tmp_path / "pages.parquet")
    assert corpus.ingest(tmp_path / "pages.parquet", release="r").removed < 20


def test_a_later_release_touches_neither_earlier_files_nor_inputs(release, tmp_path):
    corpus = Corpus(tmp_path / "corpus", fanout=2)
    first, second = release("a", [text(0), text(1)]), release("b", [text(1), text(2)])
    inputs = snapshot(first.folder), snapshot(second.folder)
    first.ingest(corpus)
    before = snapshot(f"{corpus.url}/data/a")
    assert second.ingest(corpus).merges == 1
    assert snapshot(f"{corpus.url}/data/a") == before
    assert (snapshot(first.folder), snapshot(second.folder)) == inputs


class TestAUsedName:
    @pytest.fixture
    def first(self, corpus, release):
        first = release("r", [text(0), text(0), text(1)])
        assert first.ingest(corpus).created
        return first

    def test_the_same_release_changes_nothing_whatever_the_resources(self, corpus, first):
        before = snapshot(corpus.url)
        again = first.ingest(Corpus(corpus.url), memory="64MB", workers=1, device="cpu", replace=True)
        assert (again.outcome, again.created, counts(again)) == ("unchanged", False, (3, 2, 1, 0))
        assert snapshot(corpus.url) == before

    def test_the_same_content_in_another_place_is_the_same_release(self, corpus, first, tmp_path):
        moved = shutil.move(first.folder, tmp_path / "moved")
        assert corpus.ingest(moved, release="r").outcome == "unchanged"

    def test_the_same_release_reports_its_counts_as_they_are_now(self, corpus, first, release):
        second = release("s", [text(1)])
        assert second.ingest(corpus).kept == 0
        corpus.withdraw("r")
        assert counts(second.ingest(corpus)) == (1, 1, 0, 0)

    @pytest.mark.parametrize("lost", ["_SUCCESS", "part.parquet"])
    def test_the_same_release_puts_back_what_is_missing(self, corpus, first, lost):
        Path(corpus.url, "data/r", lost).unlink()
        assert first.ingest(corpus).outcome == "unchanged"
        assert_matches_oracle(corpus, [first])

    def test_other_content_needs_replace(self, corpus, first, release):
        other, before = release("r", [text(0), text(0), text(2)]), snapshot(corpus.url)
        with pytest.raises(ConflictError, match=r"'r' exists with other content.*--replace"):
            other.ingest(corpus)
        assert snapshot(corpus.url) == before
        assert other.ingest(corpus, replace=True).outcome == "replaced"
        assert_matches_oracle(corpus, [other])

    def test_an_edit_that_keeps_the_size_is_other_content(self, corpus, tmp_path):
        path = tmp_path / "a.jsonl"
        path.write_text('{"text": "cat"}\n')
        corpus.ingest(path, release="r")
        path.write_text('{"text": "dog"}\n')
        with pytest.raises(ConflictError, match="other content"):
            corpus.ingest(path, release="r")

    @pytest.mark.parametrize(
        "settings",
        [
            {"text_column": "id"},
            {"id_column": "text"},
            {"quality_column": "score"},
            {"quality_function": len},
            {"bad_rows": "quarantine"},
            {"publish": False},
        ],
        ids=lambda settings: next(iter(settings)),
    )
    def test_other_settings_are_refused(self, corpus, first, settings):
        with pytest.raises(ConflictError, match=r"other settings \(text column 'text'"):
            corpus.ingest(first.folder, release="r", **settings)

    def test_a_name_that_differs_only_in_case_is_refused(self, corpus, first):
        with pytest.raises(ConflictError, match="would share a folder"):
            corpus.ingest(first.folder, release="R")


@pytest.mark.parametrize(
    "name",
    ["", ".", "..", "a/b", "../a", "a\\b", " a", "a ", "a\nb", "\x1b[2J", "\udc80", "é" * 101, 7, None],
)
def test_a_name_that_cannot_be_a_folder_is_refused(corpus, release, name):
    with pytest.raises(UsageError, match="cannot name a release"):
        corpus.ingest(release("r", ["cat"]).folder, release=name)
    assert not Path(corpus.url).exists()


def test_other_names_are_used_as_given(place, release):
    names = ["2026-09-01T00:00:00+00:00", "-crawl [old] ?#%25", "*", "é" * 100]
    corpus = Corpus(*place)
    releases = [release(name, [text(at), text(at + 1)]) for at, name in enumerate(names)]
    for one in releases:
        one.ingest(corpus)
    corpus.withdraw("*")
    assert_matches_oracle(corpus, releases[:2] + releases[3:], place[1])


def test_a_moved_corpus_carries_on(release, tmp_path):
    releases = [release(name, [text(at), text(at + 1)]) for at, name in enumerate("abc")]
    for one in releases[:2]:
        one.ingest(Corpus(tmp_path / "old", fanout=2))
    moved = Corpus(shutil.move(tmp_path / "old", tmp_path / "new [1]"))
    assert releases[2].ingest(moved).output == f"{moved.url}/data/c"
    moved.withdraw("a")
    moved.gc(abandoned_after=0)
    assert_matches_oracle(moved, releases[1:])
    assert moved.check().ok
    assert not (tmp_path / "old").exists()


def test_other_settings_for_an_existing_corpus_show_the_difference(corpus):
    corpus.create()
    with pytest.raises(ConflictError, match=r"shingle_size: 20, not 5; .*verify: 0\.8, not 0\.9"):
        Corpus(corpus.url, rule=Rule(shingle_size=5, verify=0.9))
    with pytest.raises(ConflictError, match=r"keep_removed: False, not True; fanout: \d+, not 3"):
        Corpus(corpus.url, keep_removed=True, fanout=3)
    assert not Corpus(corpus.url, rule=Rule()).create()


def test_a_corpus_that_a_rival_created_first_is_held_to_the_rule(corpus, release):
    late = Corpus(corpus.url, rule=BANDS_ALONE)
    corpus.create()
    with pytest.raises(ConflictError, match=r"verify: 0\.8, not None"):
        release("r", ["cat"]).ingest(late)


def test_the_stored_tokenizer_cannot_drift(release, tmp_path):
    pytest.importorskip("tokenizers")
    tokenizer = train_tokenizer(text(0, 300), tmp_path)
    rule = Rule.from_options("bpe", tokenizer=tokenizer)
    keys = rule.band_keys([text(1)])
    release("a", [text(1)]).ingest(Corpus(tmp_path / "corpus", rule=rule))
    train_tokenizer(text(9, 300), tmp_path)
    assert (rule.band_keys([text(1)]) != keys).all()
    assert release("b", [text(1)]).ingest(Corpus(tmp_path / "corpus", rule=rule)).kept == 0
    tokenizer.unlink()
    assert release("c", [text(1)]).ingest(Corpus(tmp_path / "corpus")).kept == 0


class TestQuality:
    def test_the_best_copy_stays_and_history_still_wins(self, corpus, release):
        release("a", [text(0)], {"part.parquet": [-5.0]}).ingest(corpus)
        scores = [None, 1.0, float("nan"), 2.0, 2.0, 99.0]
        release("b", [*[text(1)] * 5, text(0)], {"part.parquet": scores}).ingest(corpus)
        assert kept(corpus, "b", "id") == ["input-1/part.parquet/3"]

    def test_a_function_scores_a_list_of_texts(self, corpus, release):
        def capitals(texts):
            assert all(isinstance(one, str) for one in texts)
            return [sum(map(str.isupper, one)) for one in texts]

        scored = release("r", [text(0), None, text(0).upper(), text(0).title()])
        scored.ingest(corpus, quality_function=capitals)
        assert kept(corpus, "r") == [None, text(0).upper()]
        assert scored.ingest(corpus, quality_function=capitals).outcome == "unchanged"

    @pytest.mark.parametrize(
        ("options", "error", "message"),
        [
            ({"quality_column": "stars"}, InputError, "stars"),
            ({"quality_column": "id"}, InputError, "'id'"),
            ({"quality_function": lambda texts: [1.0]}, UsageError, "one score each"),
            ({"quality_function": "scores:best"}, UsageError, "quality_function must be a function"),
            ({"quality_column": "score", "quality_function": len}, UsageError, "not from both"),
        ],
    )
    def test_bad_scores_commit_nothing(self, corpus, release, options, error, message):
        corpus.create()
        with pytest.raises(error, match=message):
            corpus.ingest(release("r", ["cat", "dog"]).folder, release="r", **options)
        assert corpus.status().releases == []


@pytest.mark.parametrize("publish", [True, False])
@pytest.mark.parametrize("change", ["reordered", "longer", "deleted"])
def test_an_input_that_changes_between_sign_and_write_commits_nothing(change, publish, tmp_path):
    path, lines = tmp_path / "a.jsonl", [json.dumps({"text": one}) + "\n" for one in ("cat", "cat", "dog")]
    path.write_text("".join(lines))

    def meddle(stage, done, total):
        if stage == "sign" and done:
            path.write_text("".join(lines[::-1] if change == "reordered" else lines * 2))
            if change == "deleted":
                path.unlink()

    corpus = Corpus(tmp_path / "corpus", progress=meddle)
    with pytest.raises(InputError, match=r"a\.jsonl' changed or vanished"):
        corpus.ingest(path, release="r", publish=publish)
    assert corpus.status().releases == []
    assert {path.split("/")[0] for path in snapshot(corpus.url)} == {"manifests"}


@pytest.mark.parametrize("inputs", ["corpus/data/a", "corpus/data/*/*.parquet", "link"])
def test_inputs_inside_the_corpus_are_refused(corpus, release, tmp_path, inputs):
    release("a", ["cat"]).ingest(corpus)
    (tmp_path / "link").symlink_to(tmp_path / "corpus/data/a")
    with pytest.raises(InputError, match="lies inside the corpus"):
        corpus.ingest(tmp_path / inputs, release="b")


def test_a_folder_whose_name_starts_like_the_corpus_is_not_inside_it(corpus, release, tmp_path):
    folder = shutil.move(release("a", ["cat"]).folder, tmp_path / "corpus-data")
    assert corpus.ingest(folder, release="a").kept == 1


class TestDryRuns:
    def test_one_creates_no_corpus(self, corpus, release):
        report = release("r", ["cat", "dog", "cat"]).ingest(corpus, dry_run=True, run_id="preview")
        assert (report.outcome, counts(report)) == ("dry_run", (3, 2, 1, 0))
        assert (report.created, report.commit, report.output) == (False, None, None)
        keyed = Corpus(corpus.url, rule=BANDS_ALONE)
        assert keyed.ingest_keys(random_keys(0, 5), release="r", dry_run=True).kept == 5
        assert not Path(corpus.url).exists()

    @pytest.mark.parametrize("name", ["c", "a"], ids=["new", "replacing"])
    def test_one_changes_nothing_and_foretells_the_real_run(self, corpus, release, name):
        release("a", [text(0), text(1)]).ingest(corpus)
        release("b", [text(1), text(2)]).ingest(corpus)
        new, before = release(name, [text(1), text(3), text(3)]), snapshot(corpus.url)
        dry = new.ingest(corpus, dry_run=True, replace=True, run_id="run")
        assert snapshot(corpus.url) == before
        real = new.ingest(corpus, replace=True, run_id="run")
        assert counts(dry) == counts(real) == (3, 1, 1, 1)
        assert dry.restoration == real.restoration


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"memory": "lots"}, "not a size"),
        ({"memory": "1MB"}, "at least 32MB"),
        ({"workers": 0}, "at least 1"),
        ({"workers": "2"}, "workers must be"),
        ({"device": "tpu"}, "one of auto, cpu, gpu"),
        ({"publish": "false"}, "publish must be bool"),
        ({"inputs": None}, "path or a URL"),
        ({"inputs": [3]}, "path or a URL"),
        ({"text_column": "body"}, "body"),
        ({"inputs": []}, "No input"),
    ],
)
def test_a_mistake_is_named_and_leaves_no_corpus(corpus, release, options, message):
    with pytest.raises((UsageError, InputError), match=message):
        corpus.ingest(**{"inputs": release("r", ["cat"]).folder, "release": "r"} | options)
    assert not Path(corpus.url).exists()


class TestKeys:
    @pytest.fixture
    def corpus(self, tmp_path):
        return Corpus(tmp_path / "corpus", rule=BANDS_ALONE)

    def test_a_corpus_that_verifies_takes_none(self, tmp_path):
        with pytest.raises(UsageError, match="does not verify"):
            Corpus(tmp_path / "corpus").ingest_keys(random_keys(0, 3), release="r")
        assert not (tmp_path / "corpus").exists()

    @pytest.mark.parametrize(
        "keys",
        [
            np.ones((3, 8), np.int64),
            np.ones((3, 7), np.uint64),
            np.ones(8, np.uint64),
            [[1] * 8],
            [np.ones((3, 8), np.uint64), np.ones((3, 8))],
            None,
        ],
        ids=["signed", "narrow", "flat", "lists", "a later batch", "none"],
    )
    def test_keys_of_the_wrong_kind_commit_nothing(self, corpus, keys):
        corpus.create()
        with pytest.raises(UsageError, match="uint64 arrays"):
            corpus.ingest_keys(keys, release="r")
        assert corpus.status().releases == []

    def test_the_same_keys_in_other_batches_are_the_same_release(self, corpus):
        keys = random_keys(0, 100)
        assert corpus.ingest_keys(keys, release="r").output is None
        assert corpus.ingest_keys(iter(np.split(keys, [0, 30])), release="r").outcome == "unchanged"
        with pytest.raises(ConflictError, match="other content"):
            corpus.ingest_keys(keys[::-1], release="r")
        assert not Path(corpus.url, "data").exists()

    def test_zero_is_no_key_and_a_key_counts_in_its_own_band_only(self, corpus):
        keys = np.zeros((5, 8), np.uint64)
        keys[2, 0] = keys[3, 1] = keys[4, 0] = 7
        corpus.ingest_keys(keys, release="r")
        assert corpus.removals("r").to_table(["row", "match_row"]).to_pylist() == [{"row": 4, "match_row": 2}]

    def test_a_source_may_fill_one_array_again_and_again(self, corpus):
        def batches():
            buffer = np.empty((10, 8), np.uint64)
            for seed in (0, 1, 2, 0):
                buffer[:] = random_keys(seed, 10)
                yield buffer

        assert counts(corpus.ingest_keys(batches(), release="r")) == (40, 30, 10, 0)


def test_credentials_are_never_stored_or_reported(s3, release):
    corpus, inputs = Corpus(s3.new_url(), s3.options), s3.new_url()
    s3.fs.put(str(release("r", ["cat", "cat"]).folder / "part.parquet"), f"{inputs}/part.parquet")
    reports = [corpus.ingest(inputs, release="r", run_id="run"), corpus.status(), corpus.provenance("r")]
    stored = b"".join(s3.fs.cat(corpus.url, recursive=True, on_error="omit").values())
    everything = stored + repr([corpus, corpus.session().address, *reports]).encode()
    assert inputs.encode() in stored
    assert s3.secret.encode() not in everything
    assert s3.key.encode() not in everything


def test_a_corpus_of_a_newer_format_is_refused_and_left_alone(corpus, release):
    release("a", ["cat"]).ingest(corpus)
    for path in Path(corpus.url, "manifests").iterdir():
        path.write_text(json.dumps(json.loads(path.read_text()) | {"format": 99}))
    newer, before = Corpus(corpus.url), snapshot(corpus.url)
    operations = newer.status, newer.check, newer.gc, newer.repair, lambda: release("b", []).ingest(newer)
    for operation in operations:
        with pytest.raises(UsageError, match=r"has format 99.*Upgrade PUFFER"):
            operation()
    assert snapshot(corpus.url) == before


def test_a_finished_change_leaves_no_arrays_for_the_cycle_collector(tmp_path):
    corpus = Corpus(tmp_path / "corpus")
    releases = [make_release(tmp_path, name, [text(0), text(0), text(name)]) for name in "ab"]

    def holders():
        return sum(type(one).__name__ in ("Scratch", "Standing", "Fates") for one in gc.get_objects())

    gc.collect()
    gc.disable()
    try:
        before = holders()
        for release in releases:
            release.ingest(corpus)
        corpus.withdraw("a")
        assert holders() <= before
    finally:
        gc.enable()
