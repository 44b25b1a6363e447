from hypothesis import given
from hypothesis import strategies as st

from puffer_core.reports import diff
from puffer_core.reports.diff import diff_words
from tests.reports.support import edited
from tests.support.releases import text

TEXTS = st.lists(st.sampled_from(["a ", "bb\n", "重", "复", " ", "x" * 90, "long " * 60]), max_size=12).map(
    "".join
)


def edits_of(found):
    return [edit for passage in found.passages for edit in passage.edits]


def changes_of(found):
    return [(edit.before, edit.after) for edit in edits_of(found) if edit.changed]


def test_a_changed_word_stands_in_its_context():
    before = text(1, 200)
    found = diff_words(before, edited(before), 1000)
    (passage,) = found.passages
    assert changes_of(found) == [(before.split()[100] + " ", "EDITED ")]
    shown = "".join(edit.before for edit in passage.edits).split()
    assert shown == before.split()[passage.skipped : -found.skipped]
    assert (found.changes, found.complete) == (1, True)


def test_whitespace_is_no_change():
    assert diff_words("one two\nthree", " one\t two three\n", 100).changes == 0


def test_text_without_spaces_is_compared_by_character():
    assert changes_of(diff_words("港口委员会测量了小路", "港口委员会重建了小路", 100)) == [("测量", "重建")]


def test_a_limit_is_owned_up_to(monkeypatch):
    assert not diff_words(text(1), text(2), 100).complete
    monkeypatch.setattr(diff, "MOST_WORDS", 10)
    assert not diff_words(text(1), text(1) + " more", 10_000).complete


@given(TEXTS, TEXTS, st.sampled_from([80, 400, 10_000]))
def test_a_diff_fits_its_room_and_accounts_for_every_word(before, after, room):
    found = diff_words(before, after, room)
    for side, whole in (("before", before), ("after", after)):
        assert sum(len(getattr(edit, side)) for edit in edits_of(found)) <= room
        rest = diff._words(whole)
        for passage in found.passages:
            shown = "".join(getattr(edit, side) for edit in passage.edits)
            rest = rest[passage.skipped :]
            assert "".join(rest).startswith(shown)
            rest = rest[diff._fitting(rest, len(shown)) :]
        assert not found.complete or len(rest) == found.skipped
