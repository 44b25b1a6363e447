"""Any Arrow strings can be signed, from any thread, in bounded memory."""

import ctypes
import mmap
import subprocess
import sys
import tracemalloc

import numpy as np
import pyarrow as pa
import pytest

from puffer_core.errors import UsageError
from puffer_core.rule import Rule
from puffer_core.signatures import open_signer
from puffer_core.threads import in_order
from tests.signatures.support import arbitrary_bytes, assert_same, awkward_texts, sign, unchecked_strings

TEXTS = awkward_texts()


@pytest.mark.parametrize(
    "convert",
    [
        tuple,
        lambda texts: pa.array(texts, pa.large_string()),
        lambda texts: pa.array(texts, pa.string_view()),
        lambda texts: pa.array(texts).dictionary_encode(),
        lambda texts: pa.array(["before", None, "it", *texts, "after"])[3:-1],
        lambda texts: pa.chunked_array([texts[:7], [], texts[7:]], pa.string()),
    ],
)
def test_every_form_of_strings_gives_the_same_keys(convert):
    np.testing.assert_array_equal(Rule().band_keys(convert(TEXTS)), sign(Rule(), TEXTS).keys)


@pytest.mark.parametrize(
    "texts", [[], pa.array([], pa.string()), pa.chunked_array([], pa.string()), pa.nulls(2)]
)
def test_no_text_is_no_error(texts):
    assert_same([Rule().band_keys(texts)], [np.zeros((len(texts), 8), np.uint64)])


@pytest.mark.parametrize("texts", ["one text", [1, 2], pa.array([1]), pa.array([b"bytes"]), ["\ud800"], 7])
def test_what_is_not_texts_is_refused(texts):
    with pytest.raises(UsageError, match="Expected"):
        Rule().band_keys(texts)


def test_bytes_under_a_null_are_ignored():
    _, offsets, data = pa.array(["cat", "dog", "cat"]).buffers()
    texts = pa.Array.from_buffers(pa.string(), 3, [pa.py_buffer(b"\x05"), offsets, data])
    assert_same(sign(Rule(), texts[1:]), sign(Rule(), [None, "cat"]))


def test_offsets_that_run_backwards_are_refused():
    offsets = pa.py_buffer(np.array([0, 9999, 3], np.int32))
    with pytest.raises(UsageError, match="malformed"):
        sign(Rule(), pa.Array.from_buffers(pa.string(), 2, [None, offsets, pa.py_buffer(b"abc")]))


@pytest.mark.parametrize("shingle", ["char", "word", "token"])
def test_arbitrary_bytes_are_never_read_past_either_end(shingle, tokenizer_file):
    rule = Rule(shingle=shingle, tokenizer=tokenizer_file if shingle == "token" else None)
    signer, page = open_signer(rule, "cpu", rule.tokenizer_json()), mmap.PAGESIZE
    memory = np.frombuffer(mmap.mmap(-1, 4 * page), np.uint8)
    for guard in (0, 3 * page):
        assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(memory.ctypes.data + guard), page, 0) == 0
    values = arbitrary_bytes(1, 200, 70) + arbitrary_bytes(2, 30, 2 * page)
    together = signer.sign(unchecked_strings(values))
    for number, value in enumerate(values):
        for start in (page, 3 * page - len(value)):
            fenced = memory[start : start + len(value)]
            fenced[:] = np.frombuffer(value, np.uint8)
            buffers = [None, pa.py_buffer(np.array([0, len(value)], np.int32)), pa.py_buffer(fenced)]
            alone = signer.sign(pa.Array.from_buffers(pa.string(), 1, buffers))
            assert_same(alone, together.part(slice(number, number + 1)))


@pytest.mark.parametrize("preset", ["default", "fineweb", "simhash"])
def test_a_huge_document_needs_little_memory(preset):
    rule, line = Rule.preset(preset), "Ünïcode 重复 and some plain words to follow. "
    expected = sign(rule, [line * 100])
    huge = pa.array([line * (100_000_000 // len(line.encode()))])
    tracemalloc.start()
    signed = sign(rule, huge)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 1_000_000
    assert_same(signed, expected)


def test_threads_share_a_signer():
    signer, texts = open_signer(Rule(), "cpu"), pa.array(TEXTS * 20)
    for signed in in_order(signer.sign, [texts] * 16, workers=4):
        assert_same(signed, sign(Rule(), texts))


def test_the_rule_and_the_search_for_a_gpu_import_nothing_heavy():
    script = (
        "import sys, puffer_core.rule, puffer_core.signatures.gpu as gpu; gpu.count_gpus();"
        "puffer_core.rule.Rule().match_chance(0.8);"
        "assert not {'numpy', 'numba', 'pyarrow', 'cupy', 'tokenizers'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
