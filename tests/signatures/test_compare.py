import numpy as np
import pytest

from puffer_core.jit import kernel
from puffer_core.rule import Rule
from puffer_core.signatures import open_signer
from puffer_core.signatures.compare import count_agreement
from tests.signatures.support import RULES, assert_same, buckets, unpacked

VERIFYING = {name: rule for name, rule in RULES.items() if rule.verifies} | {
    "identical only": Rule(verify=1.0),
    "lenient": Rule(hashes=400, bits=8, verify=0.3),
    "narrow": Rule(bands=2, rows=4, hashes=9),
}


def brute_force(rule, probes, holders, starts, stops):
    probes, holders = unpacked(rule, probes), unpacked(rule, holders)
    found, agreement = np.full(len(probes), -1), np.zeros(len(probes), np.int64)
    for number, probe in enumerate(probes):
        agreements = (holders[starts[number] : stops[number]] == probe).sum(axis=1)
        for place in np.flatnonzero(agreements >= rule.needed)[:1]:
            found[number], agreement[number] = starts[number] + place, agreements[place]
    return found, agreement


@pytest.mark.parametrize("name", VERIFYING)
def test_first_matches_equal_brute_force(name):
    rule = VERIFYING[name]
    search = buckets(
        rule, 1, [(1, 1), (3, 2), (31, 50), (32, 3), (300, 99), (300, 100), (500, 400), (2, 300)]
    )
    expected = brute_force(rule, *search)
    assert 0.2 < (expected[0] >= 0).mean() < 0.9
    assert_same(open_signer(rule, "cpu").first_matches(*search), expected)


@kernel
def agreements(left, right, layout):
    out = np.empty((len(left), len(right)), np.int64)
    for i in range(len(left)):
        for j in range(len(right)):
            out[i, j] = count_agreement(left, i, right, j, layout)
    return out


@pytest.mark.parametrize("name", [name for name, rule in RULES.items() if rule.verifies])
def test_a_kernel_can_count_agreement_also_in_wider_rows(name):
    rule = RULES[name]
    left, right, *_ = buckets(rule, 3, [(20, 9)])
    expected = (unpacked(rule, left)[:, None] == unpacked(rule, right)).sum(axis=2)
    with_checksums = np.pad(right, ((0, 0), (0, 11)), constant_values=7)
    np.testing.assert_array_equal(agreements(left, with_checksums, rule.layout), expected)


def test_any_layout_is_accepted():
    probes, holders, starts, stops = buckets(Rule(), 2, [(40, 200)])
    holders.flags.writeable = False
    search = np.asfortranarray(probes), holders, starts.astype(np.int32), stops.repeat(2)[::2]
    assert_same(open_signer(Rule(), "cpu").first_matches(*search), brute_force(Rule(), *search))


def test_nothing_to_compare():
    signer, none, zero = open_signer(Rule(), "cpu"), np.zeros((0, 192), np.uint8), np.zeros(1, np.int64)
    assert signer.first_matches(none, none, zero[:0], zero[:0])[0].tolist() == []
    assert signer.first_matches(np.zeros((1, 192), np.uint8), none, zero, zero)[0].tolist() == [-1]


@pytest.mark.parametrize(("width", "start", "stop"), [(192, -1, 1), (192, 0, 2), (128, 0, 1)])
def test_ranges_outside_the_holders_are_refused(width, start, stop):
    signatures = np.zeros((1, width), np.uint8)
    with pytest.raises(ValueError, match=r"holders|192 bytes"):
        open_signer(Rule(), "cpu").first_matches(signatures, signatures, np.array([start]), np.array([stop]))
