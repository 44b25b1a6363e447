"""Signing and verification on the calling thread."""

import threading
from functools import cached_property

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from puffer_core.errors import UsageError
from puffer_core.signatures import Signed, SigningRule
from puffer_core.signatures.attachments import apply_seals
from puffer_core.signatures.buffers import Ragged, batches, utf8_buffers
from puffer_core.signatures.compare import Search, find_first
from puffer_core.signatures.documents import Scratch, Shape, new_scratch, sign_texts, sign_tokens
from puffer_core.signatures.normalise import Reader, new_reader
from puffer_core.signatures.tokenizer import load_tokenizer
from puffer_core.signatures.tokens import tokenise

_TOKEN_BATCH_BYTES = 256 << 10  # so that text and tokens stay in the cache


class _WorkingMemory(threading.local):
    """Each thread's own, made when it first signs."""

    @cached_property
    def arrays(self) -> tuple[Reader, Scratch]:
        return new_reader(), new_scratch()


_memory = _WorkingMemory()


class CpuSigner:
    """A `Signer` that runs the numba kernels."""

    device = "cpu"
    batch_bytes = 4 << 20

    def __init__(self, rule: SigningRule, tokenizer_json: str | None = None) -> None:
        self.rule = rule
        self.shape = Shape.of(rule)
        self._tokenizer = None
        if rule.shingle == "token":
            if tokenizer_json is None:
                raise UsageError(
                    "Token shingles need the tokenizer's definition, from rule.tokenizer_json()."
                )
            self._tokenizer = load_tokenizer(tokenizer_json)

    def sign(self, texts: pa.Array) -> Signed:
        keys = np.zeros((len(texts), self.rule.bands), np.uint64)
        signed = Signed(keys, np.zeros((len(texts), self.rule.signature_bytes), np.uint8))
        self._sign(buffers := utf8_buffers(texts), signed)
        apply_seals(buffers, keys)
        return signed

    def first_matches(
        self,
        probes: NDArray[np.uint8],
        holders: NDArray[np.uint8],
        starts: NDArray[np.int64],
        stops: NDArray[np.int64],
    ) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        positions = self.rule.hashes
        # One layout and one mutability, because numba would compile a kernel for each.
        search = Search(
            np.require(probes, np.uint8, ["C", "A", "W"]),
            np.require(holders, np.uint8, ["C", "A", "W"]),
            np.require(starts, np.int64, ["C", "A", "W"]),
            np.require(stops, np.int64, ["C", "A", "W"]),
            layout=self.rule.layout,
            allowed=positions - self.rule.needed,
            found=np.full(len(probes), -1, np.int64),
            distances=np.full(len(probes), positions, np.int64),
        )
        if len(probes):
            _check_bounds(search, self.rule.signature_bytes)
            self._search(search)
        return search.found, positions - search.distances

    def _sign(self, texts: Ragged, signed: Signed) -> None:
        reader, scratch = _memory.arrays
        if self._tokenizer is None:
            sign_texts(*texts, self.shape, reader, scratch, *signed)
            return
        for rows in batches(texts.offsets, _TOKEN_BATCH_BYTES, len(signed.keys)):
            tokens = tokenise(texts.part(rows), self._tokenizer)
            sign_tokens(*tokens, self.shape, scratch, *signed.part(rows))

    def _search(self, search: Search) -> None:
        find_first(search)


def _check_bounds(search: Search, width: int) -> None:
    """The kernels trust these."""
    probes, holders, starts, stops = search[:4]
    if not width or probes.shape[1:] != (width,) or holders.shape[1:] != (width,):
        raise ValueError(f"Expected signatures of {width} bytes, and got {probes.shape} and {holders.shape}.")
    if not starts.shape == stops.shape == (len(probes),) or starts.min() < 0 or stops.max() > len(holders):
        raise ValueError("Each probe needs a start and a stop that lie inside the holders.")
