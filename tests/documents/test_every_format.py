import errno
import io
import itertools
from functools import partial

import numpy as np
import pyarrow as pa
import pytest

from puffer_core.documents.files import Columns, open_documents, weave
from puffer_core.errors import InputError
from puffer_core.sizes import SIZES
from tests.documents.support import FORMATS, even, opened, prose, read, rewrite, saved, write

pytestmark = pytest.mark.parametrize("ending", FORMATS)
TEXTS = [*prose(400), "", "a\u2028b\0c\r\n", "WARC/1.0\r\n\r\n"]


@pytest.mark.parametrize("batch_bytes", [700, 1 << 20])
def test_documents_come_back_in_order(ending, batch_bytes):
    found = read(saved(TEXTS, ending), f"a{ending}", batch_bytes=batch_bytes)
    assert found.texts == TEXTS
    assert found.ids == [f"doc-{row}" for row in range(len(TEXTS))]


@pytest.mark.parametrize("rows", [[], [0], [1, 2, 299, 300, 402], [350]])
def test_single_rows_can_be_read(ending, rows):
    with opened(saved(TEXTS, ending), f"a{ending}") as file:
        records = file.records_at([*rows, len(TEXTS)], Columns())
        found = [file.extract(one, row, Columns(), False) for one, row in zip(records, rows, strict=True)]
    assert [one.texts.to_pylist() for one in found] == [[TEXTS[row]] for row in rows]


def test_batches_stay_near_the_size_asked_for(ending):
    with opened(saved(TEXTS, ending), f"a{ending}") as file:
        sizes = [records.nbytes for records in file.records(20_000)]
    assert len(sizes) > 4
    assert max(sizes) < 45_000


def test_output_depends_on_the_kept_rows_alone(ending, monkeypatch):
    monkeypatch.setattr(SIZES, "group_bytes", 9_000)
    data, name = saved(TEXTS, ending), f"a{ending}"
    output = rewrite(data, name, even)
    assert read(output, name).texts == TEXTS[::2]
    assert rewrite(data, name, even, batch_bytes=3_000, workers=3) == output


@pytest.mark.parametrize("kept_share", [0, 0.5, 1])
def test_kept_and_removed_rows_weave_back_into_the_whole(ending, kept_share):
    data, name = saved(TEXTS, ending), f"a{ending}"
    kept = np.random.default_rng(1).random(len(TEXTS)) < kept_share
    with (
        opened(rewrite(data, name, kept.take), name) as published,
        opened(rewrite(data, name, (~kept).take), name) as removed,
    ):
        tables = [*published.records(1 << 20), *removed.records(1 << 20)]
    order = np.argsort(np.argsort(~kept, kind="stable"))
    assert write(published, [weave(tables, order)]) == rewrite(data, name)


def test_a_file_with_no_rows_is_read_and_written(ending):
    output = rewrite(saved([], ending), f"a{ending}")
    assert read(output, f"a{ending}").texts == []


def test_a_missing_text_column_lists_the_others(ending):
    with pytest.raises(InputError, match=r"no text column 'body'. Its columns are: .*'text'"):
        read(saved(TEXTS[:3], ending), f"a{ending}", Columns("body"))


@pytest.mark.parametrize("columns", [Columns(id="url"), Columns(quality="url")])
def test_any_named_column_must_be_there(ending, columns):
    with pytest.raises(InputError, match=r"no (id|quality) column 'url'"):
        read(saved(TEXTS[:3], ending), f"a{ending}", columns)


def test_a_cut_file_is_named(ending):
    data = saved(TEXTS, ending)
    with pytest.raises(InputError, match=rf"'a{ending}'.* cut short"):
        read(data[: len(data) // 2 + 1], f"a{ending}")


def test_damage_anywhere_is_an_input_error_or_harmless(ending):
    data, random = saved(prose(6, words=4), ending), np.random.default_rng(2)
    for _ in range(150):
        damaged = bytearray(data)
        damaged[random.integers(len(data))] = random.integers(256)
        try:
            read(bytes(damaged), f"a{ending}", quarantine=True)
            rewrite(bytes(damaged), f"a{ending}", even)
        except InputError as error:
            assert str(error).isprintable()  # noqa: PT017


class FailingOnce(io.BytesIO):
    def __init__(self, data, sound_reads, fault):
        super().__init__(data)
        self.reads_left, self.fault = sound_reads, fault

    def read(self, size=-1):
        self.reads_left -= 1
        if self.reads_left == -1:
            raise self.fault
        return super().read(size)


@pytest.mark.parametrize(
    "fault",
    [OSError(errno.EIO, "try again"), OSError("try again"), EOFError("try again"), MemoryError("try again")],
    ids=repr,
)
def test_a_failed_read_is_not_blamed_on_the_file(ending, fault):
    data = saved(TEXTS, ending)
    for sound_reads in itertools.count():
        stream, raised = FailingOnce(data, sound_reads, fault), None
        try:
            with open_documents(partial(pa.PythonFile, stream, mode="r"), f"a{ending}") as file:
                list(file.records(1 << 16, Columns()))
        except type(fault) as error:
            raised = str(error)
        assert stream.closed
        if stream.reads_left >= 0:
            break
        assert "try again" in raised
    assert sound_reads


def test_a_document_past_the_limit_is_refused_even_with_quarantine(ending, monkeypatch):
    monkeypatch.setattr(SIZES, "document_bytes", 1 << 20)
    with pytest.raises(InputError, match="larger than 1 MiB"):
        read(saved(["small", "x" * (1 + (1 << 20))], ending), f"a{ending}", quarantine=True)
