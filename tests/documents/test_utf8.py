import pytest

from puffer_core.documents.arrays import binaries, bytes_of, offsets_of
from puffer_core.documents.utf8 import valid_utf8


def judged(rows):
    array = binaries(rows)
    return valid_utf8(bytes_of(array), offsets_of(array)).tolist()


@pytest.mark.parametrize(
    ("middle", "is_sound"), [("🙂".encode(), True), (b"\xf0\x9f\x99", False), (b"\x80", False)]
)
def test_a_character_is_judged_wherever_it_lies_in_a_long_text(middle, is_sound):
    for before in range(1100):
        assert judged([b"a" * before + middle + b"a" * (1099 - before), b"b"]) == [is_sound, True]


def test_two_rows_cannot_share_a_character():
    assert judged([b"a", b"\xc3", b"", b"\xa9", b""]) == [True, False, True, False, True]
