"""One Parquet file is decoded by several threads, a run of row groups each."""

import random
import threading

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from fsspec.spec import AbstractBufferedFile

from puffer_core import Corpus, InputError
from puffer_core.documents.files import Columns, open_documents
from puffer_core.storage.client import READ_AHEAD
from tests.support.oracle import published
from tests.support.releases import text

ROWS = pa.table({"meta": [{"n": n} for n in range(900)], "text": [text(n % 700) for n in range(900)]})


def saved(group_rows, **options):
    sink = pa.BufferOutputStream()
    pq.write_table(ROWS, sink, row_group_size=group_rows, use_dictionary=False, **options)
    return sink.getvalue().to_pybytes()


@pytest.mark.parametrize("group_rows", [1, 37, 450, 900])
@pytest.mark.parametrize("only", [None, Columns()])
def test_rows_come_in_order_and_every_handle_is_closed(group_rows, only):
    data, handles = saved(group_rows), []

    def open_file():
        handles.append(pa.BufferReader(data))
        return handles[-1]

    with open_documents(open_file, "a.parquet") as file:
        read = pa.concat_tables(file.records(20_000, only, workers=4))
    assert read == ROWS.select(["text"] if only else ["meta", "text"])
    assert all(handle.closed for handle in handles)
    assert len(handles) <= (1 if group_rows == 900 else 4)


def test_several_threads_decode():
    with open_documents(lambda: pa.BufferReader(saved(10)), "a.parquet") as file:
        before = threading.active_count()
        records = file.records(20_000, workers=4)
        next(records)
        assert threading.active_count() >= before + 2
        records.close()
        assert threading.active_count() <= before


def test_a_damaged_row_group_is_blamed_by_its_own_row():
    data = bytearray(saved(100, write_page_checksum=True))
    data[pq.read_metadata(pa.BufferReader(bytes(data))).row_group(6).column(1).data_page_offset + 5000] ^= 1
    with (
        open_documents(lambda: pa.BufferReader(bytes(data)), "a.parquet") as file,
        pytest.raises(InputError, match="from row 600 on"),
    ):
        list(file.records(20_000, workers=4))


def test_the_published_bytes_depend_on_neither_workers_nor_memory(place, tmp_path):
    url, options = place
    pq.write_table(
        pa.concat_tables([ROWS] * 12), tmp_path / "a.parquet", row_group_size=200, use_dictionary=False
    )
    results = []
    for name, resources in {
        "one": {"workers": 1},
        "many": {"workers": 64},
        "tight": {"memory": "32MB"},
    }.items():
        report = Corpus(f"{url}-{name}", options).ingest(tmp_path / "a.parquet", release="a", **resources)
        results.append((report.kept, published(f"{url}-{name}", options)["a/a.parquet"]))
    assert results[0][0] == 700
    assert results[0] == results[1] == results[2]


def test_a_remote_file_of_several_columns_is_not_fetched_over_and_over():
    chance, fetched, sink = random.Random(0), [], pa.BufferOutputStream()
    sizes = {"title": 300, "text": 2000}
    table = pa.table({name: [chance.randbytes(size) for _ in range(12_000)] for name, size in sizes.items()})
    pq.write_table(table, sink, compression="none", use_dictionary=False)
    data = sink.getvalue().to_pybytes()

    class Remote(AbstractBufferedFile):
        def _fetch_range(self, start, stop):
            fetched.append(len(data[start:stop]))
            return data[start:stop]

    remote = Remote(None, "a.parquet", block_size=READ_AHEAD, size=len(data))
    with open_documents(lambda: pa.PythonFile(remote, mode="r"), "a.parquet") as file:
        assert sum(map(len, file.records(1 << 20))) == len(table)
    assert sum(fetched) < 1.5 * len(data)
