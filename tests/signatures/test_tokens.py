import json
import sys
import unicodedata
from itertools import pairwise

import pyarrow as pa
import pytest

from puffer_core.errors import UsageError
from puffer_core.rule import Rule
from puffer_core.signatures import open_signer, tokens
from puffer_core.signatures.buffers import utf8_buffers
from puffer_core.signatures.spelling import MAX_GROWTH, spell
from tests.signatures import oracle
from tests.signatures.support import PHRASES, assert_same, awkward_texts, sign

tokenizers = pytest.importorskip("tokenizers")


def spelled(texts):
    data, offsets = spell(utf8_buffers(pa.array(texts, pa.string())))
    return [data[start:stop].tobytes().decode() for start, stop in pairwise(offsets)]


def test_the_tokenizer_sees_folded_composed_text():
    texts = [
        f"\n{one}{gap}{two}\t" for one in PHRASES for two in PHRASES for gap in (" .", "  and then some ")
    ]
    expected = [unicodedata.normalize("NFC", oracle.folded(text).replace("i\u0307", "i")) for text in texts]
    assert spelled(texts) == expected


def test_no_text_grows_past_its_buffer():
    letters = [chr(point) for point in range(0x30000) if not 0xD800 <= point < 0xE000]
    for texts in (letters, [letter + "\u0344" for letter in letters], ["a" + "\u0344" * 5000]):
        for text, result in zip(texts, spelled(texts), strict=True):
            assert len(result.encode()) <= MAX_GROWTH * len(text.encode())


@pytest.mark.parametrize("method", ["minhash", "simhash"])
def test_token_shingles_equal_the_oracle(method, tokenizer_file):
    rule, texts = Rule(method=method, tokenizer=tokenizer_file), awkward_texts()
    tokenizer = tokenizers.Tokenizer.from_file(tokenizer_file).compile()
    keys, signatures = sign(rule, texts)
    for number, text in enumerate(spelled(texts)):
        expected = oracle.sign_items(oracle.widened(tokenizer.encode(text).ids), rule)
        assert (keys[number].tolist(), signatures[number].tolist()) == expected


@pytest.mark.parametrize("phrase", ["the quick brown fox ", "\u4e01\u4e02\u4e03"])
def test_long_texts_are_cut_between_words_or_characters(tokenizer_file, phrase):
    tokenizer = tokenizers.Tokenizer.from_file(tokenizer_file).compile()
    text = (phrase * (tokens.PIECE_BYTES // len(phrase.encode()) + 10)).strip()
    in_pieces = tokens.tokenise(utf8_buffers(pa.array([text])), tokenizer)
    assert in_pieces.data.tolist() == tokenizer.encode(text, add_special_tokens=False).ids


def test_truncation_padding_and_dropout_are_switched_off(tokenizer_file):
    definition = json.loads(tokenizer_file.read_text())
    definition["truncation"] = {
        "max_length": 4,
        "stride": 0,
        "strategy": "LongestFirst",
        "direction": "Right",
    }
    definition["model"]["dropout"] = 0.5
    rule, texts = Rule(tokenizer=tokenizer_file), awkward_texts()
    assert_same(open_signer(rule, "cpu", json.dumps(definition)).sign(pa.array(texts)), sign(rule, texts))


def test_a_stored_definition_needs_no_file(tokenizer_file):
    definition = Rule(tokenizer=tokenizer_file.parent).tokenizer_json()
    signer = open_signer(Rule(tokenizer="gone.json"), "cpu", definition)
    assert_same(signer.sign(pa.array(PHRASES)), sign(Rule(tokenizer=tokenizer_file), PHRASES))


@pytest.mark.parametrize(
    ("content", "message"), [(None, "Cannot read"), ("{}", "not a Hugging"), ("[", "not a")]
)
def test_a_bad_tokenizer_file_is_a_usage_error(content, message, tmp_path):
    if content:
        (tmp_path / "t.json").write_text(content)
    with pytest.raises(UsageError, match=message):
        Rule(tokenizer=tmp_path / "t.json").tokenizer_json()


def test_a_missing_library_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "tokenizers", None)
    with pytest.raises(UsageError, match=r"\[tokens\]"):
        Rule(tokenizer="some/name").tokenizer_json()
