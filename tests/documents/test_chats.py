"""Documents made of several columns, of lists and of conversations."""

import json
import re
import shlex
import sys

import msgspec
import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from puffer_core import Corpus, Rule
from puffer_core.documents.files import Columns
from puffer_core.errors import ConflictError, InputError, UsageError
from tests.documents.conversations import EXCHANGES, RESULT, Exchange, as_openai, as_parts, as_sharegpt
from tests.documents.support import jsonl_bytes, opened, prose, read, rows_saved

ENDINGS = [".jsonl", ".json", ".parquet", ".arrow"]
each_format = pytest.mark.parametrize("ending", ENDINGS)
seeded = settings(derandomize=True, deadline=None, max_examples=80, database=None)
SEAL = re.compile("\n?\ufffc[0-9a-f]{16}$")
LAYOUTS = {
    "openai": as_openai,
    "another prompt": lambda exchange: as_openai(exchange, "Be a pirate."),
    "arguments as objects": lambda exchange: as_openai(exchange, encode=lambda arguments: arguments),
    "sharegpt": as_sharegpt,
    "parts": as_parts,
}


def texts_of(values, ending=".jsonl", **options):
    return read(rows_saved([{"text": value} for value in values], ending), f"a{ending}", **options).texts


def user(content, **more):
    return {"role": "user", "content": content, **more}


def calling(arguments):
    return [{"role": "assistant", "tool_calls": [{"function": {"name": "f", "arguments": arguments}}]}]


@each_format
def test_columns_are_joined_in_the_order_given_and_a_null_adds_nothing(ending):
    rows = [{"a": "1", "m": {"b": "2"}, "c": ["3", None, "4"]}, {"m": {"b": "2"}, "c": []}, {"a": None}]
    found = read(rows_saved(rows, ending), f"a{ending}", Columns(("c", "a", "m.b")))
    assert found.texts == ["3\n4\n1\n2", "2", None]


@each_format
@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_an_exchange_has_one_text_in_every_layout_and_format(ending, layout):
    # Arrow has no type for content that is a string in one message and a list in another.
    count = None if "json" in ending or layout is as_parts else -1
    texts = texts_of(map(layout, EXCHANGES[:count]), ending, batch_bytes=3000)
    assert texts == texts_of(map(as_openai, EXCHANGES))[:count]


def test_the_text_is_what_was_said_and_called():
    plain, called, _, shown = texts_of(map(as_openai, EXCHANGES))
    assert plain == "\n".join(EXCHANGES[0][:2])
    assert SEAL.sub("", shown) == "\n".join(EXCHANGES[3][:2]) != shown
    question, answer = EXCHANGES[1][:2]
    between = (
        SEAL.sub("", called).removeprefix(f"{question}\nweather\n").removesuffix(f"\n{RESULT}\n{answer}")
    )
    assert sorted(between.split("\n")) == ["3", "59.9", "Oslo", "a", "b"]


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (user("one message"), "one message"),
        ([{"Role": "SYSTEM", "Content": "no"}, {"Role": "User", "Content": "yes"}], "yes"),
        ([{"content": "no", "role": "system"}], None),
        ([user("b", reasoning_content="a", name="Ann", tool_calls=[], images=None)], "a\nb"),
        ([user([{"type": "thinking", "thinking": "a", "signature": "x"}, "b"])], "a\nb"),
        ([{"role": "user", "parts": [{"text": "a"}]}], "a"),
        ([user(42), user(None), None, user(""), user("b", tool_calls="")], "42\nb"),
        (
            [user("a", tool_calls="null"), {"type": "function_call_output", "call_id": "c", "output": "b"}],
            "a\nb",
        ),
        ([[user("a")], [user("b")]], "a\nb"),
    ],
)
def test_ways_to_write_a_message(value, text):
    assert texts_of([value]) == [text]


def test_seals_never_change():
    """Stored keys depend on them."""
    seals = [SEAL.search(text)[0][-16:] for text in texts_of(map(as_openai, EXCHANGES[1:]))]
    assert seals == ["e932be2984de4163", "bd2a5aadf5e3c512", "b2d5e8f89feeafad"]


def test_whatever_is_not_text_tells_chats_apart():
    arguments = [{}, {"a": 1}, {"a": "1"}, {"b": 1}, {"a": [1]}, {"a": {"b": 1}}, {"a": []}, {"a": 1, "b": 2}]
    arguments += [
        {"a": 2, "b": 1},
        {"a": [1, 2]},
        {"a": [2, 1]},
        {"a": 2**60},
        {"a": 2**60 + 1},
        "{bad",
        "{bad!",
    ]
    parts = [{"type": "input_audio", "input_audio": {"data": data}} for data in ("AA", "AB")]
    chats = [
        *map(calling, arguments),
        *([user([part])] for part in parts),
        [user(parts)],
        [user(parts[::-1])],
    ]
    chats += [[user("", images=[path])] for path in ("a.png", "b.png")]
    seals = [SEAL.search(text)[0].strip() for text in texts_of(chats)]
    assert len(set(seals)) == len(chats)


@pytest.mark.parametrize("ending", [".parquet", ".arrow"])
def test_a_column_of_images_counts_by_their_bytes(ending):
    rows = [
        {"text": "a", "images": [{"bytes": data, "path": None}]} for data in (b"\xff1", b"\xff2", b"\xff1")
    ]
    texts = read(rows_saved(rows, ending), f"a{ending}", Columns(("text", "images"))).texts
    assert texts[0] == texts[2] != texts[1]
    assert SEAL.sub("", texts[0]) == "a"


scalars = st.booleans() | st.integers(-9, 9) | st.floats(-9, 9) | st.text(max_size=3)
objects = st.dictionaries(
    st.text("abc", max_size=3),
    st.recursive(
        scalars, lambda inner: st.lists(inner) | st.dictionaries(st.text("ab"), inner), max_leaves=4
    ),
    max_size=20,
)


def respelled(value):
    """With keys in reverse order, one more that holds null, and integers as floats."""
    if isinstance(value, dict):
        return {"unused": None} | {key: respelled(value[key]) for key in reversed(value)}
    if isinstance(value, list):
        return list(map(respelled, value))
    return float(value) if type(value) is int else value


@seeded
@given(objects, objects)
def test_arguments_count_by_their_values_and_not_their_spelling(one, other):
    texts = texts_of(map(calling, [one, json.dumps(respelled(one), indent=2), other]))
    assert texts[0] == texts[1]
    assert one == other or SEAL.search(texts[0])[0] != SEAL.search(texts[2])[0]


KEYS = [
    "role",
    "from",
    "content",
    "value",
    "type",
    "text",
    "tool_calls",
    "function",
    "name",
    "arguments",
    "images",
    "bytes",
    "other",
]
words = st.sampled_from([*KEYS, "system", "function_call", "tool_use", "", '{"name": "[1.0]"}', '"\\"2\\""'])
anything = st.recursive(
    st.none() | scalars | words, lambda inner: st.lists(inner) | st.dictionaries(st.sampled_from(KEYS), inner)
)


@seeded
@given(st.lists(anything, min_size=1, max_size=4))
def test_any_value_is_a_text_or_a_bad_row_whatever_its_neighbours(values):
    together = texts_of(values, quarantine=True)
    alone = texts_of(values, quarantine=True, batch_bytes=1)
    assert [text or None for text in together] == [text or None for text in alone]


def test_more_values_than_are_usual_for_their_bytes_are_all_read():
    assert texts_of([["a"] * 5000] * 3) == ["\n".join("a" * 5000)] * 3


MESSAGE = pa.struct({"role": pa.string(), "content": pa.string()})


@pytest.mark.parametrize(
    "kind",
    [
        pa.large_list(MESSAGE),
        pa.list_(MESSAGE, 2),
        pa.list_view(MESSAGE),
        pa.list_(pa.map_(pa.string(), pa.string())),
        pa.list_(pa.struct({"role": pa.dictionary(pa.int8(), pa.string()), "content": pa.string_view()})),
    ],
    ids=str,
)
def test_a_conversation_may_have_any_arrow_type(kind):
    chats = [
        [{"role": "system", "content": "no"}, user(f"row {row}")] if row % 3 else None for row in range(250)
    ]
    data = rows_saved(pa.table({"text": pa.array(chats, kind)}), ".arrow")
    for batch_bytes in (200, 1 << 20):
        texts = read(data, "a.arrow", batch_bytes=batch_bytes).texts
        assert texts == [f"row {row}" if row % 3 else None for row in range(250)]


def test_parquet_takes_no_python_for_each_message():
    def calls(count):
        data = rows_saved([{"text": as_openai(EXCHANGES[1], "")}] * count, ".parquet")
        with opened(data, "a.parquet") as file:
            records, events = pa.concat_tables(file.records(1 << 30)).combine_chunks(), []
        file.extract(records, 0, Columns(), False)
        sys.setprofile(lambda *_: events.append(None))
        file.extract(records, 0, Columns(), False)
        sys.setprofile(None)
        return len(events)

    assert calls(1000) < calls(10) + 100


@each_format
@pytest.mark.parametrize("bad", [{"role": "user", "utterance": "lost"}, {"type": "human", "content": "a"}])
def test_a_layout_that_is_not_known_is_a_bad_row_and_not_an_empty_text(ending, bad):
    with pytest.raises(
        InputError, match=r"(line \d|row 0) holds .*'text'.* role and content or from and value"
    ):
        texts_of([[bad]], ending)
    assert texts_of([[bad]], ending, quarantine=True) == [None]


@each_format
def test_half_an_emoji_in_arguments_is_ordinary(ending):
    assert texts_of([calling('{"a": "\\ud83d"}')], ending)[0].startswith("f\n\ud83d\n")


def test_bad_utf8_in_a_message_names_its_row():
    content = pa.array([b"a", b"\xff"]).view(pa.string())
    messages = pa.StructArray.from_arrays([pa.array(["user"] * 2), content], ["role", "content"])
    data = rows_saved(pa.table({"text": pa.ListArray.from_arrays([0, 1, 2], messages)}), ".parquet")
    assert read(data, "a.parquet", quarantine=True)[::3] == (["a", None], {1: "row 1 is not valid UTF-8"})


@each_format
def test_a_missing_text_column_names_options_to_paste(ending):
    row = {"id": "a b", "lang": "en", "system": "Be brief.", "it's $(x)": "Say hello.", "input": "", "n": 1}
    row |= {"chat": as_sharegpt(EXCHANGES[0]), "output": "你好世界"}
    with pytest.raises(InputError) as raised:
        read(rows_saved([row, row | {"input": "To Ann."}], ending), f"a{ending}")
    chat, text = map(shlex.split, re.findall("pass `(.*?)`", str(raised.value)))
    assert chat == ["--text-column", "chat"]
    assert (set(text[::2]), text[1::2]) == ({"--text-column"}, ["it's $(x)", "input", "output"])


def put(path, rows):
    path.write_bytes(rows_saved(rows, path.suffix))
    return path


def fates(corpus, release):
    return [
        tuple(row.values()) for row in corpus.removals(release).to_table(["row", "match_row"]).to_pylist()
    ]


def test_one_set_of_conversations_has_one_fate_however_it_is_stored(tmp_path):
    random, said = np.random.default_rng(0), prose(60, words=60)
    exchanges = [Exchange(said[row], said[row + 30]) for row in range(30)]
    # Copies that keep from half to all of an answer, so that some lie close to the threshold.
    for question, answer, *_ in exchanges[:30]:
        exchanges.append(Exchange(question, answer[: int(len(answer) * random.uniform(0.5, 1))]))
    by_hand = [{"text": f"{one.question} {one.answer}"} for one in exchanges]
    (corpus := Corpus(tmp_path / "by hand")).ingest(put(tmp_path / "a.jsonl", by_hand), release="r")
    wanted = fates(corpus, "r")
    assert 5 < len(wanted) < 25
    stored = [(["q", "a"], [{"a": one.answer, "q": one.question} for one in exchanges])]
    stored += [
        ("m", [{"m": layout(one)} for one in exchanges]) for layout in (as_openai, as_sharegpt, as_parts)
    ]
    for number, (columns, rows) in enumerate(stored):
        for ending in ENDINGS:
            corpus = Corpus(tmp_path / f"corpus {number}{ending}")
            corpus.ingest(put(tmp_path / f"a{ending}", rows), release="r", text_column=columns)
            assert fates(corpus, "r") == wanted


@pytest.mark.parametrize("rule", [Rule(), Rule.preset("fineweb"), Rule.preset("simhash")], ids=Rule.describe)
def test_long_chats_differ_by_one_image_or_argument_and_short_ones_under_one_image(tmp_path, rule):
    long, large_image = prose(2, words=3000), "data:image/png;base64," + "".join(prose(1, words=20_000))
    exchanges = [
        *(Exchange(*long, image=f"https://example.org/{number}.png") for number in range(3)),
        *(Exchange(*long, {"page": number}) for number in range(3)),
        *(Exchange(*prose(2, seed=seed, words=5), image=large_image) for seed in range(3)),
        Exchange(*long),
        Exchange(long[0], long[1] + " Bye.", image="https://example.org/1.png"),
        Exchange(long[0], long[1] + " Bye.", {"page": 2}),
    ]
    corpus = Corpus(tmp_path / "corpus", rule=rule)
    corpus.ingest(put(tmp_path / "a.jsonl", [{"text": as_openai(one)} for one in exchanges]), release="r")
    assert fates(corpus, "r") == [(10, 1), (11, 5)]


def test_a_seal_is_part_of_every_key():
    rule, digits = Rule(), "0123456789abcdef"
    # Signing folds case, so these have the same shingles, and only the first ends in a seal.
    sealed, plain = rule.band_keys([f"a text \ufffc{digits}", f"a text \ufffc{digits.upper()}"])
    assert (sealed ^ plain).tolist() == [int(digits, 16)] * rule.bands


@each_format
def test_chats_are_explained_reported_and_brought_back(tmp_path, ending):
    corpus, columns = Corpus(tmp_path / "corpus", keep_removed=True), ["title", "messages"]
    first = [{"id": "old", "title": "Hi", "messages": as_sharegpt(EXCHANGES[1])}]
    second = [{"id": f"new {n}", "title": "Hi", "messages": as_parts(one)} for n, one in enumerate(EXCHANGES)]
    corpus.ingest(put(tmp_path / "first.jsonl", first), release="a", text_column=columns)
    corpus.ingest(path := put(tmp_path / f"second{ending}", second), release="b", text_column=columns)
    assert fates(corpus, "b") == [(1, 0)]
    texts = read(path.read_bytes(), path.name, Columns(columns)).texts
    path.unlink()

    (trace,) = corpus.explain("new 1").documents
    assert trace.document.characters == len(texts[1])
    assert (trace.witness.document.id, trace.witness.similarity) == ("old", 1)
    assert corpus.explain(text=texts[1]).matches[0].document.id == "old"
    corpus.report(output=tmp_path / "report.html")
    assert "Oslo" in (tmp_path / "report.html").read_text()
    assert "Be brief" not in (tmp_path / "report.html").read_text()

    corpus.withdraw("a")
    published = tmp_path / "corpus/data/b" / path.name
    assert read(published.read_bytes(), path.name, Columns(columns)).texts == texts
    assert corpus.check().ok


def test_one_column_is_the_same_as_a_name_or_in_a_list(tmp_path):
    assert msgspec.json.encode(Columns(["body"])) == b'{"text":"body","id":null,"quality":null}'
    (path := tmp_path / "a.jsonl").write_bytes(jsonl_bytes([{"body": "a", "title": "b"}]))
    corpus = Corpus(tmp_path / "corpus")
    corpus.ingest(path, release="one", text_column="body")
    corpus.ingest(path, release="two", text_column=["title", "body"])
    version = corpus.status().manifest_version
    corpus.ingest(path, release="one", text_column=["body"])
    Corpus(tmp_path / "corpus").ingest(path, release="two", text_column=("title", "body"))
    assert corpus.status().manifest_version == version
    with pytest.raises(ConflictError, match=r"text column \('title', 'body'\)"):
        corpus.ingest(path, release="two", text_column=["body", "title"])


@pytest.mark.parametrize("columns", [[], ["a", "a"], ["a", 1], None, {"a"}, ["\udcff"]], ids=ascii)
def test_text_columns_are_distinct_names(tmp_path, columns):
    with pytest.raises(UsageError, match="text_column"):
        Corpus(tmp_path / "corpus").ingest("a.jsonl", release="r", text_column=columns)
