"""Where inputs and corpora lie: a local folder or a bucket."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import fsspec

from benchmarks.common import scratch
from puffer_core.threads import usable_cores
from tests.support.s3 import S3


class Folder:
    name, s3, options, threads = "local", None, None, usable_cores()
    fs = fsspec.filesystem("file", auto_mkdir=True)

    @contextmanager
    def fresh(self) -> Iterator[str]:
        """The URL of a place with nothing in it, which is deleted afterwards."""
        with scratch() as folder:
            yield str(folder / "fresh")

    def holding(self, inputs: Path) -> str:
        """The URL of these inputs here."""
        return str(inputs)

    def prepare(self, *urls: str) -> None:
        """Called before anything that reads these is timed."""


class UncachedFolder(Folder):
    name = "local, page cache emptied"

    def prepare(self, *urls: str) -> None:
        os.sync()
        for path in (path for url in urls for path in self.fs.find(url)):
            with open(path, "rb") as file:
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


class Bucket(Folder):
    name, threads = "S3", 16

    def __init__(self, s3: S3) -> None:
        self.s3, self.options, self.fs, self._uploaded = s3, s3.options, s3.fs, {}

    @contextmanager
    def fresh(self) -> Iterator[str]:
        os.sync()
        yield (url := self.s3.new_url())
        if paths := self.fs.find(url):
            self.fs.rm(paths)

    def holding(self, inputs: Path) -> str:
        if inputs not in self._uploaded:
            self._uploaded[inputs] = self.s3.new_url()
            self.fs.put(f"{inputs}/", self._uploaded[inputs], recursive=True)
        return self._uploaded[inputs]
