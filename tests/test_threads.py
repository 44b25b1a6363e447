"""Work on threads keeps its order, its bounds and its errors."""

import pytest

from puffer_core.threads import chained


@pytest.mark.parametrize("workers", [1, 2, 5])
def test_chained_streams_keep_their_order(workers):
    sizes = [0, 7, 1, 0, 3, 12]

    def stream(at):
        yield from ((at, item) for item in range(sizes[at]))

    streams = map(stream, range(len(sizes)))
    assert list(chained(streams, workers, 2)) == [
        (at, n) for at, size in enumerate(sizes) for n in range(size)
    ]


def test_the_first_stream_to_fail_in_order_is_blamed_and_every_open_one_is_closed():
    opened, closed = [], []

    def stream(number):
        opened.append(number)
        try:
            yield from range(1, 4 - number)
            raise ValueError(number)
        finally:
            closed.append(number)

    with pytest.raises(ValueError, match="0"):
        list(chained(map(stream, range(100)), 3, 2))
    assert sorted(closed) == sorted(opened)
    assert max(opened) <= 2
