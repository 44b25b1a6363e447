"""Where inputs and corpora lie: a local folder or a bucket."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import fsspec

from benchmarks.common import scratch
from puffer_core.threads import usable_cores


class Folder:
    name, options, threads = "local", None, usable_cores()
    fs = fsspec.filesystem("file", auto_mkdir=True)

    @contextmanager
    def fresh(self) -> Iterator[str]:
        """The URL of a place with nothing in it, which is deleted afterwards."""
        with scratch() as folder:
            yield str(folder / secrets.token_hex(4))

    def holding(self, inputs: Path) -> str:
        return str(inputs)
