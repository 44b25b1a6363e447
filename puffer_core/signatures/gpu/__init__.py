"""Finding a GPU that can be trusted. CuPy is imported only once the driver has reported a device."""

import ctypes
import logging
from functools import lru_cache

from puffer_core.errors import UsageError
from puffer_core.signatures import Signer, SigningRule

log = logging.getLogger(__name__)

_NO_DEVICE = 100  # CUDA_ERROR_NO_DEVICE


class UnusableGpuError(Exception):
    """Says why, in a clause."""


def open_gpu_signer(rule: SigningRule, tokenizer_json: str | None, required: bool) -> Signer | None:
    try:
        if count_gpus():
            return _trusted_signer(rule, tokenizer_json)
    except UnusableGpuError as error:
        if required:
            raise UsageError(f"The GPU cannot be used: {error}. Use --device cpu meanwhile.") from error
        log.warning("Using the CPU, because the GPU cannot be used: %s.", error)
    if required:
        raise UsageError(
            "No NVIDIA GPU was found. Check the driver and CUDA_VISIBLE_DEVICES, or use --device cpu."
        )
    return None


@lru_cache(maxsize=8)
def _trusted_signer(rule: SigningRule, tokenizer_json: str | None) -> Signer:
    try:
        from puffer_core.signatures.gpu.probe import checked_signer
    except ImportError as error:
        raise UnusableGpuError(
            f"CuPy does not load ({error}): install PUFFER with its [gpu] extra, or [gpu-cuda13] for CUDA 13"
        ) from error
    return checked_signer(rule, tokenizer_json)


def count_gpus() -> int:
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return 0
    count = ctypes.c_int(0)
    status = driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.pointer(count))
    if status not in (0, _NO_DEVICE):
        name = ctypes.c_char_p()
        driver.cuGetErrorName(status, ctypes.pointer(name))
        raise UnusableGpuError(f"the driver reports {(name.value or b'an error').decode()} ({status})")
    return count.value
