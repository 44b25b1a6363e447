"""Exact similarity over a rule's shingles, from the texts themselves and with no hashing."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Hashable, Sequence
from functools import lru_cache

from puffer_core.rule import Rule
from puffer_core.signatures.make_table import SCRIPTS_WITHOUT_SPACES, fold, is_mark
from puffer_core.signatures.tokenizer import load_tokenizer

UNSPACED = "".join(f"{chr(first)}-{chr(last)}" for first, last in SCRIPTS_WITHOUT_SPACES)


class ExactSimilarity:
    """What the rule's signatures estimate: Jaccard similarity, or for SimHash the cosine."""

    def __init__(self, rule: Rule, tokenizer_json: str | None = None) -> None:
        self._rule = rule
        self._tokenizer = load_tokenizer(tokenizer_json) if tokenizer_json else None

    def __call__(self, first: str, second: str) -> float:
        if first == second:
            return float(bool(first.strip()))
        if self._rule.method == "simhash":
            return _cosine(Counter(self.shingles(first)), Counter(self.shingles(second)))
        ours, theirs = set(self.shingles(first)), set(self.shingles(second))
        shared = len(ours & theirs)
        return shared / max(1, len(ours) + len(theirs) - shared)

    def shingles(self, text: str) -> Sequence[Hashable]:
        """In order, with repeats. A text shorter than one shingle is one shingle."""
        items, size = self._items(text), self._rule.shingle_size
        return [items[at : at + size] for at in range(max(1, len(items) - size + 1))] if items else []

    def _items(self, text: str) -> str | tuple[Hashable, ...]:
        folded = text.translate({ord(letter): _fold(letter) for letter in set(text)})
        plain = " ".join(unicodedata.normalize("NFC", folded.replace("i\u0307", "i")).split())
        if self._tokenizer:
            return tuple(self._tokenizer.encode(plain, add_special_tokens=False).ids)
        marks = "".join(sorted(filter(is_mark, set(plain))))
        if self._rule.shingle == "char":
            return tuple(re.findall(f".[{marks}]*", plain)) if marks else plain
        # A mark belongs to the character before it, even to a space.
        marked = f"[{UNSPACED}][{marks}]*|(?: ?[{marks}]|[^ {UNSPACED}])+"
        return tuple(re.findall(marked if marks else f"[{UNSPACED}]|[^ {UNSPACED}]+", plain))


_fold = lru_cache(1 << 16)(fold)


def _cosine(ours: Counter[Hashable], theirs: Counter[Hashable]) -> float:
    norms = math.hypot(*ours.values()) * math.hypot(*theirs.values())
    product = sum(count * theirs[shingle] for shingle, count in ours.items())
    return min(1.0, product / norms) if norms else 0.0
