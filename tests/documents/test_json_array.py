import codecs
import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from puffer_core.documents.json.elements import ElementSplitter
from puffer_core.errors import InputError
from puffer_core.sizes import SIZES
from tests.documents.support import COMPRESS, even, prose, read, rewrite

TEXTS = [*prose(5, words=6), '"],[{\\', "\\\\"]
ROWS = [{"text": text, "other": [{"a": "}"}, []]} for text in TEXTS]
INDENTED = json.dumps(ROWS, indent=2).encode()
SAVED_WAYS = {
    "one line": json.dumps(ROWS).encode(),
    "tight": json.dumps(ROWS, separators=(",", ":"), ensure_ascii=False).encode(),
    "indented": INDENTED,
    "crlf": INDENTED.replace(b"\n", b"\r\n"),
    "commas first": json.dumps(ROWS, separators=("\n, ", ":")).encode(),
}


@pytest.mark.parametrize("data", SAVED_WAYS.values(), ids=SAVED_WAYS)
@pytest.mark.parametrize("batch_bytes", [1, 50, 1 << 20])
def test_elements_are_kept_byte_for_byte(data, batch_bytes):
    assert read(data, "a.json", batch_bytes=batch_bytes).texts == TEXTS
    assert rewrite(data, "a.json", batch_bytes=batch_bytes) == data
    assert json.loads(rewrite(data, "a.json", even, batch_bytes)) == ROWS[::2]
    assert json.loads(rewrite(data, "a.json", lambda rows: rows == 3, batch_bytes)) == ROWS[3:4]
    assert rewrite(data, "a.json", lambda rows: rows < 0, batch_bytes) == b"[]"


@pytest.mark.parametrize("codec", COMPRESS)
@pytest.mark.parametrize("name", ["a.json", "a.jsonl"])
def test_what_surrounds_the_elements_does_not_matter(name, codec):
    data = codecs.BOM_UTF8 + b"\n" * 1000 + INDENTED[:-1] + b",\n]\n\n"
    members = b"".join(COMPRESS[codec](part) for part in (data[:1], data[1:1004], data[1004:]))
    assert read(members, name + codec).texts == TEXTS


values = st.recursive(
    st.none() | st.integers() | st.text('"\\[]{},\na') | st.just("x" * 40),
    lambda inner: st.lists(inner) | st.dictionaries(st.text('"\\,'), inner),
    max_leaves=8,
)


@settings(derandomize=True, deadline=None, max_examples=200, database=None)
@given(st.lists(values), st.sampled_from([None, 1]), st.integers(1, 90), st.integers(1, 90))
def test_elements_are_the_same_however_the_bytes_arrive(elements, indent, piece_bytes, step_bytes):
    data = json.dumps(elements, indent=indent).encode()
    pieces = [data[at : at + piece_bytes] for at in range(0, len(data), piece_bytes)]
    tables = ElementSplitter("a").split(pieces, step_bytes)
    assert [json.loads(raw) for table in tables for raw in table["raw"].to_pylist()] == elements


@pytest.mark.parametrize(
    ("element", "reason"),
    [
        (b"null", "is not a JSON object"),
        (b'{"text": 1}', "holds a number in 'text'"),
        (b'{"text": "\xff"}', "is not valid UTF-8"),
        (b'{"text": a}', "is not valid JSON at byte 10"),
        (b'{"text": "a"} {}', "goes on after its JSON object at byte 15, where a comma"),
    ],
)
def test_a_bad_element_stops_the_read_or_is_set_aside_whole(element, reason):
    data = b'[\n {"text": "a"},\n\n ' + element + b',\n {"text": "b"}\n]'
    with pytest.raises(InputError, match=re.escape(f"'a.json', element 1 at line 4 {reason}")):
        read(data, "a.json", batch_bytes=9)
    assert read(data, "a.json", quarantine=True).texts == ["a", None, "b"]
    assert rewrite(data, "a.json", lambda rows: rows == 1) == b"[\n\n " + element + b"]"


def test_an_array_cut_anywhere_is_refused():
    for size in range(1, len(INDENTED)):
        with pytest.raises(InputError, match=r"cut short.* one JSON array.*never closed"):
            read(INDENTED[:size], "a.json", quarantine=True)


@pytest.mark.parametrize("batch_bytes", [1, 1 << 20])
@pytest.mark.parametrize(
    ("data", "cause"),
    [(INDENTED + b"\n" + INDENTED, "more follows"), (INDENTED[:-1] + b"}", "a brace closes")],
)
def test_nothing_after_the_array_is_passed_over(data, cause, batch_bytes):
    with pytest.raises(InputError, match=cause):
        read(data, "a.json", quarantine=True, batch_bytes=batch_bytes)


@pytest.mark.parametrize(("start", "filler"), [(b'["', b"x"), (b"[", b","), (b"[", b"["), (b"[]", b" ")])
def test_a_bomb_is_refused_without_being_expanded(start, filler, monkeypatch):
    monkeypatch.setattr(SIZES, "document_bytes", 1 << 20)
    compress = COMPRESS[".zst"]
    with pytest.raises(InputError, match="larger than 1 MiB"):
        read(compress(start) + compress(filler * (1 << 20)) * 4 + b"an error, were it reached", "a.json.zst")
