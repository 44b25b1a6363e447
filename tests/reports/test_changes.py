"""tests/operations/test_snapshots.py follows `changes` through every kind of commit."""

from contextlib import contextmanager

from puffer_core.storage.local import LocalStore
from tests.support.releases import text
from tests.support.training import rows_under


def test_documents_agree_with_files_where_two_snapshots_hold_other_releases(corpus, add, tmp_path):
    add("a", [text(1)])
    add("b", [text(2)])
    corpus.snapshot("first", matching="a")
    corpus.snapshot("second", matching="b")

    found = corpus.changes(since="first", until="second", output=tmp_path / "out")

    assert ([file.release for file in found.gone], [file.release for file in found.new]) == (["a"], ["b"])
    listed = [(row["id"], row["change"]) for row in rows_under(tmp_path / "out")]
    assert listed == [("a/0", "went"), ("b/0", "came")]


def test_a_row_that_was_erased_from_both_snapshots_is_listed_as_gone(corpus, add, tmp_path):
    add("a", [text(1), text(2)])
    corpus.snapshot("first")
    corpus.snapshot("second")
    (tmp_path / "ids.txt").write_text("a/0")
    corpus.exclude(name="x", ids=tmp_path / "ids.txt")

    corpus.changes(since="first", until="second", output=tmp_path / "out")

    listed = [(row["id"], row["why"], row["published_row"]) for row in rows_under(tmp_path / "out")]
    assert listed == [("a/0", "excluded", None)]


def test_a_second_try_leaves_no_file_of_the_first(corpus, add, tmp_path, monkeypatch):
    add("a", [text(1)])
    corpus.snapshot("first")
    add("b", [text(2)])
    add("c", [text(3)])
    stream, rivals = LocalStore.stream, [lambda: (corpus.withdraw("b"), corpus.gc())]

    @contextmanager
    def overtaken(store, path):
        with stream(store, path) as write:
            yield write
        if path.startswith("b/") and rivals:
            rivals.pop()()
            raise FileNotFoundError

    monkeypatch.setattr(LocalStore, "stream", overtaken)
    corpus.changes(since="first", output=tmp_path / "out")

    assert not rivals
    assert [row["id"] for row in rows_under(tmp_path / "out")] == ["c/0"]
