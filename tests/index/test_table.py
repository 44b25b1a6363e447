"""Tables give back what was written: by range, by probe and merged."""

import numpy as np
import pytest

from puffer_core.index.layout import Span
from puffer_core.index.merge import MergeInput, earliest_only, merged
from puffer_core.index.probe import find_probes
from puffer_core.index.scratch import Scratch
from puffer_core.index.table import BLOCK, Entries, sections_of
from puffer_core.storage.local import LocalStore
from tests.index.support import LAST_KEY, write_table


@pytest.fixture
def store(tmp_path):
    return LocalStore(str(tmp_path))


def section_of(store, keys, values, path="table", wanted=None):
    part = write_table(store, path, keys, values)
    (section,) = sections_of(store, [part], values.dtype, Span(0, 0, LAST_KEY), wanted)
    return section


def keys_with_repeats(rng, size):
    """A third are one key, which in a large table spans blocks."""
    keys = rng.integers(1, 2**64, size, np.uint64)
    keys[: size // 3] = 2**63
    keys[-1] = LAST_KEY
    return np.sort(keys)


def pairs(pieces):
    return [pair for left, right in pieces for pair in zip(left.tolist(), right.tolist(), strict=True)]


@pytest.mark.parametrize("size", [1, BLOCK - 1, BLOCK, BLOCK + 1, 10 * BLOCK])
@pytest.mark.parametrize("value_type", [np.uint32, np.uint64])
def test_a_range_holds_both_its_ends_and_no_padding(store, size, value_type):
    keys = keys_with_repeats(np.random.default_rng(size), size)
    values = np.iinfo(value_type).max - np.arange(size, dtype=value_type)
    section, written = section_of(store, keys, values), pairs([(keys, values)])
    edges = sorted({0, 2**63, 2**63 + 1, LAST_KEY, *keys[:: BLOCK - 1].tolist(), *keys[::BLOCK].tolist()})
    for low, high in ((low, high) for low in edges for high in edges if low <= high):
        assert pairs(section.read(low, high)) == [pair for pair in written if low <= pair[0] <= high]


def test_a_bitmap_chooses_entries_by_value(store):
    rng = np.random.default_rng(0)
    keys, values = keys_with_repeats(rng, 1000), rng.permutation(1000).astype(np.uint32)
    wanted = rng.random(1000) < 0.1
    wanted[0] = True  # the value that padding has
    found = section_of(store, keys, values, wanted=np.packbits(wanted, bitorder="little")).read(0, LAST_KEY)
    assert pairs(found) == pairs([(keys[wanted[values]], values[wanted[values]])])


@pytest.mark.parametrize("count", [1, 30, 300, 20_000])
def test_probes_find_every_holder_of_their_keys(store, count):
    rng = np.random.default_rng(count)
    keys, values = keys_with_repeats(rng, 5000), np.arange(5000, dtype=np.uint32)
    present = rng.choice(keys, count)
    probes = np.unique(np.concatenate([present, present - 1, np.array([2**63, LAST_KEY], np.uint64)]))
    hits = np.isin(keys, probes)
    expected = pairs([(probes.searchsorted(keys[hits]), values[hits])])
    assert pairs(find_probes(probes, section_of(store, keys, values))) == expected


@pytest.mark.parametrize("size", [1, 15, 16, 17, BLOCK - 1, BLOCK, BLOCK + 1, 700])
def test_probes_tell_apart_keys_that_differ_only_in_low_bits(store, size):
    rng = np.random.default_rng(size)
    for at, bits in enumerate((4, 31, 32, 33, 63)):
        centres = rng.integers(8, 2**bits, 5, np.uint64)
        keys = np.sort(rng.choice(centres, size) + 2 * rng.integers(0, 40, size, np.uint64))
        probes = np.unique(np.concatenate([keys[::2], keys + 1, keys + 2**32, keys[-1:], keys[:1] * 0]))
        hits, values = np.isin(keys, probes), np.arange(size, dtype=np.uint32)
        expected = pairs([(probes.searchsorted(keys[hits]), values[hits])])
        assert pairs(find_probes(probes, section_of(store, keys, values, f"table-{at}"))) == expected


def test_a_few_probes_read_little_of_a_large_table(store):
    keys = np.sort(np.random.default_rng(0).integers(1, 2**64, 500_000, np.uint64))
    section = section_of(store, keys, np.arange(len(keys), dtype=np.uint32))
    assert len(pairs(find_probes(keys[::50_000].copy(), section))) == 10
    assert store.traffic.bytes_read < section.blob.size / 50


@pytest.mark.parametrize("batch_entries", [300, 1 << 20])
def test_a_merge_splits_no_key_and_keeps_the_order_of_its_tables(store, batch_entries):
    rng = np.random.default_rng(0)
    pool = keys_with_repeats(rng, 1500)
    tables = [(np.sort(rng.choice(pool, 1000)), np.arange(1000, dtype=np.uint32) + at) for at in (5000, 0)]
    feeds = [MergeInput(section_of(store, *one, f"t{at}")) for at, one in enumerate(tables)]
    batches = list(merged(store, feeds, Span(0, 1, LAST_KEY), batch_entries))
    assert (len(batches) > 1) == (batch_entries < 2000)
    assert pairs(batch[1:] for batch in batches) == sorted(pairs(tables), key=lambda pair: pair[0])


def test_thinning_keeps_the_first_holder_in_the_lowest_release():
    keys, holders = (
        np.array([1, 1, 1, 1, 1, 2, 3, 3], np.uint64),
        np.array([25, 17, 8, 2, 12, 4, 19, 11], np.uint32),
    )
    thinned = earliest_only(Entries(0, keys, holders), np.array([0, 10, 20]))
    assert pairs([thinned[1:]]) == [(1, 8), (2, 4), (3, 19)]


@pytest.mark.parametrize("room", [0, 1 << 20])
def test_scratch_tables_merge_alike_from_memory_and_from_the_store(store, room):
    rng, scratch, span = np.random.default_rng(0), Scratch(store, room), Span(1, 2**62, 2**63)
    tables = [(keys_with_repeats(rng, 2000), rng.permutation(2000).astype(np.uint32)) for _ in range(2)]
    parts = [
        scratch.put(f"t{at}", [Entries(0, *tables[0]), Entries(1, *one)], 1) for at, one in enumerate(tables)
    ]
    feeds = [
        MergeInput(section) for part in parts for section in scratch.sections(part, np.dtype("<u4"), span)
    ]
    expected = sorted(
        (pair for pair in pairs(tables) if span.low <= pair[0] <= span.high), key=lambda p: p[0]
    )
    assert pairs(batch[1:] for batch in merged(store, feeds, span, 300)) == expected
    assert len(store.walk("")) == (0 if room else 2)


@pytest.mark.parametrize("rows", [[], [0], [4], [1, 2], [0, 1, 2, 3, 4]])
def test_entries_can_be_left_out(rows):
    entries = Entries(0, np.arange(10, 15, dtype=np.uint64), np.arange(5, dtype=np.uint32))
    assert pairs([entries.without(np.array(rows, np.int64))[1:]]) == [
        (10 + at, at) for at in range(5) if at not in rows
    ]
