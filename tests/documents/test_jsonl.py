import bz2
import codecs
import gzip
import io
import math
import re

import pytest
import zstandard

from puffer_core.documents import limits
from puffer_core.documents.files import Columns
from puffer_core.errors import InputError
from puffer_core.sizes import SIZES
from tests.documents.support import COMPRESS, even, jsonl_bytes, prose, read, rewrite

TEXTS = [*prose(5, words=6), "line\u2028separator", "nul\0byte"]
ROWS = [{"text": text, "other": [row, "x", None][row % 3]} for row, text in enumerate(TEXTS)]
CLEAN = jsonl_bytes(ROWS)
CODECS = [".gz", ".zst", ".bz2"]
SAVED_WAYS = {
    "bom": codecs.BOM_UTF8 + CLEAN,
    "a bom on every line": b"".join(codecs.BOM_UTF8 + line for line in CLEAN.splitlines(keepends=True)),
    "crlf": CLEAN.replace(b"\n", b"\r\n"),
    "no last newline": CLEAN[:-1],
    "unescaped": jsonl_bytes(ROWS, ensure_ascii=False),
    "spaced": jsonl_bytes(ROWS, separators=(" ,\t", " : ")),
}


@pytest.mark.parametrize("data", SAVED_WAYS.values(), ids=SAVED_WAYS)
def test_ordinary_variations_read_the_same_and_are_kept_byte_for_byte(data):
    assert read(data, "a.jsonl").texts == TEXTS
    assert rewrite(data, "a.jsonl") == data
    assert rewrite(data, "a.jsonl", even) == b"".join(io.BytesIO(data).readlines()[::2])


def test_blank_lines_are_no_rows_but_count_as_lines():
    data = b'\n \r\n{"text": "a"}\n\n{"text": \n\n'
    with pytest.raises(InputError, match=r"'a.jsonl', line 5 ends in the middle.*--bad-rows quarantine"):
        read(data, "a.jsonl", batch_bytes=4)


def test_an_escaped_lone_surrogate_is_ordinary():
    assert read(rb'{"text": "\ud83d \ude00\ud83d\ude00"}', "a.jsonl").texts == ["\ud83d \ude00😀"]


def test_a_line_without_the_field_has_a_null_text():
    assert read(jsonl_bytes([{}, {"text": None}, {"text": "a"}]), "a.ndjson").texts == [None, None, "a"]


def test_nested_fields_are_reached_and_listed():
    data = jsonl_bytes([{"meta": {"body": "a", "score": 2, "n": 7}}, {"meta": {"body": "b"}}, {"meta": 1}])
    found = read(data, "a.json", Columns("meta.body", "meta.n", "meta.score"))
    assert (found.texts, found.ids) == (["a", "b", None], [7, None, None])
    assert found.scores[0] == 2
    assert math.isnan(found.scores[1])
    with pytest.raises(InputError, match=r"columns are: 'meta', 'meta\.body', 'meta\.score'"):
        read(data, "a.json")


@pytest.mark.parametrize(
    ("ids", "wanted"),
    [
        ([1, None, -5], [1, None, -5]),
        ([1, "a"], ["1", "a"]),
        ([2**64], [str(2**64)]),
        ([{"a": 1}], ['{"a": 1}']),
    ],
)
def test_ids_are_integers_where_all_fit(ids, wanted):
    assert read(jsonl_bytes({"id": id, "text": ""} for id in ids), "a.jsonl").ids == wanted


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        (b'{"text": "\xff"}', "is not valid UTF-8"),
        (b'{"text": "a", "unused": "\xed\xa0\x80"}', "is not valid UTF-8"),
        (b"{'text': 'a'}", "is not valid JSON at byte 2"),
        (b'{"text": "a"}\r{"text": "b"}', "goes on after its JSON object at byte 15"),
        (b'"text"', "is not a JSON object"),
        (b'{"text": 5}', "holds a number in 'text', which is not text"),
        (b'{"text": [5]}', "holds an array in 'text', which is not text"),
        (b'{"text": "a", "q": "high"}', "holds a string in 'q', which is not a number"),
        (b'{"text": "a", "x": ' + b"[" * 100_000, "is nested more than 1000 deep"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_a_bad_line_stops_the_read_or_is_set_aside_whole(line, reason):
    data, columns = b'{"text": "a", "q": 1}\n\n' + line + b'\n{"text": "b"}\n', Columns(quality="q")
    with pytest.raises(InputError, match=re.escape(f"'a.jsonl', line 3 {reason}")):
        read(data, "a.jsonl", columns)
    found = read(data, "a.jsonl", columns, quarantine=True, batch_bytes=16)
    assert found.texts == ["a", None, "b"]
    assert list(found.problems) == [1]
    assert found.problems[1].startswith(f"line 3 {reason}")
    assert rewrite(data, "a.jsonl", lambda rows: rows == 1) == line + b"\n"


def test_nesting_up_to_the_limit_is_read():
    inner = limits.JSON_DEPTH - 1
    assert read(b'{"x":' + b"[" * inner + b"]" * inner + b',"text":"a"}', "a.jsonl").texts == ["a"]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (CLEAN.decode().encode("utf-16"), "UTF-16"),
        (CLEAN.decode().encode("utf-16-be"), "UTF-16"),
        (gzip.compress(CLEAN, mtime=0), "compressed"),
        (jsonl_bytes([ROWS]).decode().encode("utf-16-le"), "UTF-16"),
        (jsonl_bytes(ROWS, indent=2), "indented"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\n", "Git LFS"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_other_content_is_named_and_never_quarantined(data, cause):
    with pytest.raises(InputError, match=cause):
        read(data, "a.json", quarantine=True)


@pytest.mark.parametrize("codec", CODECS)
def test_members_may_be_empty_and_may_end_within_a_line(codec):
    data = b"".join(map(COMPRESS[codec], (CLEAN[:10], b"", CLEAN[10:])))
    assert read(data, f"a.jsonl{codec}", batch_bytes=7).texts == TEXTS


@pytest.mark.parametrize("codec", CODECS)
@pytest.mark.parametrize("damage", [lambda member: member[:5], lambda member: b"?" + member[1:]])
def test_a_bad_later_member_is_not_taken_for_the_end(codec, damage):
    member = COMPRESS[codec](CLEAN)
    with pytest.raises(InputError, match=r"cut short, damaged or not JSON Lines from line \d+ on"):
        read(member + damage(member), f"a.jsonl{codec}", quarantine=True)


@pytest.mark.parametrize("name", ["a.jsonl.gz", "a.jsonl.zst", "a.jsonl.bz2", "a.wet.gz"])
def test_a_compressed_file_of_no_bytes_is_cut_short(name):
    with pytest.raises(InputError, match="cut short"):
        read(b"", name)


def test_zstd_with_a_long_window_is_read():
    parameters = zstandard.ZstdCompressionParameters(window_log=28, hash_log=10, chain_log=10, strategy=1)
    stream = zstandard.ZstdCompressor(compression_params=parameters).compressobj()
    assert read(stream.compress(CLEAN) + stream.flush(), "a.jsonl.zst").texts == TEXTS


@pytest.mark.parametrize(
    ("codec", "decompress"),
    [
        (".gz", gzip.decompress),
        (".bz2", bz2.decompress),
        (".zst", lambda data: zstandard.open(io.BytesIO(data)).read()),
    ],
)
def test_output_keeps_the_codec(codec, decompress):
    assert decompress(rewrite(COMPRESS[codec](CLEAN), f"a.jsonl{codec}")) == CLEAN


@pytest.mark.parametrize("codec", CODECS)
@pytest.mark.parametrize("filler", [b"x", b"\n"])
def test_a_bomb_is_refused_without_being_expanded(codec, filler, monkeypatch):
    monkeypatch.setattr(SIZES, "document_bytes", 1 << 20)
    member = COMPRESS[codec](filler * (1 << 20))
    with pytest.raises(InputError, match="larger than 1 MiB"):
        read(member * 4 + b"an error, were it reached", f"a.jsonl{codec}", quarantine=True)
