"""The chance that two documents of a given similarity match under a rule."""

import math
from functools import cache

from puffer_core.signatures import SigningRule


def simhash_chance(rule: SigningRule, cosine: float) -> float:
    return _at_least(rule.needed, rule.hashes, 1 - math.acos(cosine) / math.pi)


def minhash_chance(rule: SigningRule, similarity: float) -> float:
    """Bands and verification read the same hashes, so their chances cannot be multiplied."""
    whole_band = similarity**rule.rows
    if not rule.signature_bytes:
        return 1.0 - (1 - whole_band) ** rule.bands
    agree = similarity + (1 - similarity) / (1 << rule.layout.bits)  # unequal hashes can share their few bits
    broken_band = _binomial(rule.rows, agree)
    broken_band[-1] -= whole_band
    # no_band[n]: the chance that n of the bands' positions agree and no band does.
    no_band = [1.0]
    for _ in range(rule.bands):
        before, no_band = no_band, [0.0] * (len(no_band) + rule.rows)
        for so_far, chance in enumerate(before):
            for more, band_chance in enumerate(broken_band):
                no_band[so_far + more] += chance * band_chance
    rest = _binomial(rule.hashes - rule.bands * rule.rows, agree)
    unseen = sum(chance * sum(rest[max(rule.needed - n, 0) :]) for n, chance in enumerate(no_band))
    return max(0.0, _at_least(rule.needed, rule.hashes, agree) - unseen)


def _binomial(trials: int, chance: float) -> list[float]:
    return [ways * chance**n * (1 - chance) ** (trials - n) for n, ways in enumerate(_ways(trials))]


@cache
def _ways(trials: int) -> list[float]:
    return [float(math.comb(trials, n)) for n in range(trials + 1)]


def _at_least(successes: int, trials: int, chance: float) -> float:
    return min(1.0, sum(_binomial(trials, chance)[max(successes, 0) :]))
