"""Keys and signatures behave as the theory says."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest

from puffer_core.rule import Rule
from puffer_core.signatures import open_signer
from tests.signatures.support import RULES, sign, unpacked

PAIRS = 3000
SCRIPTS = {"Latin": (ord("a"), 26), "CJK": (0x4E00, 3000)}


def similar_pairs(rule, script, shingles, similarity, pairs=PAIRS):
    """Random texts that overlap in a known number of shingles, and their exact Jaccard similarity."""
    first, letters = SCRIPTS[script]
    shift = round(shingles * (1 - similarity) / (1 + similarity))
    step = 7 if rule.shingle == "word" and script == "Latin" else 1
    length = (shingles + rule.shingle_size - 1) * step
    points = np.random.default_rng(shingles + shift).integers(
        first, first + letters, (pairs, length + shift * step)
    )
    if step > 1:
        points[:, step - 1 :: step] = ord(" ")
    sides = points[:, :length], points[:, shift * step :]
    texts = [side.astype(np.uint32).view(f"U{length}").ravel().tolist() for side in sides]
    return *texts, (shingles - shift) / (shingles + shift)


def assert_rate(hits, expected, slack=0.0):
    assert abs(hits.mean() - expected) <= 4 * np.sqrt(expected * (1 - expected) / hits.size) + slack


@pytest.mark.parametrize("script", SCRIPTS)
@pytest.mark.parametrize("shingles", [12, 100, 400, 1500])
@pytest.mark.parametrize("preset", ["puffer", "default", "fineweb"])
def test_bands_collide_along_the_s_curve(preset, shingles, script):
    rule = Rule.preset(preset)
    for wanted in (0.5, 0.7, 0.8, 0.9):
        left, right, similarity = similar_pairs(
            rule, script, shingles, wanted, PAIRS if shingles < 1000 else 1000
        )
        shared = rule.band_keys(left) == rule.band_keys(right)
        # The slack is for bins that sample without replacement, which steepens the curve a little.
        assert_rate(shared.any(axis=1), 1 - (1 - similarity**rule.rows) ** rule.bands, slack=0.01)


@pytest.mark.parametrize("script", SCRIPTS)
@pytest.mark.parametrize("shingles", [3, 12, 100, 400, 1500])
@pytest.mark.parametrize("name", ["default", "format 1"])
def test_agreement_is_unbiased_and_no_noisier_than_classic_minhash(name, shingles, script):
    rule = RULES[name]
    left, right, similarity = similar_pairs(rule, script, shingles, 0.6)
    agree = unpacked(rule, sign(rule, left).signatures) == unpacked(rule, sign(rule, right).signatures)
    expected = similarity + (1 - similarity) / 2**rule.bits
    assert_rate(agree, expected)
    assert agree.mean(axis=1).var() <= 1.1 * expected * (1 - expected) / rule.hashes
    assert rule.similarity(agree.sum(axis=1)).mean() == pytest.approx(similarity, abs=0.005)


@pytest.mark.parametrize("characters", [100, 500, 2000])
def test_distinct_texts_on_one_template_do_not_match(characters):
    """Every pair is at Jaccard 0.65, where 128 whole hashes lose a tenth of so many texts."""
    chance, count = np.random.default_rng(characters), 10_000
    letters = chance.integers(ord("a"), ord("z") + 1, (count + 1, characters), np.uint8)
    common = round((characters - 19) * 2 * 0.65 / 1.65) + 19
    template, *own = (row.tobytes().decode() for row in letters)
    # What follows the template must differ at once, or a few pairs would be more alike.
    texts = [template[:common] + chr(0x4E00 + number) + text[common + 1 :] for number, text in enumerate(own)]
    signatures, numbers = sign(Rule(), texts).signatures, np.arange(count)
    found, _ = open_signer(Rule(), "cpu").first_matches(signatures, signatures, numbers * 0, numbers)
    assert (found >= 0).sum() == 0


@pytest.mark.parametrize("wanted", [0.76, 0.8, 0.84])
@pytest.mark.parametrize(("name", "shingles"), [("default", 30), ("format 1", 3000)])
def test_match_chance_is_what_happens(name, shingles, wanted):
    """On texts whose hashes are nearly independent. In between, they are a little sharper than that."""
    rule = RULES[name]
    left, right, similarity = similar_pairs(rule, "Latin", shingles, wanted)
    ours, theirs = sign(rule, left), sign(rule, right)
    verified = (unpacked(rule, ours.signatures) == unpacked(rule, theirs.signatures)).sum(
        axis=1
    ) >= rule.needed
    assert_rate((ours.keys == theirs.keys).any(axis=1) & verified, rule.match_chance(similarity))


@pytest.mark.parametrize("preset", ["default", "puffer"])
def test_five_million_short_texts_share_no_key(preset):
    keys = np.concatenate(
        [
            Rule.preset(preset).band_keys(pc.cast(pa.array(numbers), pa.string()))[:, ::7]
            for numbers in np.split(np.arange(5_000_000), 50)
        ]
    )
    for band in keys.T:
        assert np.diff(np.sort(band)).all()


@pytest.mark.parametrize("preset", ["default", "fineweb", "simhash"])
def test_keys_of_single_words_are_uniform_and_distinct(preset):
    keys = Rule.preset(preset).band_keys([f"w{number}" for number in range(200_000)])
    for bit in range(64):
        assert_rate(keys >> np.uint64(bit) & np.uint64(1), 0.5)
    assert np.diff(np.sort(keys.sum(axis=1))).all()
    if preset != "simhash":  # whose bands are 32 bits long
        assert np.diff(np.sort(keys, axis=None)).all()


@pytest.mark.parametrize("distance", [0, 3, 7])
def test_simhash_finds_exactly_the_pairs_within_its_distance(distance):
    rule, chance = Rule(method="simhash", distance=distance), np.random.default_rng(distance)
    words = np.tile(np.arange(401), (300, 1))
    for row in words:
        row[chance.integers(0, 401, chance.integers(0, 12))] = chance.integers(1000, 10**6)
    keys, signatures = sign(rule, [" ".join(map(str, row)) for row in words])
    close = np.bitwise_count(signatures[:, None] ^ signatures).sum(axis=2) <= distance
    assert 0.001 < np.tril(close, -1).mean() < 0.45
    assert (keys[:, None] == keys).any(axis=2)[close].all()

    numbers = np.arange(len(keys))
    found, _ = open_signer(rule, "cpu").first_matches(signatures, signatures, numbers * 0, numbers)
    earlier = np.tril(close, -1)
    np.testing.assert_array_equal(found, np.where(earlier.any(axis=1), earlier.argmax(axis=1), -1))


def test_simhash_distance_follows_the_angle():
    rule = Rule(method="simhash")
    left, right, similarity = similar_pairs(rule, "Latin", 301, 0.8, pairs=500)
    different = np.unpackbits(sign(rule, left).signatures ^ sign(rule, right).signatures)
    assert_rate(different, np.arccos(2 * similarity / (1 + similarity)) / np.pi)
