"""Unpacks the stored archives, and reads their inputs back as releases for the oracle."""

import json
import re
import tarfile

import pyarrow.parquet as pq

from tests.stored.make import archive_path
from tests.support.releases import Release


def kinds_in(format):
    with tarfile.open(archive_path(format)) as archive:
        names = re.findall(r"^\./([^/\n]+)\.json$", "\n".join(archive.getnames()), re.MULTILINE)
    return set(names) - {"exclusions"}


def unpack(archive, folder, kind):
    """One corpus, with all that is not another."""
    with tarfile.open(archive) as opened:
        wanted = [one for one in opened if re.match(rf"\./(inputs/|{kind}/|[^/]+\.json$)", one.name)]
        opened.extractall(folder, wanted, filter="data")
    return folder


def read_release(inputs, name, from_keys=False, **facts):
    folder = inputs / name
    files = {
        str(file.relative_to(folder)): pq.ParquetFile(file).read().to_pylist()
        for file in sorted(folder.rglob("*.parquet"))
    }
    if from_keys:
        files = {"keys": [{"text": row["text"]} for rows in files.values() for row in rows]}
    return Release(name, folder, files, **facts)


def live_releases(folder, kind):
    return [
        read_release(folder / "inputs", **one) for one in json.loads((folder / f"{kind}.json").read_text())
    ]
