"""Sound files, read by a process that may take little more memory than it has."""

import os
import subprocess
import sys
from pathlib import Path

import pyarrow as pa
import pytest
import zstandard

from tests.documents.support import arrow_bytes, parquet_bytes

SCRIPT = """
import pathlib, resource, sys
from tests.documents.support import opened
for path in map(pathlib.Path, sys.argv[1:]):
    with opened(path.read_bytes(), path.name) as file:
        used = int(pathlib.Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + (24 << 20), -1))
        try:
            list(file.records(1 << 20))
        except Exception as error:
            print(type(error).__name__, error)
        resource.setrlimit(resource.RLIMIT_AS, (-1, -1))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc and a limit on address space")
def test_a_lack_of_memory_is_not_blamed_on_the_file(tmp_path):
    table = pa.table({"text": ["x" * (80 << 20)]})
    long_window = zstandard.ZstdCompressionParameters(window_log=28, hash_log=10, chain_log=10, strategy=1)
    stream = zstandard.ZstdCompressor(compression_params=long_window).compressobj()
    files = {
        "a.parquet": parquet_bytes(table, compression="zstd", use_dictionary=False, write_statistics=False),
        "a.arrow": arrow_bytes(table, codec="zstd"),
        "a.jsonl.zst": stream.compress(b'{"text": "a"}\n') + stream.flush(),
    }
    for name, data in files.items():
        (tmp_path / name).write_bytes(data)
    said = subprocess.check_output(
        [sys.executable, "-c", SCRIPT, *(tmp_path / name for name in files)],
        cwd=Path(__file__).parents[2],
        env=os.environ | {"ARROW_DEFAULT_MEMORY_POOL": "system"},
        text=True,
    )
    assert [line.split()[:3] for line in said.splitlines()] == [
        ["MemoryError", "reading", repr(name)] for name in files
    ]
