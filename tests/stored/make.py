"""Writes the archive of the current stored format: `python -m tests.stored.make`.

It holds small corpora with their inputs. Make it once, when a format is released. Making it again would hide
the very changes that it is there to catch.

    inputs/           a folder for each release, the exclusions' lists and texts, and the tokenizer
    exclusions.json   the options of each exclusion, with paths under inputs/
    KIND/             a corpus for each kind of rule
    KIND.json         its live releases, by commit
    chats/            a corpus of chats and of several text columns, with quarantined rows
"""

import dataclasses
import json
import tarfile
import tempfile
from contextlib import chdir
from pathlib import Path

import fsspec
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from puffer_core import Corpus
from puffer_core.catalog.sealed import FORMAT
from tests.support.releases import Release, Texts, text
from tests.support.rules import KINDS, rule_of, shrink
from tests.support.tasks import DagRun

# A corpus records where its inputs lay, and this is a place on no machine.
LANDING = "memory://landing"
EARLY = ["first", "ranked", "withdrawn", "blocked", "protected"]  # those of the snapshot "early"
NAMES = [*EARLY, "urgent", "narrow", "unpublished", "pending", "next"]
EXCLUSIONS = {
    "ids": {"ids": "ids.txt"},
    "copies": {"copies_of": "notice.jsonl"},
    "values": {"values": "authors.txt", "column": "author"},
    "domains": {"domains": "sites.txt", "column": "url"},
    "lifted": {"values": "lifted.txt", "column": "author"},
    "passages": {"passages": "quiz.jsonl", "text_column": ["question", "answer"]},
}


def archive_path(format):
    return Path(__file__).with_name(f"format-{format}.tar.xz")


def planted(name):
    """Rows for the exclusions to catch. Each id ends in the name of the one that does."""
    rows = {
        "ids": {"text": text("taken down by id")},
        "copies": {"text": text("notice")},
        "values": {"author": "Zoë Opted-Out"},
        "domains": {"url": "HTTPS://Blog.Bücher.example:443/page"},
        "lifted": {"author": "A. Returner"},
        "passages": {"text": f"{text(name, 30)} **{text('question', 30).upper()}** {text(name + '2', 30)}"},
        "block": {"text": text("blocked")},
    }
    return [{"id": f"{name}:{kind}", "text": text(f"{name} {kind}")} | row for kind, row in rows.items()]


def write_lines(path, *rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"{row if isinstance(row, str) else json.dumps(row)}\n" for row in rows), "utf-8")


def chat(id, seed):
    turns = [("user", text(f"{seed} asks", 40)), ("assistant", text(f"{seed} answers", 40))]
    return {"id": id, "messages": [{"role": role, "content": content} for role, content in turns]}


def write_inputs(folder):
    texts, releases = Texts("stored"), {}
    columns = [(name, pa.string()) for name in ("id", "text", "author", "url")]
    schema = pa.schema([*columns, ("score", pa.float64())])
    for name in NAMES:
        files = {
            path: [
                {"id": f"{name}/{path}/{row}", "text": texts.next(), "score": score}
                for row, score in enumerate([None, -1.5, 0.0, 2.5, 7.0, float("nan")])
            ]
            for path in ("a.parquet", "sub/b.parquet")
        }
        files["a.parquet"] += planted(name) if name in ("first", "next") else []
        files["a.parquet"] += planted(name)[-1:] if name == "blocked" else []
        (folder / name / "sub").mkdir(parents=True)
        for path, rows in files.items():
            pq.write_table(pa.Table.from_pylist(rows, schema), folder / name / path)
        releases[name] = Release(name, f"{LANDING}/{name}", files, name == "ranked", name != "unpublished")
    write_lines(folder / "ids.txt", "first:ids", "an id that is yet to come")
    write_lines(folder / "notice.jsonl", {"text": text("notice")})
    write_lines(folder / "authors.txt", "Zoë Opted-Out", "Ng")
    write_lines(folder / "lifted.txt", "A. Returner")
    write_lines(folder / "sites.txt", "bücher.example", "shop.bücher.example", "[2001:db8::1]", "192.0.2.7")
    write_lines(
        folder / "quiz.jsonl",
        {"id": "q0", "question": text("question", 30), "answer": "42"},
        {"id": "q1", "question": "Don't they know that 東京は日本の首都です?", "answer": text("answer", 20)},
    )
    cut_off = json.dumps({"id": 4, "author": "Ng", "text": text("bad row")})[:-2]
    write_lines(folder / "talks/0.jsonl", chat(1, "a"), chat(2, "b"), chat(3, "a"), cut_off, '{"id": 5,}')
    pairs = ({"id": id, "q": text(f"{id} asks", 40), "a": text(f"{id} answers", 40)} for id in "bc")
    write_lines(folder / "pairs/0.jsonl", *pairs)
    fsspec.filesystem("memory").put(f"{folder}/", LANDING, recursive=True)
    return releases


def write_corpus(folder, kind, releases):
    """Each has merged segments and has seen every kind of change. `next` is left for the tests to ingest."""
    rule = rule_of(kind, Path())
    corpus = Corpus(
        folder / kind,
        rule=rule,
        fanout=2,
        keep_removed=kind in ("default", "fineweb", "simhash"),
        newest_wins=kind in ("sedd", "short bands"),
    )
    for name in EARLY:
        releases[name].ingest(corpus, protect=name == "protected", run_id=f"run of {name}")
    if kind == "simhash":
        next((folder / kind / "index" / corpus.status().releases[0].id).glob("keys-*")).unlink()
        assert corpus.repair().ok
    corpus.snapshot("early", reason="before the erasures")
    corpus.withdraw("withdrawn", reason="by mistake")
    for name, options in EXCLUSIONS.items():
        corpus.exclude(name=name, **options, reason="asked", run_id=f"run of {name}")
    corpus.withdraw("blocked", block=True)

    live = {name: releases[name] for name in NAMES if name not in ("withdrawn", "next")}
    changes = {"blocked": {"publishes": False}}
    if kind != "puffer":  # which stays in the order of its commits, and so has thinned segments
        corpus.reorder("protected", priority=-1)
        changes |= {"protected": {"priority": -1}, "narrow": {"against": ["f*", "urgent"]}}
        changes |= {"urgent": {"priority": 5}, "pending": {"priority": 9}}
    live |= {name: dataclasses.replace(live[name], **fields) for name, fields in changes.items()}
    for name in ("urgent", "narrow", "unpublished"):
        live[name].ingest(corpus)
    corpus.lift("lifted", restore=kind != "token")  # which leaves a row owed
    corpus.snapshot("late", matching=["r*", "urgent"])
    corpus.snapshot("deleted")
    corpus.snapshot("deleted", delete=True)
    if kind != "fineweb":
        corpus.gc(abandoned_after=0)

    # Its writer dies between the commit and publishing. Of work/, only the staged files are promised.
    pending = live["pending"]
    run = DagRun.ingest(corpus, pending.folder, release="pending", priority=pending.priority)
    run.until_commit().task("commit")
    store = corpus.session().store
    store.delete(found.path for found in store.walk("work") if "/staged-" not in found.path)

    fields = ("name", "ranked", "publishes", "priority", "against")
    facts = [{field: getattr(release, field) for field in fields} for release in live.values()]
    (folder / f"{kind}.json").write_text(json.dumps(facts))


def write_chats(folder):
    corpus = Corpus(folder / "chats", keep_removed=True)
    corpus.ingest(f"{LANDING}/talks", release="talks", text_column="messages", bad_rows="quarantine")
    corpus.ingest(f"{LANDING}/pairs", release="pairs", text_column=["q", "a"])
    corpus.gc(abandoned_after=0)


def write_archive(path, kinds=KINDS):
    def anonymous(entry):
        entry.uid, entry.gid, entry.uname, entry.gname, entry.mtime = 0, 0, "", "", 0
        return entry

    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        try:
            releases = write_inputs(folder / "inputs")
            write_chats(folder)
            for kind in kinds:
                with chdir(folder / "inputs"), pytest.MonkeyPatch.context() as patch:
                    if kind == "default":
                        shrink(patch, 10)
                    write_corpus(folder, kind, releases)
        finally:
            fsspec.filesystem("memory").rm(LANDING, recursive=True)
        (folder / "exclusions.json").write_text(json.dumps(EXCLUSIONS))
        assert not any(scratch.encode() in file.read_bytes() for file in folder.rglob("*") if file.is_file())
        with tarfile.open(path, "x:xz") as archive:
            archive.add(folder, ".", filter=anonymous)


if __name__ == "__main__":
    write_archive(archive_path(FORMAT))
