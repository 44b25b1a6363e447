import msgspec
import numpy as np
import pytest

from puffer_core.errors import UsageError
from puffer_core.rule import PRESETS, Rule


def test_the_default_rule():
    rule = Rule()
    assert rule.describe() == "MinHash of 20-character shingles, 128 hashes, 8 bands of 8, verified at 0.8"
    assert (rule.needed, rule.signature_bytes, rule.bucket_limit) == (103, 128, 4096)
    assert rule == Rule.preset("default") == Rule.from_options() == Rule.from_options(threshold=0.8)


@pytest.mark.parametrize(
    ("name", "shape"),
    [
        ("puffer", ("char", 20, 64, 8, 8, None, None)),
        ("fineweb", ("word", 5, 112, 14, 8, None, None)),
        ("nemo", ("char", 24, 260, 20, 13, None, None)),
        ("sedd", ("char", 5, 128, 16, 8, 0.8, None)),
        ("bpe", ("token", 3, 200, 20, 10, 0.9, 4096)),
        ("simhash", ("word", 1, 128, 4, 32, 125 / 128, None)),
    ],
)
def test_presets_have_their_published_shapes(name, shape):
    assert msgspec.structs.astuple(Rule.preset(name))[1:8] == shape


@pytest.mark.parametrize("name", PRESETS)
def test_a_rule_survives_json(name):
    rule = Rule.preset(name)
    assert msgspec.json.decode(msgspec.json.encode(rule), type=Rule) == rule
    assert Rule(**msgspec.structs.asdict(rule)) in {rule}


def test_fields_left_out_are_derived():
    assert Rule(shingle="word", shingle_size=5, bands=14, rows=8, verify=None) == Rule.preset("fineweb")
    assert Rule(bands=20, rows=13) == Rule(bands=20, rows=13, hashes=260, verify=0.8)
    assert Rule(method="simhash", distance=6).bands == 7
    assert Rule.from_options("fineweb", bands=20).hashes == 160
    assert Rule.from_options("bpe", tokenizer="mine.json").tokenizer == "mine.json"
    assert Rule.from_options("bpe", shingle="word").tokenizer is None


@pytest.mark.parametrize(("verify", "hashes", "needed"), [(0.55, 200, 110), (0.9, 200, 180), (1, 128, 128)])
def test_needed_is_not_moved_by_rounding(verify, hashes, needed):
    assert Rule(verify=verify, hashes=hashes).needed == needed


@pytest.mark.parametrize("threshold", np.arange(30, 96, 5) / 100)
def test_a_threshold_separates_similarities_around_it(threshold):
    rule = Rule.from_options(threshold=threshold)
    assert rule.verify == threshold
    assert rule.match_chance(threshold - 0.12) < 0.01
    assert rule.match_chance(min(1, threshold + 0.12)) > 0.95


def test_match_chance():
    assert Rule.preset("puffer").match_chance(0.8) == pytest.approx(1 - (1 - 0.8**8) ** 8)
    for name in PRESETS:
        chances = [Rule.preset(name).match_chance(step / 20) for step in range(21)]
        assert (chances[0], chances[-1]) == pytest.approx((0, 1), abs=1e-9)
        assert np.diff(chances).min() > -1e-9


def test_differences_name_each_field():
    assert Rule().differences(Rule()) == []
    assert Rule().differences(Rule(rows=4, verify=0.9)) == ["rows: 8, not 4", "verify: 0.8, not 0.9"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"preset": "fast"}, "preset must be one of default"),
        ({"colour": 1}, "a rule option"),
        ({"method": "exact"}, "method must be"),
        ({"shingle": "line"}, "shingle must be"),
        ({"shingle_size": 0}, "shingle_size"),
        ({"shingle_size": 2.5}, "whole number"),
        ({"bands": True}, "whole number"),
        ({"bands": 100, "rows": 100}, "bands x rows"),
        ({"hashes": 63}, "for 8 bands of 8"),
        ({"verify": 80}, "verify"),
        ({"verify": float("nan")}, "verify"),
        ({"bucket_limit": 0}, "bucket_limit"),
        ({"shingle": "token"}, "need a tokenizer"),
        ({"shingle": "word", "tokenizer": "gpt2"}, "only for token"),
        ({"distance": 3}, "only for SimHash"),
        ({"method": "simhash", "distance": 8}, "from 0 to 7"),
        ({"method": "simhash", "verify": None}, "leave verify out"),
        ({"preset": "simhash", "threshold": 0.9}, "not a threshold"),
        ({"threshold": 0.1}, "threshold must be"),
        ({"threshold": 0.9, "bands": 4}, "chooses bands"),
    ],
)
def test_a_bad_rule_names_its_fault(options, message):
    with pytest.raises(UsageError, match=message):
        Rule.from_options(**options)
