"""Exclusions reach every copy, leave no trace of what they erase, and can be lifted."""

import gzip
import json
import shutil
import tarfile
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from puffer_core import ConflictError, Corpus, InputError, Rule, UsageError
from puffer_core.cli.status import status_lines
from puffer_core.errors import SupersededError
from tests.stored.make import archive_path
from tests.support import scenes
from tests.support.oracle import assert_matches_oracle, published
from tests.support.releases import make_release, text
from tests.support.snapshots import snapshot
from tests.support.tasks import DagRun
from tests.support.traces import holding
from tests.support.training import live_ids

SECRET = text("secret", 120)
EDITED = SECRET + " updated"
SITE = "https://www.example.com/page"


def write(folder, name, *files, bad=()):
    """Each of `files` is a list of (id, text) or (id, text, url). Even ones are JSON Lines."""
    (folder / name).mkdir(parents=True)
    for number, rows in enumerate(files):
        rows = [
            {"id": id, "url": url[0] if url else f"https://other.org/{id}", "text": one}
            for id, one, *url in rows
        ]
        if number % 2:
            pq.write_table(
                pa.Table.from_pylist(rows), folder / name / f"{number}.parquet", compression="zstd"
            )
        else:
            lines = [*map(json.dumps, rows), *bad]
            (folder / name / f"{number}.jsonl.gz").write_bytes(
                gzip.compress("\n".join(lines).encode() + b"\n")
            )
    return folder / name


def ids_in(corpus, options=None):
    found = []
    for path, data in sorted(published(corpus.url, options).items()):
        if path.endswith(".parquet"):
            found += pq.read_table(pa.BufferReader(data))["id"].to_pylist()
        elif path.endswith(".gz"):
            found += [json.loads(line)["id"] for line in gzip.decompress(data).splitlines()]
    return sorted(found)


def listed(folder, *entries):
    (folder / "list.txt").write_text("\ufeff" + "".join(f"  {entry} \r\n\r\n" for entry in entries))
    return folder / "list.txt"


ERASURES = {
    "ids": lambda corpus, folder: corpus.exclude(name="x", ids=listed(folder, "b0", "nobody")),
    "copies": lambda corpus, folder: corpus.exclude(
        name="x", copies_of=write(folder, "notice", [("n", SECRET)])
    ),
    "values": lambda corpus, folder: corpus.exclude(name="x", values=listed(folder, SITE), column="url"),
    "domains": lambda corpus, folder: corpus.exclude(
        name="x", domains=listed(folder, "HTTP://Example.com.:80"), column="url"
    ),
    "block": lambda corpus, folder: corpus.withdraw("t", block=True),
}


@pytest.mark.parametrize("kind", ERASURES)
def test_after_an_erasure_no_object_holds_the_text(kind, place, tmp_path):
    url, options = place
    corpus, inputs = Corpus(url, options, keep_removed=True), tmp_path / "inputs"
    cut_short = json.dumps({"id": "q", "url": SITE, "text": SECRET})[:-300]
    bad = [cut_short, json.dumps({"id": "r", "url": SITE, "text": SECRET}) + ",", '{"id": "unrelated",}']
    releases = {
        "first": write(inputs, "first", [("f0", text(3))]),
        "a": write(
            inputs, "a", [("a0", SECRET, SITE), ("a1", text(1))], [("a2", text(2)), ("a3", text(3))], bad=bad
        ),
        "b": write(inputs, "b", [("b2", text(3))], [("b0", EDITED, SITE), ("b1", text(4))]),
        "t": write(inputs, "t", [("t0", SECRET, SITE)]),
    }
    for name, folder in releases.items():
        corpus.ingest(folder, release=name, bad_rows="quarantine")
    corpus.withdraw("first")  # leaves superseded files and reserves
    late = write(inputs, "late", [("l0", SECRET, SITE), ("l1", text(5))], bad=bad)
    killed = DagRun.ingest(corpus, late, release="late", bad_rows="quarantine", priority=1).until_commit()
    assert {path.split("/")[0] for path in holding(SECRET, url, options)} == {"data", "releases", "work"}
    hidden = inputs.rename(tmp_path / "hidden")

    ERASURES[kind](corpus, tmp_path)

    assert holding(SECRET, url, options) == []
    assert ids_in(corpus, options) == ["a1", "a2", "a3", "b1"]
    assert len(holding('{"id": "unrelated",}', url, options)) == 1
    hidden.rename(inputs)
    shown = corpus.explain("b0").to_dict(), corpus.explain(text=SECRET).to_dict(), corpus.report().to_dict()
    assert SECRET[:40] not in json.dumps(shown)

    killed.finish()
    corpus.withdraw("a")
    corpus.ingest(write(inputs, "b2", [("b3", EDITED, SITE), ("b1", text(4))]), release="b", replace=True)
    corpus.session().store.delete(["data/late/0.jsonl.gz"])
    assert corpus.repair().ok
    assert holding(SECRET, url, options) == []
    assert ids_in(corpus, options) == ["b1", "l1"]


@pytest.mark.parametrize("preset", ["default", "fineweb"])
def test_a_block_takes_earlier_copies_and_no_withdrawal_brings_one_back(preset, tmp_path):
    corpus = Corpus(tmp_path / "corpus", rule=Rule.preset(preset), fanout=2)
    for name, rows in {
        "a": [("a0", SECRET)],
        "b": [("b0", EDITED), ("b1", text(1))],
        "t": [("t0", SECRET)],
    }.items():
        corpus.ingest(write(tmp_path, name, rows), release=name, against="none" if name == "t" else ())

    report = corpus.withdraw("t", block=True)
    assert report.receipt.excluded_by_release == {"a": 1, "t": 1}
    assert ids_in(corpus) == ["b1"]
    assert corpus.withdraw("a").restored == 0
    assert ids_in(corpus) == ["b1"]
    assert corpus.check().ok

    assert corpus.lift("block:t").restored == 2
    assert ids_in(corpus) == ["b0", "b1", "t0"]


@pytest.fixture
def corpus(tmp_path):
    corpus = Corpus(tmp_path / "corpus")
    a = [("a0", SECRET, SITE), ("a1", text(1), "notexample.com/x")], [("a2", text(2))]
    corpus.ingest(write(tmp_path / "inputs", "a", *a), release="a")
    corpus.ingest(
        write(tmp_path / "inputs", "b", [("b0", EDITED), ("b1", text(3), "//example.com")]), release="b"
    )
    return corpus


def test_the_receipt_is_stored_and_only_files_that_lose_a_row_are_rewritten(corpus, tmp_path):
    (tmp_path / "plain.jsonl").write_text(json.dumps({"text": text(9)}))
    corpus.ingest(tmp_path / "plain.jsonl", release="no urls")
    before = snapshot(tmp_path / "corpus/data")
    shutil.rmtree(tmp_path / "inputs")
    keywords = {"name": "opt-out", "domains": listed(tmp_path, "example.com", "absent.net"), "column": "url"}

    dry = corpus.exclude(**keywords, dry_run=True)
    assert snapshot(tmp_path / "corpus/data") == before
    report = corpus.exclude(**keywords, reason="asked", run_id="run")

    changed = {path for path, state in snapshot(tmp_path / "corpus/data").items() if state != before[path]}
    assert changed == {"a/0.jsonl.gz", "a/_SUCCESS", "b/0.jsonl.gz", "b/_SUCCESS"}
    assert ids_in(corpus) == ["a1", "a2"]
    (stored,) = Corpus(corpus.url).status().exclusions
    for receipt in (dry, report, stored):
        assert (receipt.excluded_by_release, receipt.files_rewritten) == ({"a": 1, "b": 1}, 2)
        assert (receipt.entries, receipt.entries_unmatched, receipt.files_without_column) == (2, 1, 1)
        assert receipt.inputs_holding_text == [f"{tmp_path}/inputs/{name}/0.jsonl.gz" for name in "ab"]
    assert (stored.name, stored.reason, stored.run_id, stored.commit) == ("opt-out", "asked", "run", 5)
    assert "  2 kept documents erased, and 2 files rewritten." in status_lines(corpus.status(), False)
    assert b"absent.net" not in b"".join(data for data, *_ in snapshot(corpus.url).values())
    (trace,) = corpus.explain("a0").documents
    assert (trace.document.fate, trace.document.exclusions) == ("excluded", ["opt-out"])


def test_an_excluded_document_is_still_a_witness(corpus, tmp_path):
    corpus.exclude(name="x", values=listed(tmp_path, SITE), column="url")
    assert ids_in(corpus) == ["a1", "a2", "b1"]
    assert corpus.removals("b").to_table()["match_release"].to_pylist() == ["a"]


@pytest.mark.parametrize("name", ["chats.jsonl", "chats.parquet"])
def test_a_benchmark_is_found_in_a_system_prompt(name, tmp_path):
    def chat(id, prompt, question):
        return {
            "id": id,
            "text": [{"role": "system", "content": prompt}, {"role": "user", "content": question}],
        }

    def ingest(release, *rows):
        (path := tmp_path / release / name).parent.mkdir()
        if name.endswith(".parquet"):
            pq.write_table(pa.Table.from_pylist(rows), path)
        else:
            path.write_text("".join(json.dumps(row) + "\n" for row in rows))
        return corpus.ingest(path, release=release)

    corpus, item = Corpus(tmp_path / "corpus"), text("item", 30)
    ingest("past", chat("p0", f"For example: {item}", text(1)), chat("p1", "Be brief.", text(2)))

    assert corpus.exclude(name="quiz", passages=write(tmp_path, "quiz", [("q", item)])).excluded == 1
    later = ingest("later", chat("l0", item, text(3)), chat("l1", "Be kind.", text(2)))

    assert (later.excluded, later.removed_historical, later.kept) == (1, 1, 0)
    assert [found.passage for found in corpus.explain("p0").documents[0].document.contains] == [item]
    assert corpus.check().ok


def test_a_system_prompt_that_is_not_utf8_hides_no_item(tmp_path):
    item, corpus = text("item", 30), Corpus(tmp_path / "corpus")
    chat = [{"role": "system", "content": b"\xff"}, {"role": "user", "content": item.encode()}]
    pq.write_table(pa.table({"text": [chat]}), tmp_path / "chats.parquet")
    corpus.ingest(tmp_path / "chats.parquet", release="chats")

    assert corpus.exclude(name="quiz", passages=write(tmp_path, "quiz", [("q", item)])).excluded == 1


def test_a_later_release_without_the_column_of_an_opt_out_is_warned_of(corpus, tmp_path, caplog):
    corpus.exclude(name="sites", domains=listed(tmp_path, "example.com"), column="url")
    corpus.ingest(write(tmp_path, "same", [("s0", text(5))], [("s1", text(6))]), release="same")
    assert "sites" not in caplog.text

    (tmp_path / "renamed.jsonl").write_text(json.dumps({"link": SITE, "text": text(7)}))
    corpus.ingest(tmp_path / "renamed.jsonl", release="renamed")

    assert "'sites' catches nothing in files without the column 'url', such as 'renamed.jsonl'" in caplog.text


def test_integer_ids_match_their_digits(tmp_path):
    corpus = Corpus(tmp_path / "corpus")
    corpus.ingest(write(tmp_path, "a", [(7, text(1))], [(-12, text(2)), (70, text(3))]), release="a")
    assert corpus.exclude(name="x", ids=listed(tmp_path, 7, -12)).excluded == 2
    assert corpus.ingest(write(tmp_path, "b", [(7, text(4))]), release="b", dry_run=True).excluded == 1
    assert ids_in(corpus) == [70]


def test_lifting_needs_the_inputs_of_what_was_erased_and_gives_the_corpus_back(corpus, tmp_path):
    before = {path: data for path, data in published(corpus.url).items() if "_SUCCESS" not in path}
    corpus.exclude(name="x", ids=listed(tmp_path, "b0", "a2"))
    corpus.exclude(name="y", ids=listed(tmp_path, "a2"))
    moved = (tmp_path / "inputs").rename(tmp_path / "moved")
    with pytest.raises(InputError, match="inputs that are gone"):
        corpus.lift("x")

    assert corpus.lift("x", restore=False).owed == 1
    assert corpus.repair(inputs_at=moved).ok
    assert ids_in(corpus) == ["a0", "a1", "b1"]
    assert corpus.lift("y", inputs_at=moved).restored == 1

    assert {path: data for path, data in published(corpus.url).items() if path in before} == before
    assert corpus.lift("y").outcome == "unchanged"


def test_a_removed_row_that_was_erased_from_a_reserve_is_not_missed_until_it_is_needed(tmp_path):
    corpus = Corpus(tmp_path / "corpus", keep_removed=True)
    for name, rows in {"a": [("a0", SECRET)], "b": [("b0", EDITED, SITE), ("b1", SECRET[:-9])]}.items():
        corpus.ingest(write(tmp_path / "inputs", name, rows), release=name)
    moved = (tmp_path / "inputs").rename(tmp_path / "moved")
    assert corpus.exclude(name="x", values=listed(tmp_path, SITE), column="url").files_rewritten == 0
    corpus.lift("x")
    assert corpus.check().ok

    with pytest.raises(InputError, match="inputs that are gone"):
        corpus.withdraw("a")
    corpus.withdraw("a", inputs_at=moved)
    assert ids_in(corpus) == ["b0"]


def test_a_large_erasure_needs_confirming(corpus, tmp_path):
    corpus.ingest(
        write(tmp_path, "big", [(f"g{at}", text(100 + at, 8)) for at in range(1001)]), release="big"
    )
    ids = [f"g{at}" for at in range(1001)]
    assert not corpus.exclude(name="x", ids=listed(tmp_path, *ids[1:]), dry_run=True).needs_confirming
    keywords, before = {"name": "x", "ids": listed(tmp_path, *ids)}, snapshot(corpus.url)
    with pytest.raises(ConflictError, match=r"erase 1,001 of 1,005 published rows \(big: 1,001\).*--confirm"):
        corpus.exclude(**keywords)
    assert snapshot(corpus.url) == before
    assert corpus.exclude(**keywords, dry_run=True).needs_confirming
    assert corpus.withdraw("big", block=True, dry_run=True).receipt.needs_confirming is False
    assert corpus.exclude(**keywords, confirm=True).excluded == 1001


@pytest.mark.parametrize(
    ("keywords", "error", "message"),
    [
        ({}, UsageError, "Give one of"),
        ({"ids": "LIST", "values": "LIST"}, UsageError, "Give one of"),
        ({"values": "LIST"}, UsageError, "Give column"),
        ({"ids": "LIST", "threshold": 0.5}, UsageError, "threshold goes with passages"),
        ({"ids": "nowhere.txt"}, InputError, "There is no file"),
        ({"values": "LIST", "column": "uri"}, InputError, "No file of the corpus has a column 'uri'"),
        ({"ids": "LIST", "name": "block:a"}, UsageError, "blocked releases"),
    ],
)
def test_a_mistake_changes_nothing(corpus, tmp_path, keywords, error, message):
    before, path = snapshot(corpus.url), listed(tmp_path, "a0")
    with pytest.raises(error, match=message):
        corpus.exclude(
            **{"name": "x"} | {name: path if value == "LIST" else value for name, value in keywords.items()}
        )
    assert snapshot(corpus.url) == before


def test_a_name_stands_for_one_exclusion_and_an_old_run_undoes_no_lift(corpus, tmp_path):
    corpus.exclude(name="x", ids=listed(tmp_path, "a1", "a2"), run_id="old")
    assert corpus.exclude(name="x", ids=listed(tmp_path, "a2", "a1")).outcome == "unchanged"
    with pytest.raises(ConflictError, match="another exclusion called 'x'"):
        corpus.exclude(name="x", ids=listed(tmp_path, "a1"))
    corpus.lift("x")
    with pytest.raises(SupersededError):
        corpus.exclude(name="x", ids=listed(tmp_path, "a1", "a2"), run_id="old")
    assert corpus.exclude(name="x", ids=listed(tmp_path, "a1")).excluded == 1


def test_check_judges_published_rows_by_their_text(corpus, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("puffer_core.stages.standing.Standing.catch", lambda *_: None)
        corpus.exclude(name="x", copies_of=write(tmp_path, "notice", [("n", EDITED)]))
    (problem,) = corpus.check().problems
    assert (problem.kind, problem.path) == ("excluded", "data/a/0.jsonl.gz")


@pytest.mark.parametrize("end", [lambda c: c.lift("block:a"), lambda c: c.withdraw("a", unblock=True)])
def test_a_block_that_crashed_reaches_the_snapshots_before_it_ends(corpus, end):
    corpus.snapshot("pinned")
    DagRun.withdraw(corpus, "a", block=True).until_commit().task("commit")
    assert any(path.startswith("snapshots/") for path in holding(SECRET, corpus.url))
    end(corpus)
    assert not any(path.startswith("snapshots/") for path in holding(SECRET, corpus.url))


def test_repair_rebuilds_blocked_releases_and_those_before_them_together(tmp_path):
    corpus = Corpus(tmp_path / "corpus")
    a, b, c = (scenes.overlapping(tmp_path, name, 3 * at) for at, name in enumerate("abc"))
    for release in (a, b, c):
        release.ingest(corpus)
    corpus.withdraw(["b", "c"], block=True)
    b.publishes = c.publishes = False
    for keys in Path(corpus.url).glob("index/*/keys-*"):
        keys.unlink()

    report = corpus.repair()

    assert (report.ok, report.obstacles) == (True, [])
    assert_matches_oracle(corpus, [a, b, c])


def test_several_releases_go_in_one_commit_and_none_is_republished_between(tmp_path):
    corpus = Corpus(tmp_path / "corpus")
    releases = [
        scenes.overlapping(tmp_path, name, 2 * at) for at, name in enumerate(["src-1", "src-2", "other", "x"])
    ]
    for release in releases:
        release.ingest(corpus)
    shutil.rmtree(releases[1].folder)

    report = corpus.withdraw("x", matching="src-*")

    assert (report.releases, report.manifest_version) == (["x", "src-1", "src-2"], 6)
    assert_matches_oracle(corpus, releases[2:3])
    assert corpus.withdraw(matching="src-*").outcome == "unchanged"
    with pytest.raises(UsageError, match=r"matches 'typo\*'"):
        corpus.withdraw(matching="typo*")


class TestABenchmark:
    QUESTION, ANSWER, FAMOUS = text("question", 30), text("answer", 30), text("famous", 20)

    @pytest.fixture
    def keywords(self, tmp_path):
        items = [
            ("q0", self.QUESTION, self.ANSWER),
            ("q1", self.FAMOUS, "42"),
            ("q2", text("absent", 30), "7"),
        ]
        lines = [
            json.dumps({"id": id, "question": question, "answer": answer}) for id, question, answer in items
        ]
        (tmp_path / "test.jsonl").write_text("\n".join(lines))
        return {"name": "quiz", "passages": tmp_path / "test.jsonl", "text_column": ["question", "answer"]}

    @pytest.fixture
    def corpus(self, tmp_path):
        pages = [("p0", f"{text(1)} **{self.QUESTION.upper()}** {text(2)}"), ("p1", text(3))]
        quoting = [(f"f{at}", f"{text(10 + at)} “{self.FAMOUS}”") for at in range(3)]
        corpus = Corpus(tmp_path / "corpus", keep_removed=True)
        corpus.ingest(write(tmp_path / "inputs", "a", pages, quoting), release="a")
        return corpus

    def test_a_dry_run_is_an_audit(self, corpus, keywords):
        audit = corpus.exclude(**keywords, dry_run=True).contamination
        assert [(i.id, i.column, i.documents, i.releases) for i in audit.found] == [
            ("q1", "question", 3, ["a"]),
            ("q0", "question", 1, ["a"]),
        ]
        assert [(item.row, item.column) for item in audit.too_short] == [(1, "answer"), (2, "answer")]
        assert len(ids_in(corpus)) == 5

    def test_it_holds_in_past_and_future_releases_until_it_is_lifted(self, corpus, keywords, tmp_path):
        assert corpus.exclude(**keywords).excluded == 4
        later = write(tmp_path / "inputs", "b", [("p2", f"{text(4)}\n{self.ANSWER}"), ("p3", text(5))])
        assert [corpus.ingest(later, release="b", dry_run=dry).excluded for dry in (True, False)] == [1, 1]
        assert ids_in(corpus) == ["p1", "p3"]
        assert holding(text("absent", 30), corpus.url) == []
        shutil.rmtree(tmp_path / "inputs")

        (item,) = corpus.explain("p0").documents[0].document.contains
        assert (item.exclusion, item.file, item.row, item.id, item.share) == (
            "quiz",
            "test.jsonl",
            0,
            "q0",
            1,
        )
        assert item.passage == self.QUESTION.upper()
        assert [one.id for one in corpus.report(output=tmp_path / "r.html").audit.held_out] == [
            "p0",
            "f0",
            "f1",
            "f2",
            "p2",
        ]
        assert f"<mark>{self.QUESTION.upper()}</mark>" in (tmp_path / "r.html").read_text()
        assert corpus.check().ok

        assert corpus.lift("quiz").restored == 5
        assert len(ids_in(corpus)) == 7


def test_a_block_of_format_1_publishes_no_new_copy_and_takes_the_old_ones_when_repeated(tmp_path):
    with tarfile.open(archive_path(1)) as archive:
        archive.extractall(tmp_path, filter="data")
    corpus = Corpus(tmp_path / "default")
    still_out = {(problem.kind, problem.release) for problem in corpus.check().problems}
    assert ("excluded", "first") in still_out
    assert any("Block the release again" in line for line in status_lines(corpus.status(), False))
    before = live_ids(corpus)
    texts = [
        row["text"]
        for file in (tmp_path / "inputs/blocked").rglob("*.parquet")
        for row in pq.read_table(file).to_pylist()
    ]
    caught = {
        (match.document.release, match.document.id)
        for one in texts
        if one
        for match in corpus.explain(text=one, limit=99).matches
    }

    assert corpus.withdraw("first").restored
    came = {(name[0], id) for name, ids in live_ids(corpus).items() for id in set(ids) - set(before[name])}
    assert came
    assert came & caught == set()
    make_release(tmp_path / "new", "copies", texts).ingest(corpus, against="none")
    assert corpus.status().releases[-1].kept == sum(not (one or "").strip() for one in texts)
    assert corpus.withdraw("blocked", block=True).outcome == "blocked"
    assert corpus.check().ok
    assert not any(Path(corpus.url, "data/blocked").glob("*"))


def test_a_receipt_counts_ids_and_not_the_texts_that_they_name(tmp_path):
    corpus = Corpus(tmp_path / "corpus")
    for number in range(4):
        corpus.ingest(write(tmp_path, f"r{number}", [("same", text(number))]), release=f"r{number}")

    receipt = corpus.exclude(name="x", ids=listed(tmp_path, "nobody", "same", "no one"))

    assert (receipt.excluded, receipt.entries, receipt.entries_unmatched) == (4, 3, 2)
