"""The kernels against Python's own decoders, on arbitrary bytes."""

import codecs
import json
import math

import numpy as np
import pyarrow as pa
from hypothesis import given, settings
from hypothesis import strategies as st

from puffer_core.documents.arrays import binaries
from puffer_core.documents.columns import Columns
from puffer_core.documents.json.fields import JsonFields
from puffer_core.documents.json.lines import LineSplitter

seeded = settings(derandomize=True, deadline=None, max_examples=200, database=None)
NAMES = ("m.t", "i", "q")
ABSENT = object()

texts = st.text(st.characters() | st.sampled_from('\ud83d\ude00"\\\n\0\u2028/'), max_size=50)
scalars = st.none() | st.booleans() | st.integers() | st.floats() | texts
keys = st.sampled_from(["m", "t", "m.t", "i", "q", "", "m.", "é"])
values = st.recursive(scalars, lambda inner: st.lists(inner) | st.dictionaries(keys, inner), max_leaves=8)


def lookup(fields: object, name: str) -> object:
    if not isinstance(fields, dict):
        return ABSENT
    parent, dot, child = name.partition(".")
    return fields[name] if name in fields else lookup(fields.get(parent), child) if dot else ABSENT


def plain_text(value: object) -> object:
    """Lists of strings, at any depth, are joined. No other value here is a message."""
    if not isinstance(value, list):
        return value
    parts = [plain_text(item) for item in value]
    if not all(isinstance(part, str | None) for part in parts):
        return value
    return "\n".join(filter(None, parts)) or None


def expected(line: bytes) -> tuple[bytes | None, object, float] | None:
    try:
        fields = json.loads(line.decode("utf-8-sig"))
    except ValueError:
        return None
    text, id, score = (None if (value := lookup(fields, name)) is ABSENT else value for name in NAMES)
    text = plain_text(text)
    if not (
        isinstance(fields, dict) and isinstance(text, str | None) and isinstance(score, int | float | None)
    ):
        return None
    text = None if text is None else text.encode(errors="surrogatepass")
    return text, id, math.nan if score is None else float(score)


def check(lines: list[bytes]) -> None:
    fields = JsonFields(binaries([b'"padding', *lines])[1:], Columns(*NAMES))
    texts = fields.texts.view(pa.large_binary()).to_pylist()
    ids = [None] * len(lines) if fields.ids() is None else fields.ids().to_pylist()
    for row, (line, text, id, score) in enumerate(zip(lines, texts, ids, fields.scores(), strict=True)):
        oracle = expected(line)
        assert (row in fields.problems) == (oracle is None), line
        wanted_text, wanted_id, wanted_score = oracle or (None, None, math.nan)
        assert (text or None) == (wanted_text or None), line
        assert score == wanted_score or (math.isnan(score) and math.isnan(wanted_score)), line
        if isinstance(wanted_id, str):
            raw = wanted_id.encode(errors="surrogatepass")
            assert id in (wanted_id, raw.hex()), line
        else:
            assert json.dumps(json.loads("null" if id is None else str(id))) == json.dumps(wanted_id), line


@seeded
@given(st.lists(st.dictionaries(keys, values), max_size=4), st.booleans(), st.sampled_from([None, 0]))
def test_any_object_is_read_as_json_reads_it(objects, ensure_ascii, indent):
    dumped = (json.dumps(fields, ensure_ascii=ensure_ascii, indent=indent) for fields in objects)
    check([line.encode(errors="surrogatepass") for line in dumped])


def test_damaged_lines_are_judged_as_json_judges_them():
    sound = [
        rb'{"m": {"x": [1, {"t": 2}, []], '
        rb'"t": "a long text \ud83d\ude00 \u00e9\n\ud800 that fills a vector"}, "q": -1.5e+3}',
        rb'{"i":{"a":[{}]},"m":{"t":"first"},"m":{"u":null},"q":true,"q":NaN,"z":-Infinity}',
        '\ufeff {"m.t":"文é🙂","m":{"t":5},"i":9223372036854775807,"\\u0071":0} \r\n'.encode(),
    ]
    alphabet = [*(bytes([byte]) for byte in b'{}[]",:\\u0d8eE-+. \t\r\n\0\x7f\x80\xc3\xed\xff19aft'), b""]
    random, lines = np.random.default_rng(0), []
    for _ in range(30_000):
        line = bytearray(sound[random.integers(len(sound))])
        for at in random.integers(len(line), size=random.integers(3)):
            line[at : at + random.integers(3)] = alphabet[random.integers(len(alphabet))]
        lines.append(bytes(line))
    check(lines + [line[:size] for line in sound for size in range(len(line))])


@seeded
@given(st.lists(st.binary(max_size=80).map(lambda tail: b'{"m.t":"' + tail) | st.binary(), max_size=5))
def test_arbitrary_bytes_are_judged_as_json_judges_them(lines):
    check(lines)


@seeded
@given(
    st.lists(
        st.sampled_from([b"\n", b"\r", b" ", b"\t", b"\0", codecs.BOM_UTF8]) | st.binary(max_size=3)
    ).map(b"".join),
    st.integers(1, 9),
    st.integers(1, 20),
)
def test_lines_are_the_same_however_the_bytes_arrive(data, piece_bytes, step_bytes):
    pieces = [data[at : at + piece_bytes] for at in range(0, len(data), piece_bytes)]
    *ended, last = data.split(b"\n")
    oracle = [
        {"raw": line, "line": number}
        for number, line in enumerate([*(line + b"\n" for line in ended), last], 1)
        if line.removeprefix(codecs.BOM_UTF8).strip(b" \t\r\n")
    ]
    assert [
        row for lines in LineSplitter("a").split(pieces, step_bytes) for row in lines.to_pylist()
    ] == oracle
