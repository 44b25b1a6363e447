import numpy as np
import pytest

from puffer_core.index.sorting import merge_entries, sort_entries, sorting_order


def uniform(rng, size):
    return rng.integers(0, 2**64, size, np.uint64)


SHAPES = {
    "uniform": uniform,
    "all equal": lambda rng, size: np.full(size, 2**63, np.uint64),
    "the two extremes": lambda rng, size: rng.choice(np.array([0, 2**64 - 1], np.uint64), size),
    "few distinct": lambda rng, size: rng.choice(uniform(rng, 40), size),
    "small numbers": lambda rng, size: rng.integers(0, 1000, size, np.uint64),
    "every magnitude": lambda rng, size: uniform(rng, size) >> rng.integers(0, 64, size, np.uint64),
    "one heavy key": lambda rng, size: np.where(rng.random(size) < 0.9, np.uint64(7), uniform(rng, size)),
    "rising": lambda rng, size: np.sort(uniform(rng, size)),
    "falling": lambda rng, size: np.sort(uniform(rng, size))[::-1],
}


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("value_type", [np.uint32, np.uint64])
def test_the_sort_is_stable_and_leaves_its_input_alone(shape, value_type):
    for size in (0, 1, 2, 24, 25, 1000, 8192, 8193, 70_000):
        keys = SHAPES[shape](np.random.default_rng(size), size)
        values = np.iinfo(value_type).max - np.arange(size, dtype=value_type)
        order, original = keys.argsort(kind="stable"), keys.copy()
        sorted_keys, sorted_values = sort_entries(keys, values)
        np.testing.assert_array_equal(sorted_keys, original[order], strict=True)
        np.testing.assert_array_equal(sorted_values, values[order], strict=True)
        np.testing.assert_array_equal(keys, original)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("value_type", [np.uint32, np.uint64, np.float64])
def test_a_merge_is_a_stable_sort_of_its_runs(shape, value_type):
    rng = np.random.default_rng(0)
    for sizes in ([1], [1, 1], [1, 500], [500, 2], [300, 300], [7, 900, 1, 40, 40], [30] * 17):
        keys = [np.sort(SHAPES[shape](rng, size)) for size in sizes]
        values = np.split(np.arange(sum(sizes), dtype=value_type), np.cumsum(sizes)[:-1])
        merged_keys, merged_values = merge_entries(list(zip(keys, values, strict=True)))
        order = np.concatenate(keys).argsort(kind="stable")
        np.testing.assert_array_equal(merged_keys, np.concatenate(keys)[order], strict=True)
        np.testing.assert_array_equal(merged_values, order.astype(value_type), strict=True)


def test_sorting_order_is_a_stable_argsort():
    numbers = np.random.default_rng(0).integers(0, 500, 20_000) << 33
    np.testing.assert_array_equal(sorting_order(numbers), numbers.argsort(kind="stable"))
