"""Finding a GPU that can be trusted. CuPy is imported only once the driver has reported a device."""

import ctypes
import logging
from functools import lru_cache

from puffer_core.errors import UsageError
from puffer_core.signatures import Signer, SigningRule

log = logging.getLogger(__name__)


class UnusableGpuError(Exception):
    """Says why, in a clause."""


def open_gpu_signer(rule: SigningRule, tokenizer_json: str | None, required: bool) -> Signer | None:
    if not count_gpus():
        if required:
            raise UsageError(
                "No NVIDIA GPU was found. Check the driver and CUDA_VISIBLE_DEVICES, or use --device cpu."
            )
        return None
    try:
        return _trusted_signer(rule, tokenizer_json)
    except UnusableGpuError as error:
        if required:
            raise UsageError(f"The GPU cannot be used: {error}. Use --device cpu meanwhile.") from error
        log.warning("Using the CPU, because the GPU cannot be used: %s.", error)
        return None


@lru_cache(maxsize=8)
def _trusted_signer(rule: SigningRule, tokenizer_json: str | None) -> Signer:
    try:
        from puffer_core.signatures.gpu.probe import checked_signer
    except ImportError as error:
        raise UnusableGpuError(
            f"CuPy does not load ({error}): install PUFFER with its [gpu] extra"
        ) from error
    return checked_signer(rule, tokenizer_json)


def count_gpus() -> int:
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return 0
    count = ctypes.c_int(0)
    failed = driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count))
    return 0 if failed else count.value
