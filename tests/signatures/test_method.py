"""The kernels compute the documented method, and it never changes."""

import hashlib
import unicodedata

import numpy as np
import pytest

from puffer_core.rule import Rule
from puffer_core.signatures import make_table
from puffer_core.signatures.normalise import CHUNK_BYTES
from puffer_core.signatures.table import TABLE_FILE
from tests.signatures import oracle
from tests.signatures.support import RULES, awkward_texts, mixed_text, sign

GOLDEN_TEXTS = [
    "cat",
    "The quick brown fox jumps over the lazy dog.",
    "重复数据删除 Tiếng Việt 한국어 Straße " * 99,
]
GOLDEN = {
    "default": (
        [16753756227792585798, 1513484807599309886, 16307573330129686073],
        "e093e91152a40c360e66d3abd4cc9f5b",
    ),
    "format 1": (
        [3182206934539146558, 695984099691056361, 1218070855074762479],
        "8651c78cb1e4e6f774b50e1235c1a882",
    ),
    "puffer": (
        [3182206934539146558, 12207118471636012514, 16434664744421419940],
        "ff114fc18daa1c73a7cc4acfc2f48f9c",
    ),
    "fineweb": (
        [11223037882113673921, 14510834301356616942, 14906339031234363627],
        "a5370e857a93814cfba92c1f271860d8",
    ),
    "nemo": (
        [12257331867459161970, 15283461874203519067, 17994109006048923946],
        "b005c76ca55c94b701de776985135aaa",
    ),
    "sedd": (
        [3182206934539146558, 5665742635314959550, 12812670902948789269],
        "1dcceb75e9e6e0448c2b17518b3dd670",
    ),
    "simhash": (
        [10155719433496203424, 12766873990035232291, 5497076965878253975],
        "477d6bdcb2b647f49e83dee58cc0fccb",
    ),
}
TABLE_DIGEST = "ec138ec1b7282d0cd07745e278208f4574a6bac92a2a0e6ee7bc9dfa5b98e9be"


def assert_follows_oracle(rule, texts):
    keys, signatures = sign(rule, texts)
    for number, text in enumerate(texts):
        assert (keys[number].tolist(), signatures[number].tolist()) == oracle.sign(text, rule), repr(text)


def golden_vector(rule):
    keys, signatures = sign(rule, GOLDEN_TEXTS)
    return keys[:, 0].tolist(), hashlib.sha256(
        keys.astype("<u8").tobytes() + signatures.tobytes()
    ).hexdigest()[:32]


def table_digest():
    with np.load(TABLE_FILE) as stored:
        return hashlib.sha256(b"".join(stored[name].tobytes() for name in sorted(stored))).hexdigest()


@pytest.mark.parametrize("name", RULES)
def test_signing_equals_the_oracle(name):
    assert_follows_oracle(RULES[name], awkward_texts())


@pytest.mark.parametrize("shingle", ["char", "word"])
def test_every_shingle_size_equals_the_oracle(shingle):
    for size in range(1, 65):
        rule = Rule(shingle=shingle, shingle_size=size, bands=2, rows=8, hashes=16)
        assert_follows_oracle(rule, [mixed_text(size, 4), mixed_text(size, 60)])


@pytest.mark.parametrize("shingle", ["char", "word"])
def test_nothing_is_lost_between_chunks(shingle):
    # SimHash of so few shingles shows the loss of any one.
    rule = Rule(method="simhash", shingle=shingle, shingle_size=2)
    middle = "i\u0307e\u0323\u0302 \u00a0 ß𠀀\u0301ab"
    texts = ["a b" + " " * (CHUNK_BYTES - shift) + middle + end for shift in range(32) for end in ("", " ")]
    texts += [
        " " * 3 * CHUNK_BYTES + "a",
        "a" + "\u3000" * CHUNK_BYTES,
        "a" + "\u0301" * 2 * CHUNK_BYTES + "b c",
    ]
    texts += ["one " + "x" * (CHUNK_BYTES * 2 + extra) + " two" for extra in range(-6, 2)]
    assert_follows_oracle(rule, texts)


@pytest.mark.parametrize("name", ["default", "format 1"])
def test_any_share_of_empty_bins_equals_the_oracle(name):
    numbers = " ".join(map(str, range(2000)))
    sizes = [*range(175, 183), *range(200, 4500, 150)]
    assert_follows_oracle(RULES[name], [*(numbers[:size] for size in sizes), mixed_text(1, 9000)])


@pytest.mark.parametrize("name", ["default", "format 1"])
def test_a_long_text_of_few_shingles_keeps_its_reserves(name):
    phrase = "over and over again, "
    texts = [f"at first {phrase * before} between {phrase * 600} at last" for before in (1, 500)]
    assert_follows_oracle(RULES[name], texts)


@pytest.mark.parametrize("name", GOLDEN)
def test_golden_vectors(name):
    """A failure here means that every stored corpus would stop matching new releases."""
    assert golden_vector(RULES.get(name) or Rule.preset(name)) == GOLDEN[name]


def test_the_table_is_pinned():
    assert table_digest() == TABLE_DIGEST


@pytest.mark.skipif(
    unicodedata.unidata_version != make_table.UNICODE_VERSION, reason="needs Python 3.11's Unicode"
)
def test_the_script_makes_the_table():
    with np.load(TABLE_FILE) as stored:
        np.testing.assert_equal(make_table.build(), dict(stored))
