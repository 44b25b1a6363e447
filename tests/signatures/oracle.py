"""docs/signatures.md in plain Python. It shares no code, table or constant with the package."""

import unicodedata

import xxhash

M32, M64 = 2**32, 2**64
SPACE = 0x80
WITHOUT_SPACES = [
    (0x0E00, 0x109F), (0x1780, 0x17FF), (0x1950, 0x1AAF), (0x1B00, 0x1B7F), (0x2E80, 0x312F),
    (0x3190, 0xA4CF), (0xA980, 0xA9FF), (0xAA60, 0xAADF), (0xF900, 0xFAFF), (0xFF61, 0xFF9F),
    (0x1AFF0, 0x1B2FF), (0x20000, 0x3FFFF),
]  # fmt: skip


def mix32(x):
    x = (x % M32 ^ x % M32 >> 16) * 0x21F0AAAD % M32
    x = (x ^ x >> 15) * 0x735A2D97 % M32
    return x ^ x >> 15


def mix64(x):
    x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9 % M64
    x = (x ^ x >> 27) * 0x94D049BB133111EB % M64
    return x ^ x >> 31


def polynomial(values, base, modulus):
    total = 0
    for value in values:
        total = (total * base + value) % modulus
    return total


def folded(text):
    text = "".join(unicodedata.normalize("NFD", letter) for letter in text).upper().casefold()
    return " ".join(text.split())


def units(text):
    result = []
    for letter in folded(text):
        if unicodedata.category(letter)[0] != "M" and not 0x1160 <= ord(letter) <= 0x11FF:
            result.append(
                4 * ord(letter) + any(first <= ord(letter) <= last for first, last in WITHOUT_SPACES)
            )
        elif (result[-1:], letter) != ([4 * ord("i")], "\u0307"):
            base = result.pop() if result else SPACE
            result.append((base + xxhash.xxh32_intdigest(letter.encode()) // 4 * 4) % M32 | 2)
    return result


def words(text):
    groups = [[]]
    for unit in units(text):
        if unit == SPACE:
            groups.append([])
        elif unit & 1:
            groups += [[unit], []]
        else:
            groups[-1].append(unit)
    hashes = [
        polynomial([u - SPACE for u in group] + [0], 0xD1342543DE82EF95, M64) for group in groups if group
    ]
    return [divmod(hashed, M32) for hashed in hashes]


def widened(values):
    return [(value, mix32(value + 0x9E3779B9)) for value in values]


def shingles(items, size):
    windows = [items[at : at + size] for at in range(max(1, len(items) - size + 1))]
    return [
        (
            mix32(polynomial([low for low, _ in window], 0x915F77F5, M32)),
            mix32(polynomial([high for _, high in window], 0x93D765DD, M32)),
        )
        for window in windows
    ]


def reserve_hashes(pairs, number):
    factor = mix32(number + 0x9E3779B9)
    return [(factor * low + high) % M32 for low, high in pairs]


def half_reserve_hashes(pairs, number):
    factor, shift = mix32(number + 0x9E3779B9), number % 2 * 16
    return [(factor * (low >> shift) + (high >> shift)) % 2**16 for low, high in pairs]


def planes(values, bits):
    values = values + [0] * (-len(values) % 64)
    return [
        sum((value >> plane & 1) << place for place, value in enumerate(values[at : at + 8]))
        for plane in range(bits)
        for at in range(0, len(values), 8)
    ]


def seed(band):
    return (band + 1) * 0x9E3779B97F4A7C15 % M64


def minhash(pairs, rule):
    bins = [[] for _ in range(rule.hashes)]
    for low, _ in pairs:
        if low != M32 - 1:
            bins[low % 2**16 * rule.hashes // 2**16].append(low)
    reserves, distinct = reserve_hashes if rule.bits == 8 else half_reserve_hashes, set(pairs)
    values = [mix32(min(found or reserves(distinct, number))) for number, found in enumerate(bins)]
    keys = []
    for band in range(rule.bands):
        state = seed(band)
        for value in values[band * rule.rows :][: rule.rows]:
            state = (state ^ value) * 0xBF58476D1CE4E5B9 % M64
            state ^= state >> 32
        keys.append(mix64(state) or 1)
    if rule.bits < 8:
        return keys, planes(values, rule.bits)
    return keys, [value % 256 for value in values][: rule.signature_bytes]


def simhash(pairs, rule):
    bits = []
    for quarter in range(4):
        hashes = [mix32(value) for value in reserve_hashes(pairs, quarter)]
        bits += [int(2 * sum(value >> bit & 1 for value in hashes) > len(hashes)) for bit in range(32)]
    keys = []
    for band in range(rule.bands):
        state, own = seed(band), bits[band :: rule.bands]
        for at in range(0, len(own), 64):
            state = mix64(state ^ polynomial(own[at : at + 64], 2, M64))
        keys.append(state or 1)
    return keys, planes(bits, 1)


def sign_items(items, rule):
    if not items:
        return [0] * rule.bands, [0] * rule.signature_bytes
    return (simhash if rule.method == "simhash" else minhash)(shingles(items, rule.shingle_size), rule)


def sign(text, rule):
    return sign_items(words(text or "") if rule.shingle == "word" else widened(units(text or "")), rule)
