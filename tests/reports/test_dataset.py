import json

import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest

from puffer_core import Corpus, UsageError
from tests.support.releases import text


def ingest(corpus, folder, name, table, kind="parquet"):
    path = folder / f"{name}.{'parquet' if kind == 'parquet' else 'arrow'}"
    if kind == "parquet":
        pq.write_table(table, path)
    else:
        with (pa.ipc.new_file if kind == "file" else pa.ipc.new_stream)(path, table.schema) as writer:
            writer.write_table(table)
    corpus.ingest(path, release=name)


@pytest.mark.parametrize("kind", ["parquet", "file", "stream"])
def test_releases_of_other_schemas_make_one_table(kind, place, tmp_path):
    corpus = Corpus(*place)
    stars = pa.array([1, 2], pa.int8())
    ingest(corpus, tmp_path, "a", pa.table({"id": [1, 2], "text": [text(1), text(2)], "stars": stars}))
    later = {"text": [text(2), text(3)], "id": ["x", "y"], "stars": [0.5, 1.5], "url": ["u", "v"]}
    ingest(corpus, tmp_path, "b=1 %20", pa.table(later), kind)
    corpus.snapshot("s")
    corpus.withdraw("a")

    assert sorted(corpus.dataset("s").to_table().to_pylist(), key=lambda row: row["id"]) == [
        {"id": "1", "text": text(1), "stars": 1, "url": None, "release": "a"},
        {"id": "2", "text": text(2), "stars": 2, "url": None, "release": "a"},
        {"id": "y", "text": text(3), "stars": 1.5, "url": "v", "release": "b=1 %20"},
    ]
    assert corpus.dataset("s").count_rows(ds.field("release") == "a") == 2
    assert corpus.dataset().to_table()["id"].to_pylist() == ["x", "y"]


def test_a_column_named_release_stays_the_users(tmp_path):
    corpus = Corpus(tmp_path / "corpus")
    ingest(corpus, tmp_path, "a", pa.table({"text": [text(1)], "release": [1999]}))

    assert corpus.dataset().to_table().to_pylist() == [
        {"text": text(1), "release": 1999, "puffer_release": "a"}
    ]


def test_a_dataset_that_is_ingested_again_keeps_all_its_columns(tmp_path):
    corpus = Corpus(tmp_path / "corpus")
    ingest(corpus, tmp_path, "b", pa.table({"text": [text(1)], "release": [1999], "puffer_release": ["a"]}))

    assert corpus.dataset().to_table().to_pylist() == [
        {"text": text(1), "release": 1999, "puffer_release": "a", "puffer_puffer_release": "b"}
    ]


def test_an_empty_corpus_has_no_rows_and_json_lines_are_refused(tmp_path):
    corpus = Corpus(tmp_path / "corpus")
    corpus.create()
    assert corpus.dataset().count_rows() == 0
    (tmp_path / "a.jsonl").write_text(json.dumps({"text": text(1)}))
    corpus.ingest(tmp_path / "a.jsonl", release="a")

    with pytest.raises(UsageError, match=r"a has a\.jsonl"):
        corpus.dataset()
