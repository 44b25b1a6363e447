"""Without chains, only a document that was not removed is a witness."""

import random
from dataclasses import replace

import pytest

from puffer_core import Corpus, Rule
from puffer_core.summaries import ingest_lines
from tests.support.oracle import assert_matches_oracle
from tests.support.releases import make_release, text, words
from tests.support.rules import shrink
from tests.support.tasks import WAYS


def windows(count, step, seed=0, width=200):
    """Each is a near copy of its neighbours, and the first and last have nothing in common."""
    long = words(random.Random(seed), width + count * step)
    return [" ".join(long[at * step : at * step + width]) for at in range(count)]


@pytest.mark.parametrize(("chains", "kept"), [(True, range(1, 2)), (False, range(8, 15))])
def test_overlapping_windows_keep_the_whole_text(chains, kept, tmp_path):
    corpus, release = (
        Corpus(tmp_path / "corpus", rule=Rule(chains=chains)),
        make_release(tmp_path, "a", windows(40, 6)),
    )
    assert release.ingest(corpus).kept in kept
    assert_matches_oracle(corpus, [release])


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize(
    ("seed", "step", "chains"), [(0, 1, False), (1, 4, False), (2, 12, False), (3, 12, False), (4, 4, True)]
)
def test_long_chains_that_cross_files_chunks_and_releases(seed, step, chains, way, tmp_path, monkeypatch):
    shrink(monkeypatch, 40)
    rng, links = random.Random(seed), windows(240, step, seed)
    corpus = WAYS[way](tmp_path / "corpus", rule=Rule(chains=chains), fanout=2, keep_removed=seed % 2 == 1)
    if seed == 3:
        rng.shuffle(links)
    live = []
    for at, (start, stop) in enumerate([(0, 1), (1, 150), (150, 152), (152, 240)]):
        files = {
            "a.parquet": links[start : (start + stop) // 2],
            "b.parquet": links[(start + stop) // 2 : stop],
        }
        scores = {path: [float(rng.randrange(3)) for _ in texts] for path, texts in files.items()}
        live.append(make_release(tmp_path, f"r{at}", files, scores if (at, seed) == (3, 1) else None))
        live[-1].ingest(corpus)
    assert_matches_oracle(corpus, live)

    # Which links stay now changes all the way down.
    corpus.withdraw("r0")
    assert_matches_oracle(corpus, live[1:])
    corpus.reorder("r2", priority=1)
    live[2] = replace(live[2], priority=1)
    assert_matches_oracle(corpus, live[1:])
    live[0] = replace(live[0], priority=2)
    live[0].ingest(corpus)
    assert_matches_oracle(corpus, [*live[1:], live[0]])


def test_a_restored_document_displaces_a_later_one(tmp_path):
    first, second, third = windows(3, 14)
    corpus = Corpus(tmp_path / "corpus")
    releases = [
        make_release(tmp_path, name, [one]) for name, one in zip("abc", (first, second, third), strict=True)
    ]
    assert [release.ingest(corpus).kept for release in releases] == [1, 0, 1]

    report = corpus.withdraw("a")

    assert (report.restored_by_release, report.displaced_by_release) == ({"b": 1}, {"c": 1})
    assert_matches_oracle(corpus, releases[1:])


def test_the_rounds_that_a_chain_takes_do_not_grow_with_its_length(tmp_path):
    def rounds(links):
        stages, texts = [], windows(links, 14, width=200)
        corpus = Corpus(tmp_path / f"corpus-{links}", progress=lambda stage, *_: stages.append(stage))
        make_release(tmp_path, "head", texts[:1]).ingest(corpus)
        make_release(tmp_path, "rest", texts[1:]).ingest(corpus)
        assert "rescreen" not in stages
        corpus.withdraw("head")
        return stages.count("rescreen")

    assert rounds(50) <= 10
    assert rounds(2000) <= 10


def test_a_witness_that_took_much_of_a_release_is_named(tmp_path):
    header = text(0, 2000)
    pages = [text(99), *(f"{header} {text(seed, 20)}" for seed in range(1, 41)), *[text(99)] * 500]
    report = make_release(tmp_path, "a", pages).ingest(Corpus(tmp_path / "corpus"))

    witness = report.common_witness
    assert (witness.release, witness.file, witness.row) == ("a", "part.parquet", 1)
    assert 35 <= witness.removed <= 39
    assert any("all lost to one: row 1 of part.parquet in a" in line for line in ingest_lines(report))


def test_exact_copies_name_no_witness(tmp_path):
    assert (
        make_release(tmp_path, "a", [text(1)] * 100).ingest(Corpus(tmp_path / "corpus")).common_witness
        is None
    )


@pytest.mark.parametrize("chains", [False, True])
@pytest.mark.parametrize("ranked", [False, True])
@pytest.mark.parametrize("way", WAYS)
def test_many_exact_copies_of_each_link(chains, ranked, way, tmp_path, monkeypatch):
    shrink(monkeypatch, 150)
    rng, whole = random.Random(1), text("links", 400).split()
    links = [" ".join(whole[6 * at : 6 * at + 200]) for at in range(30)]
    corpus, releases = WAYS[way](tmp_path / "corpus", rule=Rule(chains=chains)), []
    for name, some in (("a", links[10:15]), ("b", links)):
        texts = rng.choices(some, k=12 * len(some))
        scores = {"part.parquet": [rng.randint(0, 3) for _ in texts]} if ranked else None
        releases.append(make_release(tmp_path, name, texts, scores))
        releases[-1].ingest(corpus)
    assert_matches_oracle(corpus, releases)
    corpus.withdraw("a")
    assert_matches_oracle(corpus, releases[1:])
