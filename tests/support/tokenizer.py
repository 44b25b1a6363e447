import json
from collections import Counter
from itertools import pairwise


def train_tokenizer(text, folder):
    """A small BPE tokenizer with byte fallback, trained here so that no test needs a network."""
    symbols = list(text.lower().replace(" ", "▁"))
    vocabulary = [f"<0x{byte:02X}>" for byte in range(256)] + sorted(set(symbols))
    merges = []
    for _ in range(60):
        pair, _ = Counter(pair for pair in pairwise(symbols) if "▁" not in pair[1]).most_common(1)[0]
        merges.append(pair)
        vocabulary.append("".join(pair))
        merged = []
        for symbol in symbols:
            merged.append(merged.pop() + symbol if merged and (merged[-1], symbol) == pair else symbol)
        symbols = merged
    numbers = {token: number for number, token in enumerate(dict.fromkeys(vocabulary))}
    definition = {
        "version": "1.0",
        "added_tokens": [],
        "pre_tokenizer": {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "never", "split": True},
        "model": {"type": "BPE", "vocab": numbers, "merges": merges, "byte_fallback": True},
    }
    path = folder / "tokenizer.json"
    path.write_text(json.dumps(definition))
    return path
