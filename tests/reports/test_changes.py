"""tests/operations/test_snapshots.py follows `changes` through every kind of commit."""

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
