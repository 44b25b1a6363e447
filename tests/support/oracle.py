"""The rule by brute force: each document against all before it. Only the signer is the product's."""

import json
import math
from fnmatch import fnmatchcase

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


def in_order(releases, newest_wins=False):
    """`releases` come by commit."""
    return sorted(releases[:: -1 if newest_wins else 1], key=lambda release: -release.priority)


def sign(rule, texts):
    """Band keys, and signatures with one value for each position."""
    keys, signatures = open_signer(rule, "cpu", rule.tokenizer_json()).sign(pa.array(texts, pa.string()))
    return keys, unpacked(rule, signatures)


def matches(rule, keys, signatures, their_keys, their_signature):
    """Which of the documents match one more, and their estimated similarity to it."""
    is_match = ((keys == their_keys) & (their_keys != 0)).any(axis=1)
    if not rule.verifies:
        return is_match, None
    by_chance = rule.hashes / 2**rule.bits if rule.method == "minhash" and rule.bits < 8 else 0
    similarity = ((signatures == their_signature).sum(axis=1) - by_chance) / (rule.hashes - by_chance)
    return is_match & (similarity >= rule.verify - 1e-9), similarity


def expected_removals(rule, releases):
    """For each of `releases`, which are in order, its removal list as rows, by file and row."""
    documents = [one for release in releases for one in _in_order(release)]
    keys, signatures = sign(rule, [row["text"] for *_, row in documents])
    against = {release.name: release.against for release in releases}
    removals, removed = {release.name: [] for release in releases}, set()

    def is_screened(name, other):
        return name == other or not against[name] or any(fnmatchcase(other, glob) for glob in against[name])

    for at, (name, path, number, row) in enumerate(documents):
        is_match, similarity = matches(rule, keys[:at], signatures[:at], keys[at], signatures[at])
        earlier = [
            other for other in np.flatnonzero(is_match).tolist() if is_screened(name, documents[other][0])
        ]
        if rule.chains:
            earlier = [other for other in earlier if documents[other][0] == name] or earlier
        else:
            earlier = [other for other in earlier if other not in removed]
        if not earlier:
            continue
        removed.add(at)
        witness = documents[earlier[0]]
        removal = {"file": path, "row": number, "stage": "internal" if witness[0] == name else "historical"}
        removal |= {"id": row["id"]} if "id" in row else {}
        removal |= dict(zip(("match_release", "match_file", "match_row"), witness, strict=False))
        if rule.verifies:
            removal["similarity"] = similarity[earlier[0]]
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


def copies_of(rule, texts):
    """An exclusion: a function that says which of some rows it catches."""
    theirs = list(zip(*sign(rule, texts), strict=True))

    def catches(rows):
        keys, signatures = sign(rule, [row["text"] for row in rows])
        return np.any(
            [np.zeros(len(rows), bool), *(matches(rule, keys, signatures, *one)[0] for one in theirs)], axis=0
        )

    return catches


def rows_of(release):
    return [row for path in sorted(release.files) for row in release.files[path]]


def excluded_ids(status, releases, exclusions):
    """(release, id) of the rows that `exclusions` or blocks catch."""
    blocked = {
        one.name.removeprefix("block:")
        for one in status.exclusions
        if one.kind == "block" and one.is_applied and not one.lifted
    }
    exclusions = [
        *exclusions,
        *(copies_of(status.rule, [row["text"] for row in rows_of(r)]) for r in releases if r.name in blocked),
    ]
    releases = [release for release in releases if "keys" not in release.files]  # those have no rows to catch
    rows = [row for release in releases for row in rows_of(release)]
    names = [release.name for release in releases for _ in rows_of(release)]
    return {(names[at], rows[at]["id"]) for catches in exclusions for at in np.flatnonzero(catches(rows))}


def assert_removals_match(corpus, releases, exclusions=()):
    status = corpus.status()
    releases = in_order(releases, status.newest_wins)
    assert [release.name for release in status.releases] == [release.name for release in releases]
    expected, caught = expected_removals(status.rule, releases), excluded_ids(status, releases, exclusions)
    for release, entry in zip(releases, status.releases, strict=True):
        wanted = expected[release.name]
        assert corpus.removals(release.name).to_table().to_pylist() == wanted
        internal, documents = sum(row["stage"] == "internal" for row in wanted), len(rows_of(release))
        counts = (
            entry.documents,
            entry.kept + entry.excluded,
            entry.removed_internal,
            entry.removed_historical,
        )
        assert counts == (documents, documents - len(wanted), internal, len(wanted) - internal)
        if entry.has_files and not entry.owed:
            standing = {row["id"] for row in rows_of(release)} - {row["id"] for row in wanted}
            assert entry.excluded == sum((release.name, id) in caught for id in standing)
    return expected, caught


def assert_matches_oracle(corpus, releases, options=None, exclusions=()):
    """Removals, witnesses, counts and published rows are those of `releases`, ingested from scratch."""
    expected, caught = assert_removals_match(corpus, releases, exclusions)
    wanted = {}
    for release in filter(lambda release: release.publishes, releases):
        gone = {id for name, id in caught if name == release.name} | {
            row["id"] for row in expected[release.name]
        }
        wanted[f"{release.name}/_SUCCESS"] = None
        for path, rows in release.files.items():
            wanted[f"{release.name}/{path}"] = [(r["id"], r["text"]) for r in rows if r["id"] not in gone]
    files = published(corpus.url, options)
    assert_markers_are_true(files)
    assert {
        path: None if path.endswith("_SUCCESS") else rows_in(data) for path, data in files.items()
    } == wanted


def rows_in(data):
    table = pq.ParquetFile(pa.BufferReader(data)).read(use_threads=False)
    return list(zip(table["id"].to_pylist(), table["text"].to_pylist(), strict=True))
