"""Exclusions reach a row whatever its file calls the column, and wherever the format keeps its values."""

import json
import shutil
from pathlib import Path

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from puffer_core import Corpus
from puffer_core.sizes import SIZES
from tests.documents.support import jsonl_bytes, rows_saved, warc_record
from tests.support.releases import text
from tests.support.traces import holding

SECRET = text("secret", 120)
SITE, OTHER = "https://www.example.com/page", "https://other.org/page"


@pytest.fixture
def corpus(tmp_path):
    return Corpus(tmp_path / "corpus", keep_removed=True)


@pytest.fixture
def saved(tmp_path):
    def save(name, data):
        (path := tmp_path / "inputs" / name).parent.mkdir(exist_ok=True)
        path.write_bytes(data if isinstance(data, bytes) else data.encode())
        return path

    return save


LAYOUTS = {
    "another case": ("url", lambda url: {"URL": url}),
    "nested": ("url", lambda url: {"metadata": {"url": url}}),
    "not nested": ("metadata.url", lambda url: {"url": url}),
    "nested elsewhere": ("metadata.url", lambda url: {"meta": {"Url": url}}),
    "beside a null": ("url", lambda url: {"url": None, "meta": {"url": url}}),
    "a list": ("url", lambda url: {"url": [OTHER, url]}),
}


@pytest.mark.parametrize("ending", [".jsonl", ".parquet"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_an_opt_out_finds_its_column_under_a_near_name(corpus, saved, layout, ending, caplog):
    column, fields = LAYOUTS[layout]

    def ingest(release):
        rows = [{"text": SECRET, **fields(SITE)}, {"text": text(release), **fields(OTHER)}]
        return corpus.ingest(saved(release + ending, rows_saved(rows, ending)), release=release)

    ingest("past")
    receipt = corpus.exclude(name="x", domains=saved("sites.txt", "example.com"), column=column)
    assert (receipt.excluded, receipt.files_without_column) == (1, 0)
    corpus.withdraw("past")

    later = ingest("later")
    assert (later.excluded, later.kept) == (1, 1)
    assert holding(SECRET, corpus.url) == []
    assert "catches nothing" not in caplog.text


@pytest.mark.parametrize("ending", [".jsonl", ".parquet"])
def test_a_row_is_judged_by_its_own_column_and_not_by_that_of_another_thing(corpus, saved, ending):
    rows = [{"text": text(1), "url": OTHER, "meta": {"url": SITE}, "image": {"url": SITE}}]
    rows += [{"text": text(2), "url": None, "meta": {"url": None}, "image": {"url": SITE}}]
    corpus.ingest(saved(f"a{ending}", rows_saved(rows, ending)), release="a")
    assert corpus.exclude(name="x", domains=saved("sites.txt", "example.com"), column="url").excluded == 0


@pytest.mark.parametrize("column", ["url", "WARC-Target-URI"])
def test_an_opt_out_reaches_wet_records_the_quarantined_ones_too(corpus, saved, column):
    bodies = {text(1).encode(): SITE, SECRET.encode() + b"\xff": SITE, text(2).encode(): OTHER}
    wet = b"".join(warc_record(body, **{"WARC-Target-URI": url}) for body, url in bodies.items())
    corpus.ingest(saved("a.wet", wet), release="a", bad_rows="quarantine")

    assert corpus.exclude(name="x", domains=saved("sites.txt", "example.com"), column=column).excluded == 1
    assert holding(SECRET, corpus.url) == []
    later = saved("b.jsonl", jsonl_bytes([{"text": text(3), "url": SITE}]))
    assert corpus.ingest(later, release="b").excluded == 1


def quarantining(corpus, saved, *bad_lines):
    lines = [json.dumps({"id": 100, "url": OTHER, "text": text(1)}), *bad_lines]
    return corpus.ingest(saved("a.jsonl", "\n".join(lines) + "\n"), release="a", bad_rows="quarantine")


def quarantined(corpus):
    (file,) = Path(corpus.url).glob("releases/*/quarantine-*/a.jsonl")
    return file.read_text().splitlines()


def test_the_line_number_of_a_bad_row_is_not_its_id(corpus, saved):
    quarantining(corpus, saved, '{"id": "q",}', '{"id": 2,}')
    corpus.exclude(name="x", ids=saved("ids.txt", "1\n2"))
    assert quarantined(corpus) == ['{"id": "q",}']


@pytest.mark.parametrize("first", ["[1, 2, 3]", "[INFO] a log line", "{"])
def test_a_takedown_works_whatever_the_first_bad_line_looks_like(corpus, saved, first):
    quarantining(corpus, saved, first, json.dumps({"text": SECRET}) + ",", "oops")
    corpus.exclude(name="quiz", passages=saved("quiz.jsonl", jsonl_bytes([{"text": text("item", 30)}])))

    corpus.exclude(name="x", copies_of=saved("notice.jsonl", jsonl_bytes([{"text": SECRET}])))

    assert quarantined(corpus) == [first, "oops"]


@pytest.mark.parametrize("start", ["\ufeff{", "\0\0{", 'the end of a string", '])
def test_a_bad_line_is_erased_however_it_starts(corpus, saved, start):
    quarantining(corpus, saved, f'{start}"url": "{SITE}", "text": "{SECRET}",}}')
    corpus.exclude(name="x", values=saved("urls.txt", SITE), column="url")
    assert holding(SECRET, corpus.url) == []


def test_a_bad_row_of_several_columns_is_erased_as_a_copy(corpus, saved):
    def pairs(*rows):
        return rows_saved([{"question": question, "answer": answer} for question, answer in rows], ".parquet")

    columns, answer = ["question", "answer"], text("answer", 120).encode()
    source = saved("a.parquet", pairs((SECRET, answer + b"\xff"), (text(1), b"Yes.")))
    corpus.ingest(source, release="a", text_column=columns, bad_rows="quarantine")

    corpus.exclude(name="x", copies_of=saved("notice.parquet", pairs((SECRET, answer))), text_column=columns)

    assert holding(SECRET, corpus.url) == []


@pytest.mark.parametrize("ending", [".parquet", ".arrow"])
def test_an_erased_value_leaves_the_schema_in_which_polars_lists_an_enum(corpus, saved, ending):
    enum, is_parquet = pl.Enum(["low", SECRET, "high"]), ending == ".parquet"
    rows = [
        (name, text(name), level, [level], {"inner": level})
        for name, level in zip("abc", enum.categories, strict=True)
    ]
    schema = {
        "id": pl.String,
        "text": pl.String,
        "level": enum,
        "all": pl.List(enum),
        "meta": pl.Struct({"inner": enum}),
    }
    frame, source = pl.DataFrame(rows, schema, orient="row"), saved(f"a{ending}", b"")
    (frame.write_parquet if is_parquet else frame.write_ipc)(source)
    corpus.ingest(source, release="a")
    corpus.snapshot("pinned")

    corpus.exclude(name="x", ids=saved("ids.txt", "b"))

    for url in [*corpus.files(), *corpus.files("pinned")]:
        stored = pq.read_schema(url) if is_parquet else pa.ipc.open_file(url).schema
        assert SECRET.encode() not in stored.serialize().to_pybytes()
        left = (pl.read_parquet if is_parquet else pl.read_ipc)(url)
        assert left.to_dicts() == frame.to_dicts()[::2]


class TestOrderedCategories:
    SCALE = ("low", "middle", SECRET, "high", "unused")

    def source(self, saved, ending, texts):
        """The rows are high, secret, middle and low, both in a column and in a struct."""
        levels = pa.DictionaryArray.from_arrays([3, 2, 1, 0], self.SCALE, ordered=True)
        nested = pa.StructArray.from_arrays([levels], ["level"])
        table = pa.table({"id": [*"abcd"], "text": texts, "level": levels, "meta": nested})
        return saved(f"a{ending}", rows_saved(table, ending))

    def scales(self, corpus):
        """Those of every published file, snapshot and reserve."""
        found = set()
        for pattern in ("data/a/a.*", "snapshots/**/a.*", "releases/*/reserve-*"):
            for path in Path(corpus.url).glob(pattern):
                is_parquet = path.read_bytes().startswith(b"PAR1")
                table = (pq.read_table(path) if is_parquet else pa.ipc.open_file(path).read_all()).flatten()
                assert table["level"].type.ordered
                chunks = table["level"].chunks + table["meta.level"].chunks
                found |= {tuple(chunk.dictionary.to_pylist()) for chunk in chunks}
        return found

    @pytest.mark.parametrize("ending", [".parquet", ".feather"])
    @pytest.mark.parametrize("row", ["published", "in the reserve", "not stored"])
    def test_those_of_an_erased_row_go_and_the_rest_keep_their_order(
        self, tmp_path, saved, ending, row, monkeypatch
    ):
        monkeypatch.setattr(SIZES, "group_bytes", 1)
        corpus = Corpus(tmp_path / "corpus", keep_removed=row != "not stored")
        earlier = saved("earlier.jsonl", jsonl_bytes([{"text": text(2 if row == "published" else 1)}]))
        corpus.ingest(earlier, release="earlier")
        corpus.ingest(self.source(saved, ending, [text(n) for n in range(4)]), release="a")
        corpus.snapshot("pinned")
        assert self.scales(corpus) == {self.SCALE}
        shutil.rmtree(tmp_path / "inputs")

        corpus.exclude(name="x", ids=saved("ids.txt", "b"))
        assert self.scales(corpus) <= {("low", "middle", "high"), ("low", "high")}
        corpus.snapshot("pinned", delete=True)
        corpus.withdraw("earlier")
        corpus.gc()

        assert ("low", "middle", "high") in self.scales(corpus)
        assert corpus.check().ok

    @pytest.mark.parametrize("is_later", [False, True])
    def test_an_opt_out_takes_a_category_that_no_row_uses(self, corpus, saved, is_later):
        corpus.ingest(
            saved("earlier.jsonl", jsonl_bytes([{"level": "", "text": text(9)}])), release="earlier"
        )
        source = self.source(saved, ".parquet", [text(n) for n in range(4)])
        if not is_later:
            corpus.ingest(source, release="a")
            corpus.snapshot("pinned")
        corpus.exclude(name="other", values=saved("list.txt", "absent"), column="level")
        assert self.scales(corpus) <= {self.SCALE}

        corpus.exclude(name="x", values=saved("list.txt", "unused"), column="level")
        corpus.ingest(source, release="a")

        assert self.scales(corpus) == {self.SCALE[:-1]}
        assert corpus.check().ok

    def test_a_later_release_stores_none_of_a_caught_row_until_the_lift(self, corpus, saved):
        corpus.ingest(saved("earlier.jsonl", jsonl_bytes([{"id": "z", "text": text(9)}])), release="earlier")
        corpus.exclude(name="x", values=saved("ids.txt", "b"), column="id")

        corpus.ingest(self.source(saved, ".parquet", [text(n) for n in range(4)]), release="a")
        assert self.scales(corpus) == {("low", "middle", "high")}

        corpus.lift("x")
        assert self.scales(corpus) == {self.SCALE}
