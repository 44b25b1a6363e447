import pytest
from hypothesis import given
from hypothesis import strategies as st

from puffer_core.reports.diff import diff_words, shared_passage
from puffer_core.reports.limits import LIMITS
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
    monkeypatch.setattr(LIMITS, "diff_words", 10)
    assert not diff_words(text(1), text(1) + " more", 10_000).complete


@given(TEXTS, TEXTS, st.sampled_from([80, 400, 10_000]), st.sampled_from([7, 50_000]))
def test_a_diff_fits_its_room_and_with_what_it_leaves_out_is_both_texts(before, after, room, most_words):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(LIMITS, "diff_words", most_words)
        found = diff_words(before, after, room, with_rest=True)
    assert found.complete == (found.rest is None)
    for side, whole, rest in zip(("before", "after"), (before, after), found.rest or ("", ""), strict=True):
        assert sum(len(getattr(edit, side)) for edit in edits_of(found)) <= room
        assert "".join(rebuilt(found, side, rest).split()) == "".join(whole.split())


def rebuilt(found, side, rest=""):
    passages = (
        (one.skipped_text or "") + "".join(getattr(edit, side) for edit in one.edits)
        for one in found.passages
    )
    return "".join(passages) + (found.skipped_text or "") + rest


def test_a_long_text_is_aligned_in_pieces_though_a_passage_has_moved_and_another_repeats():
    words = text(1, 9000).split()
    words[7000:7600] = words[6000:6600]
    changed = [*words[:1000], *words[2200:8000], *words[1000:2200], *words[8000:]]
    for at in (499, 1500, 3001, 8500):
        changed[at] = "EDITED"
    before, after = " ".join(words), " ".join(changed)

    found = diff_words(before, after, 10**6, with_rest=True)

    sizes = [tuple(len(side.split()) for side in change) for change in changes_of(found)]
    assert sizes == [(1, 1), (1200, 0), (1, 1), (1, 1), (0, 1200), (1, 1)]
    assert (rebuilt(found, "before"), rebuilt(found, "after")) == (before, after)


def test_where_the_limit_cuts_is_no_change(monkeypatch):
    monkeypatch.setattr(LIMITS, "diff_words", 50)
    assert changes_of(diff_words(text(1), f"two more {text(1)}", 10_000)) == [("", "two more ")]


@pytest.mark.parametrize(
    ("others", "shared"),
    [
        (["a b c d e f g"], "a b c\nd e f g"),
        (["a X c d e f g", "a b c d e f Y"], "c\nd e f"),
        (["a b NEW c d e f g"], "c\nd e f g"),
        (["a b c", "e f g"], ""),
        ([""], ""),
    ],
)
def test_the_shared_passage_is_the_longest_that_all_have(others, shared):
    assert shared_passage("a b c\nd e f g", others) == shared
