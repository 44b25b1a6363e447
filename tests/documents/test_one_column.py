import io
from functools import partial

import pyarrow as pa
import pytest

from puffer_core.documents.files import open_documents
from puffer_core.errors import InputError
from tests.documents.support import FORMATS, jsonl_bytes, opened, parquet_bytes, prose, rows_saved, saved

each_with_fields = pytest.mark.parametrize("ending", [".parquet", ".arrow", ".jsonl", ".json"])


def values_by_row(data, name, column_name):
    """Read alone, and checked against the same from whole records."""

    def of(batches):
        rows = []
        for records in batches:
            rows += (these := [[] for _ in range(len(records))])
            if found := file.values_of(records, column_name):
                assert found.values.type == pa.large_string()
                for row, value in zip(found.rows, found.values.to_pylist(), strict=True):
                    these[row] += [value] * (value is not None)
        return rows

    with opened(data, name) as file:
        alone = of(file.records_for_column(column_name, 2000))
        assert of(file.records(2000)) == of(file.records(1)) == alone
    return alone


def column(data, name, column_name):
    return [values[0] if values else None for values in values_by_row(data, name, column_name)]


@pytest.mark.parametrize("ending", FORMATS)
def test_any_format_gives_one_column_or_says_that_it_has_none(ending):
    data, name = saved(texts := prose(30), ending), f"a{ending}"
    assert column(data, name, "text") == texts
    assert column(data, name, "WARC-Record-ID" if "wet" in ending else "id") == [
        f"doc-{n}" for n in range(30)
    ]
    with opened(data, name) as file:
        assert file.values_of(next(file.records(2000)), "url") is None


@each_with_fields
@pytest.mark.parametrize(
    ("values", "wanted"),
    [
        (["é", ""], ["é", ""]),
        ([-7, 2**62 + 1], ["-7", str(2**62 + 1)]),
        ([12345678901.0, 0.5], ["12345678901", "0.5"]),
        ([True, False], ["true", "false"]),
    ],
)
def test_values_are_the_same_strings_in_every_format(ending, values, wanted):
    rows = [*({"meta": {"a": value}} for value in [*values, None]), {"meta": None}, {}]
    assert column(rows_saved(rows, ending), f"a{ending}", "meta.a") == [*wanted, None, None, None]


@each_with_fields
def test_a_row_with_no_single_value_has_those_of_near_columns_and_lists(ending):
    rows = [
        {"url": "own", "meta": {"URL": "ignored"}},
        {"meta": {"URL": "nested"}},
        {"meta": {"URL": "first"}, "Url": [7, None, 8]},
        {"info.url": "dotted"},
        {"curl": "another name", "links": [{"url": "in a list of objects"}]},
        {"Url": []},
    ]
    found = values_by_row(rows_saved(rows, ending), f"a{ending}", "url")
    assert list(map(sorted, found)) == [["own"], ["nested"], ["7", "8", "first"], ["dotted"], [], []]


def test_a_malformed_row_has_null():
    lines = [
        b'{"a": "x"',
        b'{"a": "x", "b": "\xff"}',
        rb'{"a": "\ud800"}',
        b'{"a": {"b": "x"}}',
        b'{"a": "x"}',
    ]
    assert column(b"\n".join(lines), "a.jsonl", "a") == [None, None, None, None, "x"]
    assert column(parquet_bytes(pa.table({"a": [b"\xff", b"x"]})), "a.parquet", "a") == [None, "x"]


def test_a_field_may_first_come_at_the_end_of_a_file():
    assert column(jsonl_bytes([{}] * 11_000 + [{"a": 1}]), "a.jsonl", "a") == [None] * 11_000 + ["1"]


def test_a_column_that_no_row_could_give_a_value_for_is_an_error():
    with pytest.raises(InputError, match="which is not a single value"):
        column(parquet_bytes(pa.table({"a": [{"b": "x"}]})), "a.parquet", "a")


def test_parquet_reads_that_column_alone():
    class Counting(io.BytesIO):
        count = 0

        def read(self, size=-1):
            self.count += len(data := super().read(size))
            return data

    rows = [{"meta": {"url": f"u{n}", "body": text}} for n, text in enumerate(prose(900, words=400))]
    stream = Counting(data := rows_saved(rows, ".parquet"))
    with open_documents(partial(pa.PythonFile, stream, mode="r"), "a.parquet") as file:
        assert sum(map(len, file.records_for_column("meta.url", 1 << 20))) == 900
    assert stream.count < len(data) / 5
