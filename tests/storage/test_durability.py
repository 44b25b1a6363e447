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


def test_a_failed_sync_stops_commits_until_its_file_is_gone(tmp_path, monkeypatch):
    store, fsync = LocalStore(str(tmp_path)), os.fsync

    def failing(descriptor):
        if os.fstat(descriptor).st_size == len(LARGE):
            raise OSError(errno.EIO, "Input/output error")
        fsync(descriptor)

    monkeypatch.setattr(os, "fsync", failing)
    store.put("index/large", LARGE)
    for _ in range(2):
        with pytest.raises(OSError, match="Input/output"):
            store.claim("manifests/1", b"1")
    store.delete(["index/large"])
    assert store.claim("manifests/1", b"2") == b"2"
