"""Files saved by other tools are read, and their output loads again with the same tool."""

import io
import os
import re
import subprocess
import sys
from pathlib import Path

import duckdb
import pandas as pd
import polars as pl
import pyarrow.parquet as pq
import pytest

from puffer_core import Corpus
from puffer_core.documents.files import Columns
from puffer_core.errors import InputError
from puffer_core.sizes import SIZES
from tests.documents.conversations import EXCHANGES, as_openai, as_sharegpt
from tests.documents.support import FORMATS, even, jsonl_bytes, prose, read, rewrite, rows_saved, saved

TEXTS = prose(60)
DATA = {"text": TEXTS, "n": list(range(60)), "tags": [["a", "b"]] * 60, "meta": [{"lang": "en"}] * 60}
JSON_NAMES = ["a.jsonl", "a.jsonl.gz", "a.jsonl.zst"]


@pytest.fixture(autouse=True)
def many_groups(monkeypatch):
    monkeypatch.setattr(SIZES, "group_bytes", 3_000)


def halve(path: Path) -> Path:
    assert read(path.read_bytes(), path.name).texts == TEXTS
    output = path.with_name(f"kept-{path.name}")
    output.write_bytes(rewrite(path.read_bytes(), path.name, even, workers=2))
    return output


@pytest.mark.parametrize("name", ["a.parquet", "a.parquet.gzip", "a.feather", *JSON_NAMES, "a.jsonl.bz2"])
def test_pandas(tmp_path, name):
    frame, path = pd.DataFrame(DATA), tmp_path / name
    if "jsonl" in name:
        frame.to_json(path, orient="records", lines=True)
        before, after = (pd.read_json(file, lines=True) for file in (path, halve(path)))
    else:
        frame = frame.assign(kind=pd.Categorical(sorted("xyz" * 20)), at=pd.Timestamp("2026-01-01", tz="UTC"))
        (frame.to_feather if "feather" in name else frame.to_parquet)(path)
        before, after = map(pd.read_feather if "feather" in name else pd.read_parquet, (path, halve(path)))
    pd.testing.assert_frame_equal(after, before[::2].reset_index(drop=True))


@pytest.mark.parametrize(
    ("name", "save", "load", "options"),
    [
        ("a.parquet", pl.DataFrame.write_parquet, pl.read_parquet, {}),
        ("a.arrow", pl.DataFrame.write_ipc, pl.read_ipc, {}),
        ("a.arrow", pl.DataFrame.write_ipc, pl.read_ipc, {"compression": "zstd"}),
        ("a.arrows", pl.DataFrame.write_ipc_stream, pl.read_ipc_stream, {"compression": "lz4"}),
        ("a.ndjson", pl.DataFrame.write_ndjson, pl.read_ndjson, {}),
        ("a.ndjson.gz", pl.DataFrame.write_ndjson, pl.read_ndjson, {"compression": "gzip"}),
        ("a.ndjson.zst", pl.DataFrame.write_ndjson, pl.read_ndjson, {"compression": "zstd"}),
    ],
)
def test_polars(tmp_path, name, save, load, options):
    kinds = pl.Series(sorted("xyz" * 20))
    frame = pl.DataFrame(DATA).with_columns(
        kind=kinds.cast(pl.Categorical), level=kinds.cast(pl.Enum(["y", "z", "x"]))
    )
    save(frame, path := tmp_path / name, **options)
    before, after = load(path), load(halve(path))
    assert after.schema == before.schema
    assert after.equals(before[::2])
    if "json" not in name:
        assert load(rewrite(path.read_bytes(), name, lambda rows: rows < 0)).equals(before[:0])


@pytest.mark.parametrize("name", ["a.parquet", *JSON_NAMES])
def test_duckdb(tmp_path, name):
    path = tmp_path / name
    with duckdb.connect(config={"autoinstall_known_extensions": False}) as database:
        database.register("frame", pd.DataFrame(DATA))
        odd = (
            "to_days(n::INT) span, uuid() id, 1.5::DECIMAL(4, 1) price, MAP {'k': n} pairs, '{}'::JSON extra"
        )
        database.execute(f"COPY (SELECT *, {odd} FROM frame) TO '{path}'")
        before, after = (database.sql(f"FROM '{file}'") for file in (path, halve(path)))
        assert after.types == before.types
        assert after.fetchall() == before.fetchall()[::2]


def test_datasets(tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    from datasets import ClassLabel, Dataset

    before = Dataset.from_dict(DATA).cast_column("n", ClassLabel(num_classes=60))
    before.save_to_disk(tmp_path / "saved")
    before.to_parquet(tmp_path / "a.parquet")
    before.to_json(tmp_path / "a.json")
    cache = {"cache_dir": str(tmp_path / "cache")}
    from_arrow = Dataset.from_file(str(halve(next((tmp_path / "saved").glob("*.arrow")))))
    from_parquet = Dataset.from_parquet(str(halve(tmp_path / "a.parquet")), **cache)
    from_json = Dataset.from_json(str(halve(tmp_path / "a.json")), **cache)
    assert from_arrow.features == from_parquet.features == before.features
    assert from_arrow.to_list() == from_parquet.to_list() == from_json.to_list() == before.to_list()[::2]


@pytest.mark.parametrize(
    ("ending", "builder"),
    [(".parquet", "parquet"), (".arrow", "arrow"), (".feather", "arrow"), (".jsonl.gz", "json")],
)
def test_datasets_loads_files_that_lost_every_row(tmp_path, monkeypatch, ending, builder):
    monkeypatch.setenv("HF_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    from datasets import load_dataset

    whole = saved(TEXTS, ending)
    empty = rewrite(whole, f"a{ending}", lambda rows: rows < 0)
    files = [tmp_path / f"{number}{ending}" for number in range(3)]
    for path, data in zip(files, (empty, whole, empty), strict=True):
        path.write_bytes(data)
    loaded = load_dataset(builder, data_files=list(map(str, files)), cache_dir=tmp_path / "cache")
    assert list(loaded["train"]["text"]) == TEXTS


def test_conversations_read_the_same_from_whichever_tool_saved_them(tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    from datasets import load_dataset

    rows = [{"messages": as_openai(exchange)} for exchange in EXCHANGES]
    (source := tmp_path / "chats.jsonl").write_bytes(jsonl_bytes(rows))
    loaded = load_dataset("json", data_files=str(source), cache_dir=tmp_path / "cache")["train"]
    loaded.to_parquet(tmp_path / "datasets.parquet")
    loaded.to_json(tmp_path / "datasets.json", lines=False)
    with duckdb.connect(config={"autoinstall_known_extensions": False}) as database:
        database.execute(f"COPY (FROM '{source}') TO '{tmp_path}/duckdb.parquet'")
    pd.DataFrame(rows).to_json(tmp_path / "pandas.json", orient="records", indent=2)
    uniform = pl.DataFrame([{"messages": as_sharegpt(exchange)} for exchange in EXCHANGES[:-1]])
    uniform.write_ipc(tmp_path / "polars.arrow")

    def texts(name):
        return read((tmp_path / name).read_bytes(), name, Columns("messages")).texts

    for name in ("datasets.parquet", "datasets.json", "duckdb.parquet", "pandas.json"):
        assert texts(name) == texts(source.name), name
    assert texts("polars.arrow") == texts(source.name)[:-1]


@pytest.mark.parametrize("has_splits", [False, True])
def test_a_saved_dataset_is_published_as_one(tmp_path, monkeypatch, has_splits):
    monkeypatch.setenv("HF_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    from datasets import Dataset, DatasetDict, load_from_disk

    def lengths():
        loaded = load_from_disk(tmp_path / "corpus/data/r2")
        rows = loaded["train"] if has_splits else loaded
        return list(rows.map(lambda row: {"size": len(row["text"])})["size"])

    corpus, rows = Corpus(tmp_path / "corpus"), Dataset.from_dict(DATA)
    if has_splits:
        DatasetDict(train=rows).save_to_disk(tmp_path / "r2", num_shards={"train": 3})
    else:
        rows.save_to_disk(tmp_path / "r2", num_shards=3)
    (tmp_path / "state.json").write_bytes(saved(TEXTS[:30], ".jsonl"))
    assert corpus.ingest(tmp_path / "state.json", release="r1").documents == 30
    assert corpus.ingest(tmp_path / "r2", release="r2").documents == 60
    assert lengths() == list(map(len, TEXTS[30:]))
    corpus.withdraw("r1")
    assert lengths() == list(map(len, TEXTS))  # and not what `map` cached before


def test_no_format_imports_pandas(tmp_path):
    for ending in FORMATS:
        (tmp_path / f"a{ending}").write_bytes(saved(TEXTS, ending))
    for ending in (".parquet", ".jsonl"):
        rows = [{"text": as_openai(exchange)} for exchange in EXCHANGES[:-1]]
        (tmp_path / f"chats{ending}").write_bytes(rows_saved(rows, ending))
    script = """
import pathlib, sys
from tests.documents.support import even, read, rewrite
for path in pathlib.Path(sys.argv[1]).iterdir():
    read(rewrite(path.read_bytes(), path.name, even), path.name)
sys.exit("pandas" in sys.modules)
"""
    subprocess.run([sys.executable, "-c", script, tmp_path], cwd=Path(__file__).parents[2], check=True)


@pytest.fixture
def parquet_testing() -> Path:
    """Files of apache/parquet-testing, and a README.md table of file, text column, type, rows and nulls."""
    if not (folder := os.environ.get("PUFFER_TEST_FORMATS")):
        pytest.skip("PUFFER_TEST_FORMATS names no folder")
    return Path(folder)


def test_parquet_from_other_writers(parquet_testing):
    listed = re.findall(
        r"\| (\S+) \| `(.+)` \| \w+ \| (\d+) \| (\d+) \|", (parquet_testing / "README.md").read_text()
    )
    assert listed
    for name, column, rows, nulls in listed:
        data = (parquet_testing / name).read_bytes()
        texts = read(data, name, Columns(column)).texts
        assert (len(texts), texts.count(None)) == (int(rows), int(nulls)), name
        before, after = (pq.ParquetFile(io.BytesIO(file)) for file in (data, rewrite(data, name, even)))
        assert after.schema.equals(before.schema), name
        assert after.metadata.metadata == before.metadata.metadata, name
        assert after.read().equals(before.read().take(list(range(0, len(texts), 2)))), name
    lists = (parquet_testing / "list_columns.parquet").read_bytes()
    assert read(lists, "a.parquet", Columns("utf8_list")).texts == ["abc\nefg\nhij", None, "efg\nhij\nxyz"]
    with pytest.raises(InputError, match="which is not text"):
        read(lists, "a.parquet", Columns("int64_list"))
