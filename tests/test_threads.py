"""Work on threads keeps its order, its bounds and its errors."""

import threading
from contextlib import ExitStack

import pytest

from puffer_core.threads import Crew, chained, cores_in_quota, in_order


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


@pytest.mark.parametrize("way", ["in_order", "chained"])
def test_the_last_piece_of_work_takes_over_the_threads_of_the_others(way):
    crew, together, own = Crew(3), threading.Barrier(3), threading.get_ident()

    def work(number):
        if number >= 6:
            together.wait(60)
        return number, threading.get_ident() == own

    def stream(number):
        yield work(number)

    with crew.at_work(), ExitStack() as others:
        for _ in range(2):
            others.enter_context(crew.at_work())
        results = (
            in_order(work, range(9), crew) if way == "in_order" else chained(map(stream, range(9)), crew, 2)
        )
        alone = [next(results) for _ in range(6)]
        others.close()
        assert alone + list(results) == [(number, number < 6) for number in range(9)]


@pytest.mark.parametrize(("limit", "cores"), [("max 100000", None), ("250000 100000", 3), ("5000 100000", 1)])
def test_a_container_has_only_the_cores_of_its_quota(limit, cores, tmp_path):
    (tmp_path / "cpu.max").write_text(f"{limit}\n")
    assert cores_in_quota(tmp_path / "cpu.max") == cores
