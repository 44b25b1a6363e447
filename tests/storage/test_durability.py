"""A local commit never lands before the files that it names are on disk."""

import errno
import os
import threading

import pytest

from puffer_core.storage.local import LocalStore

LARGE = bytes(2 << 20)


def test_a_create_waits_for_a_large_file_that_is_still_syncing(tmp_path, monkeypatch):
    store, disk, synced, fsync = LocalStore(str(tmp_path)), threading.Event(), [], os.fsync

    def slow(descriptor):
        if (size := os.fstat(descriptor).st_size) == len(LARGE):
            disk.wait()
        fsync(descriptor)
        synced.append(size)

    monkeypatch.setattr(os, "fsync", slow)
    store.put("index/large", LARGE)
    threading.Timer(0.05, disk.set).start()
    store.create("manifests/1", b"1")
    assert synced.index(len(LARGE)) < synced.index(1)


@pytest.mark.parametrize("content", [LARGE, b"small"], ids=len)
def test_a_failed_sync_stops_commits_until_its_file_is_gone(tmp_path, monkeypatch, content):
    store, fsync = LocalStore(str(tmp_path)), os.fsync

    def failing(descriptor):
        if os.fstat(descriptor).st_size == len(content):
            monkeypatch.setattr(os, "fsync", fsync)  # Linux reports it once
            raise OSError(errno.EIO, "Input/output error")
        fsync(descriptor)

    monkeypatch.setattr(os, "fsync", failing)
    store.put("index/large", content)
    for _ in range(2):
        with pytest.raises(OSError, match="Input/output"):
            store.claim("manifests/1", b"1")
    store.delete(["index/large"])
    assert store.claim("manifests/1", b"2") == b"2"


def test_every_new_file_and_folder_is_synced_before_the_next_commit_or_promotion(tmp_path, monkeypatch):
    store, events = LocalStore(str(tmp_path)), []
    monkeypatch.setattr(os, "fsync", lambda descriptor: events.append(os.fstat(descriptor).st_ino))

    def synced():
        return {
            str(p.relative_to(tmp_path))
            for p in [tmp_path, *tmp_path.rglob("*")]
            if p.stat().st_ino in events
        }

    store.put("work/a/staged", b"rows")
    store.create("manifests/1", b"1")
    assert synced() == {".", "work", "work/a", "work/a/staged", "manifests", "manifests/1"}
    assert events.index((tmp_path / "work/a/staged").stat().st_ino) < events.index(
        (tmp_path / "manifests/1").stat().st_ino
    )
    events.clear()
    store.promote({"data/r/file": "work/a/staged"})
    assert synced() == {".", "data", "data/r"}
