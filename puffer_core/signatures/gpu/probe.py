"""The batch on which a GPU must equal the CPU before it is trusted. One wrong key would stay in an index."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from puffer_core.signatures import Signer, SigningRule
from puffer_core.signatures.buffers import packed
from puffer_core.signatures.cpu import CpuSigner
from puffer_core.signatures.gpu import UnusableGpuError, count_gpus, log
from puffer_core.signatures.gpu.device import Gpu
from puffer_core.signatures.gpu.signer import GpuSigner
from puffer_core.signatures.gpu.source import Geometry

_PHRASES = [
    "The  Quick\tBrown Fox", "Straße", "İSTANBUL", "ΟΔΟΣ", "Việt Nam", "Vie\u0323\u0302t",
    "한국어", "か\u3099", "重复数据删除", "ภาษาไทย", "हिन्दी", "العَرَبِيَّة", "Привет", "😀",
    "\u00a0", " ", "\n", "\u0301",
]  # fmt: skip


def checked_signer(
    rule: SigningRule, tokenizer_json: str | None, geometry: Geometry | None = None
) -> GpuSigner:
    """A signer on those GPUs that work and agree with the CPU."""
    geometry = geometry or Geometry()
    cpu = CpuSigner(rule, tokenizer_json)
    trusted, faults = [], []
    for number in range(count_gpus()):
        try:
            gpu = Gpu(number, rule, geometry)
            alone = GpuSigner(rule, tokenizer_json, [gpu], geometry._replace(min_comparisons=0))
            if not (_signs_alike(alone, cpu) and _compares_alike(alone, cpu, rule, geometry)):
                raise UnusableGpuError("its results differ from the CPU's")
            trusted.append(gpu)
        except Exception as error:  # errors from the driver, NVRTC and the loader have no common base
            faults.append(f"device {number}: {error}")
    if not trusted:
        raise UnusableGpuError("; ".join(faults))
    for fault in faults:
        log.warning("Leaving out GPU %s.", fault)
    return GpuSigner(rule, tokenizer_json, trusted, geometry)


def _signs_alike(gpu: Signer, cpu: Signer) -> bool:
    random = np.random.default_rng(0)
    texts = [None, "", " \n", *_PHRASES]
    texts += ["".join(random.choice(_PHRASES, size)) for size in (2, 3, 5, 10, 30, 100, 300, 1500)]
    array = pa.array(texts, pa.string())
    return _equal(gpu.sign(array), cpu.sign(array))


def _compares_alike(gpu: Signer, cpu: Signer, rule: SigningRule, geometry: Geometry) -> bool:
    if not rule.signature_bytes:
        return True
    random = np.random.default_rng(0)
    layout = rule.layout
    holders = random.integers(0, 1 << layout.bits, (geometry.min_holders + 300, layout.hashes), np.uint8)
    probes = holders[random.integers(0, len(holders), 100)]
    # Flipping one bit of a few hashes puts the probes on both sides of the threshold.
    flips = rule.hashes - rule.needed + np.arange(len(probes)) % 3 - 1
    flipped_bits = 1 << random.integers(0, layout.bits, probes.shape, np.uint8)
    probes ^= flipped_bits * (np.arange(layout.hashes) < flips[:, None])
    probes, holders = packed(probes, layout), packed(holders, layout)
    search = probes, holders, np.zeros(len(probes), np.int64), len(holders) - np.arange(len(probes))[::-1]
    return _equal(gpu.first_matches(*search), cpu.first_matches(*search))


def _equal(ours: Iterable[NDArray[Any]], theirs: Iterable[NDArray[Any]]) -> bool:
    return all(map(np.array_equal, ours, theirs))
