import pytest

from puffer_core import Rule
from puffer_core.reports.similarity import ExactSimilarity
from tests.signatures import oracle
from tests.signatures.support import mixed_text, sign
from tests.support.releases import text


@pytest.mark.parametrize(
    ("rule", "first", "second", "expected"),
    [
        (Rule(shingle_size=2), "abcd", "abce", 2 / 4),
        (Rule(shingle_size=2), "abab", "ba", 1 / 2),
        (Rule(), "short", "SHORT\n", 1),
        (Rule(), "short", "shorter", 0),
        (Rule(), " ", " ", 0),
        (Rule(), "Straße  café", "STRASSE\u00a0cafe\u0301", 1),
        (Rule(shingle="word", shingle_size=2), "a b c", "a b d", 1 / 3),
        (Rule(shingle="word", shingle_size=2), "重复数据", "重复数字", 2 / 4),
        (Rule(shingle="word", shingle_size=2), "ab c", "ac b", 0),
        (Rule(shingle_size=2), "\u0130z \u0301", "i\u0307z  \u0301 ", 1),
        (Rule(), "a", "a\0", 0),
        (Rule(), " ", "", 0),
        (Rule(method="simhash"), "a a b", "a b b", 4 / 5),
    ],
)
def test_worked_examples(rule, first, second, expected):
    assert ExactSimilarity(rule)(first, second) == pytest.approx(expected)


@pytest.mark.parametrize(("shingle", "items"), [("char", oracle.units), ("word", oracle.words)])
def test_shingles_are_those_that_signatures_sketch(shingle, items):
    exact = ExactSimilarity(Rule(shingle=shingle, shingle_size=3))
    for seed in range(30):
        first = "a" + mixed_text(seed, 80)
        second = first[: len(first) // 2] + mixed_text(seed + 100, 20)
        ours, theirs = (set(zip(one, one[1:], one[2:], strict=False)) for one in map(items, (first, second)))
        assert exact(first, second) == len(ours & theirs) / len(ours | theirs)


def test_token_signatures_estimate_the_exact_similarity(tokenizer_file):
    rule = Rule(tokenizer=tokenizer_file, hashes=1024, bits=8)
    texts = [text(1, 400), f"{text(1, 300).upper()} {text(2, 100)}"]
    first, second = sign(rule, texts).signatures
    assert ExactSimilarity(rule, rule.tokenizer_json())(*texts) == pytest.approx(
        (first == second).mean(), abs=0.05
    )
