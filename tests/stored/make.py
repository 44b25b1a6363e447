"""Writes the fixture of the current stored format: `python -m tests.stored.make`.

It is an archive of small corpora, one for each kind of rule, with their inputs. Make it once, when a format
is released. Making it again would hide the very changes that it is there to catch.

    inputs/           a folder for each release, and the tokenizer
    KIND/             a corpus
    KIND.json         its live releases, in order
"""

import dataclasses
import json
import tarfile
import tempfile
from contextlib import chdir
from pathlib import Path

import fsspec
import pytest

from puffer_core import Corpus
from puffer_core.catalog.sealed import FORMAT
from tests.support.releases import Texts, make_release
from tests.support.rules import KINDS, rule_of, shrink

# A corpus records where its inputs lay, and this is a place on no machine.
LANDING = "memory://landing"
NAMES = ["first", "ranked", "withdrawn", "blocked", "protected", "last", "next"]


def archive_path(format):
    return Path(__file__).with_name(f"format-{format}.tar.xz")


def write_inputs(folder):
    texts, releases = Texts("stored"), {}
    for name in NAMES:
        files = {path: [texts.next() for _ in range(8)] for path in ("a.parquet", "sub/b.parquet")}
        scores = {path: [None, -1.5, 0.0, 1.0, 2.5, 7.0, 9.0, float("nan")] for path in files}
        made = make_release(folder, name, files, scores if name == "ranked" else None)
        made.folder.rename(folder / name)
        fsspec.filesystem("memory").put(f"{folder / name}/", f"{LANDING}/{name}", recursive=True)
        releases[name] = dataclasses.replace(made, folder=f"{LANDING}/{name}")
    return releases


def write_corpus(folder, kind, releases):
    """Each has merged segments and has seen every kind of change. `next` is left for the tests to ingest."""
    with chdir(folder / "inputs"), pytest.MonkeyPatch.context() as patch:
        rule = rule_of(kind, Path())
        corpus = Corpus(folder / kind, rule=rule, fanout=2, keep_removed=kind in ("default", "fineweb"))
        if kind in ("default", "puffer"):
            shrink(patch, 10)
        live = []
        for release in map(releases.get, NAMES[:-1]):
            from_keys = kind == "puffer" and release.name == "last"
            if from_keys:
                texts = [row["text"] for rows in release.files.values() for row in rows]
                corpus.ingest_keys(rule.band_keys(texts), release=release.name)
            else:
                release.ingest(corpus, protect=release.name == "protected", run_id=f"run of {release.name}")
            publishes = not from_keys and release.name != "blocked"
            if release.name != "withdrawn":
                facts = {"ranked": release.ranked, "publishes": publishes, "from_keys": from_keys}
                live.append({"name": release.name} | facts)
    if kind == "simhash":
        next((folder / kind / "index" / corpus.status().releases[0].id).glob("keys-*")).unlink()
        assert corpus.repair().ok
    corpus.withdraw("withdrawn", reason="by mistake", restore=kind != "sedd")
    corpus.withdraw("blocked", block=True)
    if kind != "fineweb":
        corpus.gc(abandoned_after=0)
    (folder / f"{kind}.json").write_text(json.dumps(live))


def write_archive(path, kinds=KINDS):
    def anonymous(entry):
        entry.uid, entry.gid, entry.uname, entry.gname, entry.mtime = 0, 0, "", "", 0
        return entry

    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        try:
            releases = write_inputs(folder / "inputs")
            for kind in kinds:
                write_corpus(folder, kind, releases)
        finally:
            fsspec.filesystem("memory").rm(LANDING, recursive=True)
        assert not any(scratch.encode() in file.read_bytes() for file in folder.rglob("*") if file.is_file())
        with tarfile.open(path, "x:xz") as archive:
            archive.add(folder, ".", filter=anonymous)


if __name__ == "__main__":
    write_archive(archive_path(FORMAT))
