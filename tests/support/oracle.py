"""The rule by brute force: each document against all before it. Only the signer is the product's."""

import json
import math

import fsspec
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import xxhash

from puffer_core.signatures import open_signer
from tests.signatures.support import unpacked


def _in_order(release):
    rows = [(path, at, row) for path in sorted(release.files) for at, row in enumerate(release.files[path])]
    if release.ranked:
        is_missing = lambda score: score is None or math.isnan(score)  # noqa: E731
        rows.sort(key=lambda one: (1, 0) if is_missing(one[2]["score"]) else (0, -one[2]["score"]))
    return [(release.name, *one) for one in rows]


def expected_removals(rule, releases):
    """For each release, its removal list as rows, in the order of files and rows."""
    documents = [one for release in releases for one in _in_order(release)]
    texts = pa.array([row["text"] for *_, row in documents], pa.string())
    keys, signatures = open_signer(rule, "cpu", rule.tokenizer_json()).sign(texts)
    signatures = unpacked(rule, signatures)
    by_chance = rule.hashes / 2**rule.bits if rule.method == "minhash" and rule.bits < 8 else 0
    removals = {release.name: [] for release in releases}
    for at, (name, path, number, row) in enumerate(documents):
        is_match = ((keys[:at] == keys[at]) & (keys[at] != 0)).any(axis=1)
        similarity = ((signatures[:at] == signatures[at]).sum(axis=1) - by_chance) / (rule.hashes - by_chance)
        if rule.verifies:
            is_match &= similarity >= rule.verify - 1e-9
        earlier = np.flatnonzero(is_match).tolist()
        if not earlier:
            continue
        own = [other for other in earlier if documents[other][0] == name]
        witness = (own or earlier)[0]
        removal = {"file": path, "row": number, "stage": "internal" if own else "historical"}
        removal |= {"id": row["id"]} if "id" in row else {}
        removal |= dict(zip(("match_release", "match_file", "match_row"), documents[witness], strict=False))
        if rule.verifies:
            removal["similarity"] = similarity[witness]
        removals[name].append(removal)
    return {name: sorted(rows, key=lambda row: (row["file"], row["row"])) for name, rows in removals.items()}


def published(url, options=None):
    """Every file under data/, as {relative path: bytes}."""
    system, root = fsspec.url_to_fs(f"{url}/data", **(options or {}), use_listings_cache=False)
    return {path[len(root) + 1 :]: system.cat_file(path) for path in system.find(root)}


def assert_markers_are_true(files):
    for path, content in files.items():
        if path.endswith("/_SUCCESS"):
            folder = path.removesuffix("_SUCCESS")
            listed = {folder + file["path"]: file["xxh3_128"] for file in json.loads(content)["files"]}
            there = {
                p: xxhash.xxh3_128_hexdigest(c)
                for p, c in files.items()
                if p.startswith(folder) and p != path
            }
            assert listed == there


def assert_removals_match(corpus, releases):
    status = corpus.status()
    assert [release.name for release in status.releases] == [release.name for release in releases]
    expected = expected_removals(status.rule, releases)
    for release, entry in zip(releases, status.releases, strict=True):
        wanted = expected[release.name]
        assert corpus.removals(release.name).to_table().to_pylist() == wanted
        internal = sum(row["stage"] == "internal" for row in wanted)
        documents = sum(map(len, release.files.values()))
        counts = entry.documents, entry.kept, entry.removed_internal, entry.removed_historical
        assert counts == (documents, documents - len(wanted), internal, len(wanted) - internal)
    return expected


def assert_matches_oracle(corpus, releases, options=None):
    """Removals, witnesses, counts and published rows are those of `releases`, ingested from scratch."""
    expected = assert_removals_match(corpus, releases)
    wanted = {}
    for release in filter(lambda release: release.publishes, releases):
        removed = {row["id"] for row in expected[release.name]}
        wanted[f"{release.name}/_SUCCESS"] = None
        for path, rows in release.files.items():
            wanted[f"{release.name}/{path}"] = [(r["id"], r["text"]) for r in rows if r["id"] not in removed]
    files = published(corpus.url, options)
    assert_markers_are_true(files)
    assert {
        path: None if path.endswith("_SUCCESS") else _rows(data) for path, data in files.items()
    } == wanted


def _rows(data):
    table = pq.ParquetFile(pa.BufferReader(data)).read(use_threads=False)
    return list(zip(table["id"].to_pylist(), table["text"].to_pylist(), strict=True))
