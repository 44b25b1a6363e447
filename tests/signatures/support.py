"""Texts and rules that the signature tests share."""

import random
from itertools import accumulate

import numpy as np
import pyarrow as pa

from puffer_core.rule import Rule
from puffer_core.signatures import open_signer
from puffer_core.signatures.buffers import packed

PHRASES = [
    "The quick brown fox", "JUMPS", "Straße", "İstanbul ırmak", "ΟΔΟΣ οδός", "Tiếng Việt", "Vie\u0323\u0302t",
    "e\u0302\u0323", "한국어", "\u1112\u1161\u11ab", "がぎぐ", "か\u3099", "重复数据删除",
    "ภาษาไทยน้ำ", "हिन्दी क़",
    "العَرَبِيَّة", "שָׁלוֹם", "Привет, край", "😀\ufe0f", "𠀀", "ﬃ", "ᾷ", "I\u0307", "\u0301", "\x00", "x", "42",
    " ", " ", " ", "  ", "\n", "\t\r\n", "\x1c", "\u00a0", "\u3000", "\u2028",
]  # fmt: skip

RULES = {
    "default": Rule(),
    "format 1": Rule(bits=8),
    "bands alone": Rule.preset("nemo"),
    "words": Rule(shingle="word", bands=14, rows=8),
    "odd sizes": Rule(shingle_size=3, bands=5, rows=7, hashes=37, verify=0.6),
    "odd planes": Rule(shingle_size=3, bands=5, rows=7, hashes=587, bits=2, verify=0.6),
    "one short plane": Rule(bands=2, rows=4, hashes=60, bits=1),
    "largest": Rule(shingle="word", shingle_size=64, bands=30, rows=10, hashes=1024, bits=8),
    "largest planes": Rule(hashes=1024, bits=4),
    "simhash": Rule(method="simhash"),
    "simhash, one band": Rule(method="simhash", shingle="char", shingle_size=7, distance=0),
}


def mixed_text(seed, phrases):
    return "".join(random.Random(seed).choices(PHRASES, k=phrases))


def awkward_texts():
    texts = [None, "", " ", "\u00a0\n", "a", " a ", "a" * 19, "a" * 20, "a" * 21, "ab" * 3000, *PHRASES]
    return texts + [
        mixed_text(seed, size) for seed, size in enumerate([2, 3, 5, 8, 13, 30, 100, 400, 1500] * 2)
    ]


def arbitrary_bytes(seed, count, longest):
    """Mostly malformed UTF-8, dense in the bytes that a decoder tells apart."""
    chance = random.Random(seed)
    alphabet = [*b"  \naI\x00\x80\x80\x87\x9f\xa0\xbf\xc0\xc2\xc3\xcc\xe0\xe1\xe3\xed\xf0\xf4\xff"]
    return [bytes(chance.choices(alphabet, k=chance.randrange(longest))) for _ in range(count)]


def unchecked_strings(values):
    offsets = np.array([0, *accumulate(map(len, values))], np.int32)
    return pa.Array.from_buffers(
        pa.string(), len(values), [None, *map(pa.py_buffer, (offsets, b"".join(values)))]
    )


def sign(rule, texts):
    array = texts if isinstance(texts, pa.Array) else pa.array(texts, pa.string())
    return open_signer(rule, "cpu", rule.tokenizer_json()).sign(array)


def unpacked(rule, signatures):
    """One value for each hash."""
    if rule.bits == 8:
        return signatures
    planes = np.split(np.unpackbits(signatures, axis=1, bitorder="little"), rule.bits, axis=1)
    return sum(plane[:, : rule.hashes] << bit for bit, plane in enumerate(planes))


def assert_same(ours, theirs):
    for our, their in zip(ours, theirs, strict=True):
        np.testing.assert_array_equal(our, their, strict=True)


def buckets(rule, seed, sizes):
    """Arguments for `first_matches`: buckets of (probes, holders) whose distances straddle the threshold."""
    chance = np.random.default_rng(seed)
    width, allowed = rule.hashes, rule.hashes - rule.needed
    probes, holders, starts, stops = [], [], [], []
    for probe_count, holder_count in sizes:
        start = len(holders)
        holders.extend(chance.integers(0, 2**rule.bits, (holder_count, width), np.uint8))
        holders.extend(
            holders[start : start + holder_count // 3]
        )  # so that the first match is not the only one
        for _ in range(probe_count):
            probe = holders[chance.integers(start, len(holders))].copy()
            changed = chance.permutation(width)[: max(0, allowed + chance.integers(-1, 2))]
            probe[changed] ^= (1 << chance.integers(0, rule.bits, len(changed))).astype(np.uint8)
            probes.append(probe)
            starts.append(start)
            stops.append(len(holders) if chance.random() < 0.5 else chance.integers(start, len(holders) + 1))
    return (
        packed(np.array(probes), rule.layout),
        packed(np.array(holders), rule.layout),
        np.array(starts),
        np.array(stops),
    )
