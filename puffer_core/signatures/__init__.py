"""From texts to band keys and signatures, on the CPU or a GPU. docs/signatures.md gives the exact method.

Importing this package loads no numpy, numba or pyarrow, so that commands which sign nothing start fast.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal, NamedTuple, Protocol, TypeAlias, get_args

from puffer_core.errors import UsageError

if TYPE_CHECKING:
    import numpy as np
    import pyarrow as pa
    from numpy.typing import NDArray

SIMHASH_BITS = 128
BYTE_BITS = 8
MAX_PLANES = 4

Device = Literal["auto", "cpu", "gpu"]
Texts: TypeAlias = "pa.Array | pa.ChunkedArray | Sequence[str | None]"


class Layout(NamedTuple):
    """How a signature holds its hashes: a byte each, or else one plane for each of their few bits."""

    hashes: int
    bits: int
    plane_bytes: int  # whole 64-bit words; 0 where each hash has a byte

    @staticmethod
    def of(hashes: int, bits: int) -> Layout:
        return Layout(hashes, bits, 0 if bits == BYTE_BITS else -(-hashes // 64) * 8)

    @property
    def size(self) -> int:
        return self.bits * self.plane_bytes or self.hashes


class SigningRule(Protocol):
    """The part of a rule that signing and verification read."""

    def __hash__(self) -> int: ...
    @property
    def method(self) -> str: ...
    @property
    def shingle(self) -> str: ...
    @property
    def shingle_size(self) -> int: ...
    @property
    def hashes(self) -> int: ...
    @property
    def layout(self) -> Layout: ...
    @property
    def bands(self) -> int: ...
    @property
    def rows(self) -> int: ...
    @property
    def needed(self) -> int: ...
    @property
    def signature_bytes(self) -> int: ...


class Signed(NamedTuple):
    """The band keys and signatures of a batch of texts."""

    keys: NDArray[np.uint64]  # (documents, bands); all 0 for a text with no keys, else never 0
    signatures: NDArray[np.uint8]  # (documents, signature_bytes)

    def part(self, documents: slice) -> Signed:
        return Signed(self.keys[documents], self.signatures[documents])


class Signer(Protocol):
    """Safe to call from several threads at once, and releases the GIL."""

    device: str  # "cpu", or the GPU's name
    batch_bytes: int  # how much text to pass to `sign` at a time

    def sign(self, texts: pa.Array) -> Signed: ...

    def first_matches(
        self,
        probes: NDArray[np.uint8],
        holders: NDArray[np.uint8],
        starts: NDArray[np.int64],
        stops: NDArray[np.int64],
    ) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """Each probe's first match in holders[start:stop] and their agreement, else -1 and 0."""


def open_signer(rule: SigningRule, device: str = "auto", tokenizer_json: str | None = None) -> Signer:
    if device not in get_args(Device):
        raise UsageError(f"device must be one of auto, cpu, gpu; got {device!r}.")
    if device != "cpu":
        from puffer_core.signatures.gpu import open_gpu_signer

        if signer := open_gpu_signer(rule, tokenizer_json, required=device == "gpu"):
            return signer
    from puffer_core.signatures.cpu import CpuSigner

    return CpuSigner(rule, tokenizer_json)


def band_keys(rule: SigningRule, texts: Texts, tokenizer_json: str | None = None) -> NDArray[np.uint64]:
    import numpy as np

    from puffer_core.signatures.buffers import text_arrays

    signer = open_signer(rule, "cpu", tokenizer_json)
    keys = [signer.sign(array).keys for array in text_arrays(texts)]
    return keys[0] if len(keys) == 1 else np.concatenate([np.empty((0, rule.bands), np.uint64), *keys])
