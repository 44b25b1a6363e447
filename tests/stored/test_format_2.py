"""The stored corpora of format 2 open whole, keep their exclusions, and take further changes."""

import dataclasses
import json
from contextlib import chdir
from pathlib import Path

import pytest

from puffer_core import Corpus
from tests.stored.make import archive_path, chat, write_archive, write_lines
from tests.stored.support import live_releases, read_release, unpack
from tests.support.oracle import (
    assert_matches_oracle,
    copies_of,
    excluded_ids,
    expected_removals,
    in_order,
    rows_in,
    rows_of,
)
from tests.support.releases import text
from tests.support.rules import KINDS
from tests.support.snapshots import snapshot
from tests.support.traces import holding
from tests.support.training import assert_labels_match

LATER_ID = "an id that is yet to come"


def exclusions_of(rule):
    """For the oracle, what each stored exclusion catches. It works out blocks itself."""

    def planted(name):
        return lambda rows: [row["id"].endswith(f":{name}") for row in rows]

    by_id = copies_of(rule, [text("taken down by id")])
    return {name: planted(name) for name in ("values", "domains", "passages", "lifted")} | {
        "ids": lambda rows: by_id(rows) | [row["id"] == LATER_ID for row in rows],
        "copies": copies_of(rule, [text("notice")]),
    }


def assert_opens_whole(corpus, folder):
    """Reading changes nothing, and finds nothing amiss but the release whose writer died."""
    before, status = snapshot(corpus.url), corpus.status(full_history=True)
    assert any(segment.level for segment in status.segments)
    assert "pending" in status.unpublished
    assert {problem.kind for problem in corpus.check().problems} - {"owed"} == {"published"}
    assert [(one.name, one.kind, bool(one.lifted)) for one in status.exclusions] == [
        *((name, name, False) for name in ("ids", "copies", "values", "domains")),
        ("lifted", "values", True),
        ("passages", "passages", False),
        ("block:blocked", "block", False),
    ]
    receipts = {one.name: one for one in status.exclusions}
    assert (receipts["domains"].entries, receipts["domains"].excluded_by_release) == (4, {"first": 1})
    assert [(item.id, item.column) for item in receipts["passages"].contamination.found] == [
        ("q0", "question")
    ]
    assert [(one.name, bool(one.erased)) for one in status.snapshots] == [("early", True), ("late", False)]
    assert {commit.kind for commit in status.history} >= {"init", "withdraw", "erase", "delete_snapshot"}
    assert snapshot(corpus.url) == before
    # No input is at hand, so the pending release can be published only from its staged files.
    assert corpus.repair(**({"inputs_at": folder / "inputs"} if status.owed else {})).ok


def assert_early_snapshot_is_as_erased(corpus, inputs, exclusions):
    status, names = corpus.status(), ["first", "ranked", "withdrawn", "blocked", "protected"]
    then = in_order(
        [read_release(inputs, name, ranked=name == "ranked") for name in names], status.newest_wins
    )
    erasing = [catches for name, catches in exclusions.items() if name != "passages"]
    gone = {id for _, id in excluded_ids(status, then, erasing)}
    gone |= {row["id"] for rows in expected_removals(status.rule, then).values() for row in rows}
    expected = [row["id"] for one in then if one.name != "blocked" for row in rows_of(one)]
    stored = [id for url in corpus.files("early") for id, _ in rows_in(Path(url).read_bytes())]
    assert stored == [id for id in expected if id not in gone]


def assert_works(folder, kind):
    corpus, inputs, live = Corpus(folder / kind), folder / "inputs", live_releases(folder, kind)
    assert_opens_whole(corpus, folder)
    with chdir(inputs):  # where the oracle finds the tokenizer, and the exclusions their files
        exclusions = exclusions_of(corpus.rule)
        assert_early_snapshot_is_as_erased(corpus, inputs, exclusions)
        del exclusions["lifted"]
        assert_matches_oracle(corpus, live, exclusions=exclusions.values())
        # The same lists still give the same stored hashes.
        for name, options in json.loads((folder / "exclusions.json").read_text()).items():
            if name != "lifted":
                assert corpus.exclude(name=name, **options, dry_run=True).outcome == "unchanged"

        # Screened against nothing, its planted rows can be held out only by the exclusions.
        live.append(read_release(inputs, "next", against=["none"]))
        live[-1].ingest(corpus, inputs_at=inputs)
        kept = [id for id, _ in rows_in((folder / kind / "data/next/a.parquet").read_bytes())]
        assert [id for id in kept if ":" in id] == ["next:lifted"]
        write_lines(folder / "later.jsonl", {"id": LATER_ID, "text": text("later")})
        assert corpus.ingest(folder / "later.jsonl", release="later", dry_run=True).excluded == 1

        corpus.withdraw("urgent", **({} if corpus.status().keep_removed else {"inputs_at": inputs}))
        corpus.reorder("ranked", priority=20, inputs_at=inputs)
        assert corpus.lift("values", inputs_at=inputs).restored == 2
        write_lines(folder / "more.txt", "first:lifted", "first:passages")
        corpus.exclude(name="more", values=folder / "more.txt", column="id")
        corpus.gc(abandoned_after=0)

        del exclusions["values"]
        exclusions["more"] = lambda rows: [row["id"] == "first:lifted" for row in rows]
        live = [one for one in live if one.name != "urgent"]
        live = [dataclasses.replace(one, priority=20) if one.name == "ranked" else one for one in live]
        assert_matches_oracle(corpus, live, exclusions=exclusions.values())
        assert_labels_match(corpus, live, folder / "labels", exclusions.values(), inputs_at=inputs)
    assert corpus.check().problems == []
    assert holding(text("first", 30), corpus.url) == []  # the snapshot had it, as a benchmark erases nothing
    assert "urgent" in {file.release for file in corpus.changes(since="late", output=folder / "changes").gone}
    assert corpus.labels(output=folder / "then", snapshot="late", inputs_at=inputs).documents == 24


@pytest.mark.parametrize("kind", KINDS)
def test_a_stored_corpus_opens_excludes_and_changes(kind, tmp_path):
    assert_works(unpack(archive_path(2), tmp_path, kind), kind)


def test_stored_chats_match_new_ones_and_quarantined_rows_can_be_erased(tmp_path):
    corpus = Corpus(unpack(archive_path(2), tmp_path, "chats") / "chats")
    assert [(one.documents, one.kept, one.removed) for one in corpus.status().releases] == [
        (5, 2, 1),
        (2, 1, 1),
    ]
    assert corpus.provenance("talks").quarantined == 2

    write_lines(tmp_path / "new.jsonl", *(chat(id, id) for id in "acd"))
    report = corpus.ingest(tmp_path / "new.jsonl", release="new", text_column="messages")
    assert (report.kept, report.overlap) == (1, {"talks": 1, "pairs": 1})

    assert len(holding(text("bad row"), corpus.url)) == 1
    write_lines(tmp_path / "ids.txt", "4")
    corpus.exclude(name="bad row", ids=tmp_path / "ids.txt")
    assert holding(text("bad row"), corpus.url) == []
    assert corpus.withdraw("talks").restored_by_release == {"pairs": 1, "new": 1}
    assert corpus.check().problems == []


def test_an_archive_can_still_be_made(tmp_path):
    write_archive(tmp_path / "new.tar.xz", ["puffer"])
    assert_opens_whole(Corpus(unpack(tmp_path / "new.tar.xz", tmp_path, "puffer") / "puffer"), tmp_path)
