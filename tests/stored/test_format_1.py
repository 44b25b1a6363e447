"""The stored corpora of format 1 keep their results, and gain every later feature."""

import dataclasses
from contextlib import chdir

import pytest

from puffer_core import Corpus, Rule
from tests.stored.make import archive_path, write_lines
from tests.stored.support import live_releases, read_release, unpack
from tests.support.oracle import assert_matches_oracle, copies_of, rows_of
from tests.support.rules import KINDS
from tests.support.snapshots import snapshot
from tests.support.traces import holding
from tests.support.training import assert_changes_lead_to_the_live_corpus, assert_labels_match, live_ids


@pytest.mark.parametrize("kind", KINDS)
def test_a_stored_corpus_opens_screens_and_withdraws(kind, tmp_path):
    folder = unpack(archive_path(1), tmp_path, kind)
    corpus, inputs, live = Corpus(folder / kind), folder / "inputs", live_releases(folder, kind)

    def assert_holds(releases):
        assert corpus.check().problems == []
        with chdir(inputs):  # only the oracle may find the tokenizer's file; the corpus has its own copy
            assert_matches_oracle(corpus, releases)

    status = corpus.status()
    assert any(segment.level for segment in status.segments)
    assert [release.name for release in status.releases if release.blocked] == ["blocked"]
    assert [release.name for release in status.releases if release.protected] == ["protected"]
    assert [withdrawal.release.name for withdrawal in status.withdrawals] == ["withdrawn", "blocked"]
    if not status.exclusions[0].is_applied and not status.owed:
        # Format 1 left the copies in earlier releases published, and reading it takes none out.
        assert {problem.kind for problem in corpus.check().problems} <= {"excluded"}
        with chdir(inputs):
            assert_matches_oracle(corpus, live)
    if status.owed:
        assert "owed" in {problem.kind for problem in corpus.check().problems}
        corpus.repair(inputs_at=inputs)
    corpus.withdraw("blocked", block=True)
    assert_holds(live)

    assert live[0].ingest(corpus).outcome == "unchanged"
    found = corpus.explain(live[0].files["sub/b.parquet"][3]["id"], release="first").documents
    assert [(trace.document.file, trace.document.row) for trace in found] == [("sub/b.parquet", 3)]

    live.append(read_release(inputs, "next"))
    assert live[-1].ingest(corpus).removed_historical
    assert_holds(live)

    moved = {} if status.keep_removed else {"inputs_at": inputs}
    assert corpus.withdraw("first", **moved).restored_by_release.keys() - {"next"}
    assert_holds(live[1:])

    corpus.withdraw("blocked", unblock=True, inputs_at=inputs)
    corpus.compact(everything=True)
    corpus.gc(abandoned_after=0)
    assert_holds([release for release in live[1:] if release.name != "blocked"])


@pytest.mark.parametrize("rule", [{}, {"preset": "default"}, {"threshold": 0.8}], ids=str)
def test_a_rule_named_as_it_was_in_format_1_opens_its_corpus_and_changes_nothing(rule, tmp_path):
    folder = unpack(archive_path(1), tmp_path, "default") / "default"
    before = snapshot(folder)
    stored = Corpus(folder, rule=Rule.from_options(**rule)).status().rule
    assert (stored.hashes, stored.bits, stored.chains) == (128, 8, True)
    assert snapshot(folder) == before


def long_texts(corpus):
    return [text for text in corpus.dataset().to_table()["text"].to_pylist() if len(text or "") > 100]


@pytest.mark.parametrize("kind", KINDS)
def test_a_stored_corpus_gains_every_new_feature(kind, tmp_path, monkeypatch):
    folder = unpack(archive_path(1), tmp_path, kind)
    corpus, inputs = Corpus(folder / kind), folder / "inputs"
    live, rule, moved = (
        {one.name: one for one in live_releases(folder, kind)},
        corpus.rule,
        {"inputs_at": inputs},
    )
    monkeypatch.chdir(inputs)  # where the oracle finds the tokenizer
    corpus.snapshot("upgraded")
    then = live_ids(corpus)

    corpus.lift("block:blocked", **moved)
    live["blocked"].publishes = True
    corpus.repair(**moved)
    assert_changes_lead_to_the_live_corpus(corpus, "upgraded", then, tmp_path / "changes")
    live["next"] = read_release(inputs, "next", priority=1, against=["l*"])
    assert live["next"].ingest(corpus, **moved).displaced
    assert corpus.reorder("protected", priority=2, **moved).displaced
    live["protected"] = dataclasses.replace(live["protected"], priority=2)
    assert_matches_oracle(corpus, list(live.values()))
    if kind == "puffer":  # the oracle tells rows apart by their ids, which keys do not have
        corpus.withdraw(live.pop("last").name)

    # Every release has the same ids, and each looks like a URL on the host input-0.
    by_id, value = "input-0/a.parquet/0", "input-0/a.parquet/4"
    listed = [row["text"] for one in live.values() for row in rows_of(one) if row["id"] == by_id]
    copy, quoted = long_texts(corpus)[-2:]
    item = " ".join(quoted.split()[10:22])
    exclusions = {
        "passages": ({"text": item}, {}, lambda rows: [item in (row["text"] or "") for row in rows]),
        "copies_of": ({"text": copy}, {}, copies_of(rule, [copy])),
        "values": (value, {"column": "id"}, lambda rows: [row["id"] == value for row in rows]),
        "ids": (by_id, {}, lambda rows: copies_of(rule, listed)(rows) | [row["id"] == by_id for row in rows]),
        "domains": ("input-0", {"column": "id"}, None),
    }
    for name, (entry, options, _) in exclusions.items():
        write_lines(tmp_path / f"{name}.jsonl", entry)
        assert corpus.exclude(name=name, **{name: tmp_path / f"{name}.jsonl"}, **options).excluded
    assert corpus.status().kept == 0
    assert holding(quoted, corpus.url) == []

    corpus.lift("domains", **moved)
    catches = [one for *_, one in exclusions.values() if one]
    assert_matches_oracle(corpus, list(live.values()), exclusions=catches)
    assert_labels_match(corpus, list(live.values()), tmp_path / "labels", catches, **moved)
    published = sorted(id for ids in live_ids(corpus).values() for id in ids)
    assert sorted(corpus.dataset().to_table()["id"].to_pylist()) == published

    words = long_texts(corpus)[0].split()
    turns = [("user", words[:40]), ("assistant", words[40:])]
    messages = [{"role": role, "content": " ".join(some)} for role, some in turns]
    write_lines(tmp_path / "chat.jsonl", {"messages": messages})
    assert (
        corpus.ingest(tmp_path / "chat.jsonl", release="chat", text_column="messages").removed_historical == 1
    )
    assert corpus.check().problems == []
