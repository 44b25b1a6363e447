import datetime
import io
import math
import re
import uuid
from decimal import Decimal
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from puffer_core.documents.files import Columns, weave
from puffer_core.errors import InputError
from puffer_core.sizes import SIZES
from tests.documents.support import arrow_bytes, even, odd, opened, parquet_bytes, prose, read, rewrite, write

TEXTS = ["kept", "REMOVED and longer than a view's twelve bytes", None, "", "é文🙂"]
SAVE = {
    "a.parquet": parquet_bytes,
    "a.arrow": arrow_bytes,
    "a.ipc": lambda table: arrow_bytes(table, pa.ipc.new_file),
}
LOAD = {
    "a.parquet": lambda data: pq.ParquetFile(io.BytesIO(data)).read(),
    "a.arrow": lambda data: pa.ipc.open_stream(data).read_all(),
    "a.ipc": lambda data: pa.ipc.open_file(data).read_all(),
}
TEXT_TYPES = [
    *(pa.string(), pa.large_string(), pa.string_view(), pa.binary(), pa.large_binary(), pa.binary_view()),
    *(pa.dictionary(pa.int8(), pa.string()), pa.dictionary(pa.int32(), pa.binary()), pa.json_()),
]
DICTIONARIES = [pa.dictionary(pa.int8(), pa.string()), pa.dictionary(pa.uint32(), pa.string_view())]
each_format = pytest.mark.parametrize("name", SAVE)


def odd_columns() -> pa.Table:
    moment = datetime.datetime(2026, 1, 2, 3, 4, 5)
    cells = [
        (pa.timestamp("ns", "Asia/Tokyo"), moment),
        (pa.timestamp("s"), moment),
        (pa.time32("s"), moment.time()),
        (pa.date64(), moment.date()),
        (pa.duration("us"), 5),
        (pa.decimal128(30, 2), Decimal("1.25")),
        (pa.float16(), np.float16(1.5)),
        (pa.uint64(), 2**64 - 1),
        (pa.bool_(), True),
        (pa.null(), None),
        (pa.uuid(), uuid.UUID(int=5).bytes),
        (pa.list_(pa.float32(), 2), [1, 2]),
        (pa.large_list(pa.list_(pa.string())), [["a"], None, []]),
        (pa.list_(pa.string_view()), ["longer than a view's twelve bytes"]),
        (pa.map_(pa.string(), pa.int8()), [("k", 1)]),
        (pa.struct({"a": pa.string_view(), "b": pa.list_(pa.int8())}), {"a": "x", "b": [1]}),
        (pa.dictionary(pa.int8(), pa.string(), ordered=True), "level"),
    ]
    columns = {f"{kind}": pa.array([cell] * len(TEXTS), kind) for kind, cell in cells}
    table = pa.table({"text": TEXTS, **columns}, metadata={"origin": "a test"})
    return table.append_column(
        pa.field("n", pa.int8(), False, {"unit": "rows"}), pa.array(range(len(TEXTS)), pa.int8())
    )


def assert_even_rows_kept(data: bytes, name: str) -> None:
    before, after = LOAD[name](data), LOAD[name](rewrite(data, name, even, batch_bytes=40))
    assert after.schema.equals(before.schema, check_metadata=True)
    assert after.to_pylist() == before.to_pylist()[::2]


@each_format
@pytest.mark.parametrize("kind", TEXT_TYPES, ids=str)
def test_text_may_have_any_type_at_any_depth(name, kind):
    texts = pa.array(TEXTS, kind)
    meta = pa.StructArray.from_arrays([texts], ["body"], mask=pa.array([True, False, False, False, False]))
    data = SAVE[name](pa.table({"text": texts, "meta": meta}))
    assert read(data, name, batch_bytes=40).texts == TEXTS
    assert read(data, name, Columns("meta.body")).texts == [None, *TEXTS[1:]]
    assert_even_rows_kept(data, name)


def hiding_places(texts):
    """Columns of each type in which Arrow lets rows share memory, at every kind of depth."""
    rows, steps = len(texts), pa.array(range(len(texts) + 1), pa.int32())
    for kind in (pa.string(), pa.string_view(), pa.json_(pa.string_view()), *DICTIONARIES):
        values = (
            pa.array(texts).dictionary_encode().cast(kind) if kind in DICTIONARIES else pa.array(texts, kind)
        )
        yield values
        yield pa.StructArray.from_arrays([values], ["a"])
        yield pa.ListArray.from_arrays(steps, values)
        yield pa.FixedSizeListArray.from_arrays(values, 1)
        yield pa.MapArray.from_arrays(steps, steps[1:], values)
        yield pa.ListViewArray.from_arrays(steps[:-1], [1] * rows, values)
        if not isinstance(kind, pa.JsonType):  # Arrow cannot copy runs of an extension type
            yield pa.RunEndEncodedArray.from_arrays(steps[1:], values)
        yield pa.UnionArray.from_sparse(pa.array([0] * rows, pa.int8()), [values])
        yield pa.UnionArray.from_dense(pa.array([0] * rows, pa.int8()), steps[:-1], [values])


@pytest.mark.parametrize(
    ("name", "column"),
    [
        pytest.param(name, column, id=f"{name} {column.type}")
        for column in hiding_places(
            [f"{fate} row number {n}" for n in range(20) for fate in ("kept", "REMOVED")]
        )
        for name in SAVE
        if name != "a.parquet"
        or not re.search("union|run_end|dictionary<values=string_view", str(column.type))
    ],
)
@pytest.mark.parametrize("batch_bytes", [1, 1 << 20])
def test_nothing_of_a_removed_row_is_in_the_output(name, column, batch_bytes, monkeypatch):
    monkeypatch.setattr(SIZES, "group_bytes", 300)
    table = pa.table({"other": column})
    data = parquet_bytes(table, compression="none") if name == "a.parquet" else SAVE[name](table)
    output = rewrite(data, name, even, batch_bytes)
    assert b"REMOVED" in data
    assert b"REMOVED" not in output
    assert b"row number" not in rewrite(data, name, lambda rows: rows < 0)
    assert LOAD[name](output).schema == LOAD[name](data).schema
    assert LOAD[name](output).to_pylist() == table.to_pylist()[::2]


@each_format
def test_a_dictionary_comes_back_the_same_once_woven(name, monkeypatch):
    monkeypatch.setattr(SIZES, "group_bytes", 2_000)
    data = SAVE[name](pa.table({"text": pa.array(prose(30)).dictionary_encode()}))
    with opened(rewrite(data, name, even), name) as kept, opened(rewrite(data, name, odd), name) as removed:
        tables = [*kept.records(1 << 20), *removed.records(1 << 20)]
    assert write(kept, [weave(tables, np.arange(30).reshape(2, 15).T.ravel())]) == rewrite(data, name)


@each_format
def test_ordered_categories_stay_whole_and_cannot_be_the_text(name):
    scale = ["low", "middle", "high"]
    levels = pa.DictionaryArray.from_arrays([2, 1, 0], scale, ordered=True)
    data = SAVE[name](pa.table({"level": levels}))
    assert LOAD[name](rewrite(data, name, even))["level"].chunk(0).dictionary.to_pylist() == scale
    with pytest.raises(InputError, match="ordered categories in column 'level'"):
        read(data, name, Columns("level"))


@each_format
def test_every_other_column_and_all_metadata_are_kept(name):
    assert_even_rows_kept(SAVE[name](odd_columns()), name)


def test_types_that_only_arrow_has_are_kept():
    numbers = pa.array(range(len(TEXTS)))
    columns = {
        "text": TEXTS,
        "runs": pa.RunEndEncodedArray.from_arrays([2, 5], ["a", "b"]),
        "union": pa.UnionArray.from_sparse(pa.array([0, 1, 0, 1, 0], pa.int8()), [numbers, pa.array(TEXTS)]),
        "views": pa.array([[1], [], None, [2, 3], [4]], pa.list_view(pa.int8())),
    }
    assert_even_rows_kept(arrow_bytes(pa.table(columns)), "a.arrow")


@each_format
def test_a_name_with_a_dot_wins_over_a_nested_field(name):
    data = SAVE[name](pa.table({"a": [{"b": "nested"}], "a.b": ["flat"]}))
    assert read(data, name, Columns("a.b")).texts == ["flat"]


@each_format
@pytest.mark.parametrize(
    ("columns", "message"),
    [
        (Columns("words"), r"holds 'list<.*' in column 'words', which is not text"),
        (Columns(quality="text"), "which is not a number"),
        (Columns(id="words"), "which is not a single value"),
        (Columns("\x1b[2J"), r"no text column '\\x1b\[2J'. Its columns are: 'text', 'words'"),
    ],
)
def test_a_wrong_column_is_refused_even_with_no_rows(name, columns, message):
    table = pa.table({"text": ["a"], "words": [[1]]}).slice(0, 0)
    with opened(SAVE[name](table), name) as file, pytest.raises(InputError, match=message):
        file.require(columns)


@each_format
@pytest.mark.parametrize("kind", [pa.string(), pa.binary(), pa.string_view()], ids=str)
def test_invalid_utf8_names_its_row_or_is_set_aside(name, kind):
    texts = pa.array([b"a", b"\xc3", b"\xa9", b"b"]).view(pa.string())
    data = SAVE[name](pa.table({"text": texts.cast(kind)}))
    with pytest.raises(InputError, match=f"'{name}', row 1 is not valid UTF-8"):
        read(data, name, batch_bytes=1)
    found = read(data, name, quarantine=True)
    assert (found.texts, list(found.problems)) == (["a", None, None, "b"], [1, 2])
    assert LOAD[name](rewrite(data, name, even))["text"].cast(pa.binary()).to_pylist() == [b"a", b"\xa9"]


@pytest.mark.parametrize(
    ("ids", "wanted"),
    [
        (pa.array([1, None], pa.uint8()), [1, None]),
        (pa.array([1, 2**63], pa.uint64()), ["1", str(2**63)]),
        (pa.array(["a", None]).dictionary_encode(), ["a", None]),
        (pa.array([b"a", b"\xff"]), ["a", "ff"]),
        (pa.array([uuid.UUID(int=1).bytes, None], pa.uuid()), [f"{1:032}", None]),
        (pa.array([1.5, None]), ["1.5", None]),
        (pa.array([[1], [2]]), [None, None]),
    ],
)
def test_ids_are_integers_or_strings(ids, wanted):
    assert read(arrow_bytes(pa.table({"id": ids, "text": ["a", "b"]})), "a.arrow").ids == wanted


@pytest.mark.parametrize("kind", [pa.int8(), pa.float32(), pa.decimal128(4, 1), pa.timestamp("ms")], ids=str)
def test_scores_are_floats_with_nan_for_null(kind):
    data = parquet_bytes(pa.table({"text": ["a", "b"], "q": pa.array([3, None], kind)}))
    first, second = read(data, "a.parquet", Columns(quality="q")).scores
    assert first == 3
    assert math.isnan(second)


@pytest.mark.parametrize(
    "codec", ["none", "snappy", "gzip", "brotli", "lz4", "zstd", {"text": "gzip", "n": "zstd"}]
)
def test_parquet_keeps_each_columns_codec_over_many_row_groups(codec, monkeypatch):
    monkeypatch.setattr(SIZES, "group_bytes", 2_000)
    data = parquet_bytes(pa.table({"text": prose(200), "n": range(200)}), compression=codec)
    assert_even_rows_kept(data, "a.parquet")
    before, after = (pq.read_metadata(io.BytesIO(file)) for file in (data, rewrite(data, "a.parquet", even)))
    assert after.num_row_groups > 15
    text, n = (after.row_group(9).column(index) for index in (0, 1))
    assert [text.compression, n.compression] == [before.row_group(0).column(i).compression for i in (0, 1)]
    assert (text.is_stats_set, n.is_stats_set) == (False, True)


def test_parquet_is_joined_rightly_if_pyarrow_comes_to_write_page_indexes(monkeypatch):
    data = parquet_bytes(pa.table({"text": prose(40)}))
    monkeypatch.setattr(SIZES, "group_bytes", 2_000)
    plain = rewrite(data, "a.parquet")
    monkeypatch.setattr(pq, "ParquetWriter", partial(pq.ParquetWriter, write_page_index=True))
    assert rewrite(data, "a.parquet") == plain


def test_parquet_with_no_row_group_still_knows_its_codecs():
    table = pa.table({"text": TEXTS, "n": range(5)}, metadata={"origin": "a test"})
    data = parquet_bytes(table, compression={"text": "gzip", "n": "zstd"})
    empty = rewrite(rewrite(data, "a.parquet", lambda rows: rows < 0), "a.parquet")
    assert pq.read_metadata(io.BytesIO(empty)).num_row_groups == 0
    assert LOAD["a.parquet"](empty).schema.equals(table.schema, check_metadata=True)
    with opened(empty, "a.parquet") as file:
        assert write(file, [table]) == rewrite(data, "a.parquet")


def test_sparks_times_keep_their_type_and_their_far_years():
    times = pa.array([datetime.datetime(9999, 12, 31), datetime.datetime(2000, 1, 1)])
    table = pa.table({"text": ["a", "b"], "until": times})
    with pq.ParquetWriter(
        file := io.BytesIO(), table.schema, use_deprecated_int96_timestamps=True, store_schema=False
    ) as writer:
        writer.write_table(table)
        writer.add_key_value_metadata({"org.apache.spark.version": "4.0.0"})
    output = pq.ParquetFile(
        io.BytesIO(rewrite(file.getvalue(), "a.parquet")), coerce_int96_timestamp_unit="us"
    )
    assert output.schema.column(1).physical_type == "INT96"
    assert output.read()["until"].to_pylist() == times.to_pylist()


def test_a_long_footer_is_kept():
    table = pa.table({"text": TEXTS}, metadata={"notes": "x" * 100_000})
    assert_even_rows_kept(parquet_bytes(table), "a.parquet")


@pytest.mark.parametrize("store_schema", [False, True])
def test_a_repeated_text_does_not_expand_all_at_once(store_schema):
    texts = pa.DictionaryArray.from_arrays(np.zeros(1000, np.int32), ["x" * 50_000])
    data = parquet_bytes(pa.table({"text": texts}), store_schema=store_schema)
    with opened(data, "a.parquet") as file:
        assert max(len(records) for records in file.records(1 << 20)) < 50


def test_a_large_dictionary_is_not_repeated_in_every_row_group(monkeypatch):
    monkeypatch.setattr(SIZES, "group_bytes", 100_000)
    data = parquet_bytes(pa.table({"text": pa.array(prose(400, words=500)).dictionary_encode()}))
    assert len(rewrite(data, "a.parquet", even)) < len(data)
    assert read(rewrite(data, "a.parquet", even), "a.parquet").texts == prose(400, words=500)[::2]


@pytest.mark.parametrize("start", [pa.ipc.new_stream, pa.ipc.new_file])
@pytest.mark.parametrize(("codec", "magic"), [("zstd", b"\x28\xb5\x2f\xfd"), ("lz4", b"\x04\x22\x4d\x18")])
def test_arrow_keeps_its_codec(start, codec, magic):
    table = pa.table({"kind": pa.array(["a"] * 9).dictionary_encode(), "text": prose(9)})
    assert magic in rewrite(arrow_bytes(table, start, codec), "a.arrow")
    assert magic not in rewrite(arrow_bytes(table, start), "a.arrow")


def test_arrow_offsets_outside_their_buffer_never_reach_a_kernel():
    data = arrow_bytes(pa.table({"text": ["x" * 77, "y" * 3]}))
    damaged = data.replace(np.int32([0, 77, 80]).tobytes(), np.int32([0, 1 << 30, 80]).tobytes())
    with pytest.raises(InputError, match="damaged"):
        read(damaged, "a.arrow", quarantine=True)


@pytest.mark.parametrize(
    ("name", "save", "part"),
    [
        ("a.parquet", lambda table: parquet_bytes(table, compression="zstd"), "row group 0"),
        ("a.arrow", lambda table: arrow_bytes(table, codec="zstd"), "record batch 0"),
    ],
)
def test_a_bomb_is_refused_without_being_expanded(name, save, part, monkeypatch):
    monkeypatch.setattr(SIZES, "document_bytes", 1 << 20)
    with pytest.raises(InputError, match=f"a row in {part} is larger than 1 MiB"):
        read(save(pa.table({"text": ["x" * (2 << 20)]})), name)
