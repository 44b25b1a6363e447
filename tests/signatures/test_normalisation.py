"""What must not change a key, and what must."""

import unicodedata

import numpy as np
import pytest

from puffer_core.rule import Rule
from tests.signatures.support import assert_same, mixed_text, sign

CHANGES = {
    "upper": str.upper,
    "lower": str.lower,
    "title": str.title,
    "casefold": str.casefold,
    "NFC": lambda text: unicodedata.normalize("NFC", text),
    "NFD": lambda text: unicodedata.normalize("NFD", text),
    "rewrapped": lambda text: "\u2003\n" + "\r\n\u00a0\t".join(text.split()) + "\u3000 ",
}


@pytest.fixture(params=["char", "word", "token"])
def rule(request, tokenizer_file):
    return Rule(tokenizer=tokenizer_file) if request.param == "token" else Rule(shingle=request.param)


@pytest.fixture(scope="module")
def changeable_letters():
    """Those of Unicode 3.2, which every Python knows, so that a newer one adds none that the table lacks."""

    def is_old(text):
        return all(unicodedata.ucd_3_2_0.category(letter) != "Cn" for letter in text)

    letters = (chr(point) for point in range(0x30000) if is_old(chr(point)) and not 0xD800 <= point < 0xE000)
    forms = ((letter, {change(letter) for change in list(CHANGES.values())[:-1]}) for letter in letters)
    return [letter for letter, changed in forms if changed != {letter} and is_old("".join(changed))]


@pytest.mark.parametrize("change", CHANGES)
def test_case_whitespace_and_composition_change_nothing(rule, change):
    # Without U+0345, the one mark whose capital is a letter; docs/signatures.md has the exception.
    texts = [mixed_text(seed, 40).replace("ᾷ", "") for seed in range(60)]
    assert_same(sign(rule, [CHANGES[change](text) for text in texts]), sign(rule, texts))


def test_every_letter_equals_its_other_forms(rule, changeable_letters):
    texts = [f"a{letter}b" for letter in changeable_letters]
    expected = sign(rule, texts)
    for change in (str.upper, str.lower, CHANGES["NFC"], CHANGES["NFD"]):
        assert_same(sign(rule, [change(text) for text in texts]), expected)


@pytest.mark.parametrize(
    "forms",
    [
        ["Straße", "STRASSE", "STRAẞE"],
        ["οδος", "οδοσ", "ΟΔΟΣ"],
        ["İzmir ılık", "İZMİR ILIK", "izmir ilik", "I\u0307zmir ılık"],
        ["ệ", "e\u0323\u0302", "e\u0302\u0323", "ê\u0323", "ẹ\u0302"],
        ["q\u0323\u0307", "q\u0307\u0323"],
        ["한", "하\u11ab", "\u1112\u1161\u11ab"],
        ["ガ", "カ\u3099"],
        ["\u0958", "क\u093c"],
        ["ொ", "\u0bc6\u0bbe"],
        ["oﬃce", "OFFICE"],
    ],
)
def test_forms_of_one_text_share_their_keys(rule, forms):
    assert len(np.unique(sign(rule, forms).keys, axis=0)) == 1


def test_marks_tell_texts_apart(rule):
    words = "ma má mà mả mã mạ żal zal ไม ไม่ ไม้ ปู ปี ป่า ป้า"
    words += " कल काल किल कील कुल عَلِمَ عِلْم عَلَم か が は ば ぱ 가 각 간 거"
    texts = [*words.split(), "a b", "ab", "a, b", "\u0301", "\u0300", "\x00", "\x00\x00", "\x00a", "a"]
    assert len(np.unique(sign(rule, texts).keys[:, 0])) == len(texts)


def test_only_blank_texts_have_no_keys(rule):
    spaces = [chr(point) for point in range(0x3001) if chr(point).isspace()]
    blank = sign(rule, [None, "", *spaces, "".join(spaces) * 200])
    assert not blank.keys.any()
    assert not blank.signatures.any()
    assert sign(rule, [".", "\x00", "\u0301", " \u0301", "\u200b"]).keys.all()


def test_all_distinct_letters_stay_distinct():
    letters = [
        chr(point) for point in range(0x21, 0x30000) if unicodedata.ucd_3_2_0.category(chr(point)) == "Lo"
    ]
    distinct = {unicodedata.normalize("NFD", letter) for letter in letters}
    assert len(np.unique(Rule.preset("puffer").band_keys(letters)[:, 0])) == len(distinct)


@pytest.mark.parametrize("first", [0x4E00, 0x0E01, 0x3041], ids=["Chinese", "Thai", "kana"])
def test_word_shingles_find_near_copies_without_spaces(first):
    chance = np.random.default_rng(first)
    text, other = ("".join(map(chr, first + chance.integers(0, 40, 600))) for _ in range(2))
    original, edited, unrelated = Rule.preset("fineweb").band_keys([text, text[:300] + text[303:], other])
    assert (original == edited).any()
    assert not (original == unrelated).any()
