"""Exact similarity over a rule's shingles, from the texts themselves and with no hashing."""

import math
import re
import unicodedata
from collections.abc import Hashable
from functools import lru_cache

import numpy as np
import pyarrow as pa
from numpy.lib.stride_tricks import sliding_window_view

from puffer_core.documents.arrays import Integers, to_numpy
from puffer_core.rule import Rule
from puffer_core.signatures.make_table import SCRIPTS_WITHOUT_SPACES, fold, is_mark
from puffer_core.signatures.tokenizer import load_tokenizer

Items = str | tuple[Hashable, ...]  # what shingles are made of: characters, words or tokens

UNSPACED = "".join(f"{chr(first)}-{chr(last)}" for first, last in SCRIPTS_WITHOUT_SPACES)


class ExactSimilarity:
    """What the rule's signatures estimate: Jaccard similarity, or for SimHash the cosine."""

    def __init__(self, rule: Rule, tokenizer_json: str | None = None) -> None:
        self._rule = rule
        self._tokenizer = load_tokenizer(tokenizer_json) if tokenizer_json else None

    def __call__(self, first: str, second: str) -> float:
        if first == second:
            return float(bool(first.strip()))
        ours, theirs = _shingle_counts(self.items(first), self.items(second), self._rule.shingle_size)
        if self._rule.method == "simhash":
            norms = math.sqrt(float(ours @ ours) * float(theirs @ theirs))
            return min(1.0, float(ours @ theirs) / norms) if norms else 0.0
        return int(np.count_nonzero(ours * theirs)) / max(1, len(ours))

    def items(self, text: str) -> Items:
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


def _shingle_counts(first: Items, second: Items, size: int) -> list[Integers]:
    """How often each text has each shingle of either. A text shorter than one shingle is one shingle."""
    if isinstance(first, str) and isinstance(second, str):
        codes = [
            np.frombuffer(text.encode("utf-32-le", "surrogatepass"), "<u4") + 1 for text in (first, second)
        ]
    else:
        numbers = {item: number for number, item in enumerate({*first, *second}, 1)}
        codes = [np.fromiter(map(numbers.__getitem__, items), np.uint32) for items in (first, second)]
    narrow = np.min_scalar_type(max(text.max(initial=0) for text in codes))
    padded = [np.pad(text.astype(narrow), (0, max(0, size - len(text)))) for text in codes]
    windows = [sliding_window_view(row, size)[: len(text)] for row, text in zip(padded, codes, strict=True)]
    rows = np.concatenate(windows, out=np.empty((sum(map(len, windows)), size), narrow))
    shingles = pa.Array.from_buffers(pa.binary(size * narrow.itemsize), len(rows), [None, pa.py_buffer(rows)])
    encoded = shingles.dictionary_encode()
    halves = np.split(to_numpy(encoded.indices), [len(windows[0])])
    return [np.bincount(half, minlength=len(encoded.dictionary)) for half in halves]
