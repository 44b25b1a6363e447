"""Signing and verification on the calling thread."""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from puffer_core.signatures import Signed, SigningRule
from puffer_core.signatures.buffers import utf8_buffers
from puffer_core.signatures.compare import find_first
from puffer_core.signatures.documents import Shape, new_scratch, sign_texts
from puffer_core.signatures.table import load_table


class CpuSigner:
    device = "cpu"
    batch_bytes = 4 << 20

    def __init__(self, rule: SigningRule, tokenizer_json: str | None = None) -> None:
        self.rule = rule

    def sign(self, texts: pa.Array) -> Signed:
        rule = self.rule
        signed = Signed(
            np.zeros((len(texts), rule.bands), np.uint64),
            np.zeros((len(texts), rule.signature_bytes), np.uint8),
        )
        sign_texts(*utf8_buffers(texts), Shape.of(rule), load_table(), new_scratch(), *signed)
        return signed

    def first_matches(
        self,
        probes: NDArray[np.uint8],
        holders: NDArray[np.uint8],
        starts: NDArray[np.int64],
        stops: NDArray[np.int64],
    ) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        rule = self.rule
        found, distances = np.full(len(probes), -1, np.int64), np.full(len(probes), rule.hashes, np.int64)
        arrays = map(np.ascontiguousarray, (probes, holders, starts, stops))
        find_first(*arrays, rule.method == "simhash", rule.hashes - rule.needed, found, distances)
        return found, rule.hashes - distances
