"""Ingest against the brute-force oracle."""

import random

import numpy as np
import pyarrow as pa
import pytest

from puffer_core import Corpus, Rule
from puffer_core.signatures import Signed
from puffer_core.signatures.cpu import CpuSigner
from tests.support.oracle import assert_matches_oracle
from tests.support.releases import Texts, make_release
from tests.support.rules import KINDS, rule_of, shrink


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("kind", KINDS)
def test_any_cut_equals_the_oracle_before_and_after_a_withdrawal(kind, seed, tmp_path, monkeypatch):
    rng, texts = random.Random(f"{kind}{seed}"), Texts(f"{kind}{seed}")
    if seed % 2:
        shrink(monkeypatch, rng.choice([7, 20]))
    corpus = Corpus(tmp_path / "corpus", rule=rule_of(kind, tmp_path), fanout=rng.choice([2, 3, 16]))
    releases = [
        texts.release(tmp_path, f"r{at}", ranked=rng.random() < 0.4) for at in range(rng.randint(3, 6))
    ]
    for release in releases:
        release.ingest(corpus, workers=rng.randint(1, 4))
    assert_matches_oracle(corpus, releases)
    assert sum(entry.kept < entry.documents for entry in corpus.status().releases) >= 1

    corpus.withdraw(releases.pop(rng.randrange(2)).name, workers=rng.randint(1, 4))
    assert_matches_oracle(corpus, releases)


@pytest.mark.parametrize("preset", ["default", "puffer"])
def test_the_kept_set_does_not_depend_on_how_the_stream_is_cut(preset, tmp_path):
    texts = Texts(1)
    stream = [texts.next() for _ in range(3000)]

    def removed(cuts, fanout):
        corpus = Corpus(tmp_path / f"corpus-{len(cuts)}", rule=Rule.preset(preset), fanout=fanout)
        found = []
        for start, stop in zip([0, *cuts], [*cuts, len(stream)], strict=True):
            make_release(tmp_path, f"r{start}", stream[start:stop]).ingest(corpus)
            found += [start + row for row in corpus.removals(f"r{start}").to_table()["row"].to_pylist()]
        return found

    from_scratch = removed([], 16)
    assert 1000 < len(from_scratch) < 2500
    assert removed([1500], 2) == from_scratch
    assert removed(sorted(random.Random(2).sample(range(1, 3000), 9)), 3) == from_scratch


@pytest.fixture
def one_bucket(monkeypatch):
    """Texts "FAMILY VARIANT" all share their band keys; only those of one family verify."""

    def sign(self, texts):
        signatures = np.empty((len(texts), self.rule.signature_bytes), np.uint8)
        for row, text in enumerate(texts.to_pylist()):
            family, variant = map(int, text.split())
            signatures[row] = np.random.default_rng(family).integers(0, 256, signatures.shape[1])
            signatures[row, :2] = divmod(variant, 256)
        return Signed(np.full((len(texts), 8), 7, np.uint64), signatures)

    monkeypatch.setattr(CpuSigner, "sign", sign)


def witnesses(corpus, release):
    rows = corpus.removals(release).to_table().to_pylist()
    return {row["row"]: (row["match_release"], row["match_row"]) for row in rows}


@pytest.mark.usefixtures("one_bucket")
@pytest.mark.parametrize("cuts", [[4], [2, 2], [1, 1, 1, 1], [1, 3], [3, 1]])
def test_every_holder_of_a_key_is_a_candidate(cuts, tmp_path):
    """Of four documents in one bucket, only the first and third and the second and fourth are alike."""
    corpus, stream = Corpus(tmp_path / "corpus", fanout=2), iter(["1 0", "2 0", "1 1", "2 1"])
    releases = [
        make_release(tmp_path, f"r{at}", [next(stream) for _ in range(n)]) for at, n in enumerate(cuts)
    ]
    assert sum(release.ingest(corpus).kept for release in releases) == 2
    assert_matches_oracle(corpus, releases)


@pytest.mark.usefixtures("one_bucket")
@pytest.mark.parametrize("most", [None, 9])
def test_a_deep_bucket_is_exact_below_the_limit(most, tmp_path, monkeypatch):
    if most:
        shrink(monkeypatch, most)
    rng, corpus = random.Random(3), Corpus(tmp_path / "corpus", rule=Rule(bucket_limit=None), fanout=2)
    releases = [
        make_release(tmp_path, f"r{at}", [f"{rng.randrange(150)} {rng.randrange(2)}" for _ in range(90)])
        for at in range(3)
    ]
    assert [release.ingest(corpus).crowded_keys for release in releases] == [0, 0, 0]
    assert_matches_oracle(corpus, releases)


@pytest.mark.usefixtures("one_bucket")
def test_past_the_limit_pairs_are_missed_but_never_invented_and_copies_still_match(tmp_path):
    corpus = Corpus(tmp_path / "corpus", rule=Rule(bucket_limit=3))
    # Copies do not count towards the limit, so family 3 is within it and family 4 is not.
    first = ["1 0", "1 0", "1 0", "2 0", "3 0", "4 0", "3 1", "4 1", "4 0"]
    report = make_release(tmp_path, "a", first).ingest(corpus)
    assert witnesses(corpus, "a") == {1: ("a", 0), 2: ("a", 0), 6: ("a", 4), 8: ("a", 5)}
    assert report.crowded_keys == 8

    make_release(tmp_path, "b", ["1 0", "5 0"]).ingest(corpus)
    report = make_release(tmp_path, "c", ["3 2", "5 1", "4 1"]).ingest(corpus)
    assert witnesses(corpus, "c") == {0: ("a", 4), 2: ("a", 7)}
    assert report.crowded_keys == 8


def key_oracle(batches):
    first_holders, found = {}, []
    for release, keys in enumerate(batches):
        own = {}
        for row, bands in enumerate(keys.tolist()):
            held = [(band, key) for band, key in enumerate(bands) if key]
            internal = [own[key] for key in held if key in own]
            if earlier := internal or [first_holders[key] for key in held if key in first_holders]:
                found.append((str(release), row, *min(earlier)))
            for key in held:
                own.setdefault(key, (str(release), row))
        first_holders = own | first_holders
    return found


@pytest.mark.parametrize("largest", [40_000, 2**64 - 1])
def test_keys_from_elsewhere_equal_a_dictionary(largest, tmp_path, monkeypatch):
    shrink(monkeypatch, 2000)
    rng = np.random.default_rng(4)
    pool = np.append(rng.integers(0, largest, 200_000, np.uint64, endpoint=True), np.zeros(20_000, np.uint64))
    batches = [rng.choice(pool, (rows, 8)) for rows in (3000, 0, 5000, 1, 40, 4000)]
    corpus = Corpus(tmp_path / "corpus", rule=Rule.preset("puffer"), fanout=2)
    for number, keys in enumerate(batches):
        corpus.ingest_keys(iter(np.array_split(keys, 3)) if number % 2 else keys, release=str(number))

    def removals():
        tables = {r.name: corpus.removals(r.name).to_table().to_pylist() for r in corpus.status().releases}
        return [
            (name, r["row"], r["match_release"], r["match_row"])
            for name, rows in tables.items()
            for r in rows
        ]

    assert removals() == key_oracle(batches)
    corpus.withdraw("0")
    assert removals() == key_oracle([batches[0][:0], *batches[1:]])


def test_keys_and_texts_meet_in_one_corpus(tmp_path):
    rule, texts = Rule.preset("puffer"), Texts(5)
    stream = [texts.next() for _ in range(50)]
    corpus = Corpus(tmp_path / "corpus", rule=rule)
    corpus.ingest_keys(rule.band_keys(pa.array(stream)), release="keys")
    report = make_release(tmp_path, "texts", stream).ingest(corpus)
    assert report.kept == report.empty == sum(not (one or "").strip() for one in stream)
