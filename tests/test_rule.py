import copy
import json
import pickle
import tarfile

import msgspec
import numpy as np
import pytest

from puffer_core.errors import UsageError
from puffer_core.rule import PRESETS, Rule
from tests.stored.make import archive_path


def test_the_default_rule():
    rule = Rule()
    assert (
        rule.describe() == "MinHash of 20-character shingles, 512 3-bit hashes, 8 bands of 8, verified at 0.8"
    )
    assert (rule.needed, rule.signature_bytes, rule.bucket_limit, rule.chains) == (423, 192, 4096, False)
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
def test_the_recipes_of_other_tools_keep_whole_bytes_and_chains(name):
    rule = Rule.preset(name)
    assert (rule.bits, rule.chains) == {"default": (3, False), "simhash": (1, False)}.get(name, (8, True))


@pytest.mark.parametrize("name", PRESETS)
def test_a_rule_survives_json(name):
    rule = Rule.preset(name)
    assert msgspec.json.decode(msgspec.json.encode(rule), type=Rule) == rule
    assert Rule(**msgspec.structs.asdict(rule)) in {rule}


def test_fields_left_out_are_derived():
    assert Rule(shingle="word", shingle_size=5, bands=14, rows=8, verify=None) == Rule.preset("fineweb")
    assert Rule(bands=20, rows=13, bits=8) == Rule(bands=20, rows=13, hashes=260, bits=8, verify=0.8)
    assert Rule(bands=50, rows=13) == Rule(bands=50, rows=13, hashes=650, bits=3, chains=False)
    assert [Rule(hashes=hashes).signature_bytes for hashes in (128, 256, 257, 1024)] == [128, 256, 120, 384]
    assert Rule.from_options("sedd", bands=20).hashes == 160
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


@pytest.mark.parametrize(
    "rule", [Rule(), Rule(hashes=333, bits=2, verify=0.55), Rule(bits=8), Rule(method="simhash")]
)
def test_needed_is_the_least_agreement_that_shows_the_threshold(rule):
    assert rule.similarity(rule.needed - 1) < rule.verify <= rule.similarity(rule.needed)
    every = np.arange(rule.hashes + 1)
    assert rule.similarity(every)[-1] == 1
    np.testing.assert_array_equal(np.rint(rule.agreement(rule.similarity(every))), every)


def test_similarity_discounts_chance_only_where_hashes_are_short():
    assert Rule().similarity(np.array([64, 288, 512])).tolist() == [0, 0.5, 1]
    for rule in (Rule(bits=8, hashes=200), Rule(method="simhash")):
        assert rule.similarity(np.arange(129)).tolist() == [n / rule.hashes for n in range(129)]


def test_match_chance():
    assert Rule.preset("puffer").match_chance(0.8) == pytest.approx(1 - (1 - 0.8**8) ** 8)
    for name in PRESETS:
        chances = [Rule.preset(name).match_chance(step / 20) for step in range(21)]
        assert (chances[0], chances[-1]) == pytest.approx((0, 1), abs=1e-9)
        assert np.diff(chances).min() > -1e-9


def test_differences_name_each_field():
    assert Rule().differences(Rule()) == []
    assert Rule().differences(Rule(rows=4, verify=0.9)) == ["rows: 8, not 4", "verify: 0.8, not 0.9"]


def stored_in_format_1(kind):
    with tarfile.open(archive_path(1)) as archive:
        files = (file for file in archive if file.name.startswith(f"./{kind}/manifests/") and file.isfile())
        stored = (json.load(archive.extractfile(file)).get("body", {}) for file in files)
        return next(body["settings"]["rule"] for body in stored if "settings" in body)


@pytest.mark.parametrize("preset", ["default", "puffer", "fineweb", "sedd", "simhash"])
def test_a_preset_opens_the_format_1_corpus_that_it_made(preset):
    fields = stored_in_format_1(preset)
    stored = Rule.from_format_1(fields)
    assert msgspec.structs.asdict(stored) == fields | {
        "bits": 1 if preset == "simhash" else 8,
        "chains": True,
    }
    assert stored.differences(Rule.preset(preset)) == []


def test_only_a_field_that_was_given_can_differ():
    old = Rule.from_format_1(stored_in_format_1("default") | {"hashes": 512, "rows": 16, "verify": 0.9})
    assert old.signature_bytes == 512
    assert old.differences(Rule.from_options(threshold=0.9)) == []
    assert old.differences(Rule.from_options(threshold=0.9, hashes=512)) == []
    assert old.differences(Rule.from_options(threshold=0.9, hashes=128, bits=3, chains=False)) == [
        "hashes: 512, not 128",
        "bits: 8, not 3",
        "chains: True, not False",
    ]


def test_bands_alone_need_the_same_hashes_since_users_make_their_keys():
    assert Rule(verify=None, hashes=128).differences(Rule(verify=None)) == ["hashes: 128, not 64"]


@pytest.mark.parametrize("again", [copy.copy, copy.deepcopy, lambda rule: pickle.loads(pickle.dumps(rule))])
def test_a_copy_remembers_what_was_left_out(again):
    old = Rule(hashes=128, bits=8, chains=True)
    assert old.differences(again(Rule())) == []
    assert old.differences(again(Rule(chains=False))) == ["chains: True, not False"]
    assert again(Rule()) in {Rule(hashes=512, bits=3, chains=False)}


def test_a_stored_rule_leaves_nothing_open():
    stored = msgspec.json.decode(msgspec.json.encode(Rule()), type=Rule)
    assert stored.differences(Rule(chains=True)) == ["chains: False, not True"]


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
        ({"bits": 5}, "bits must be from 1 to 4, or 8"),
        ({"bits": True}, "bits must be"),
        ({"bits": 2, "verify": None}, "stores no signature"),
        ({"bits": 8, "method": "simhash"}, "leave bits out"),
        ({"chains": "no"}, "true or false"),
        ({"chains": False, "preset": "puffer"}, "always has chains"),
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
