"""The CUDA source for one rule. Its constants come from the same module as the CPU's."""

from pathlib import Path
from typing import NamedTuple

from puffer_core.signatures import SigningRule, constants

KERNELS = ("hash_shingles", "sketch_tiles", "finish_documents", "find_first")
OPTIONS = ("--std=c++17",)


class Geometry(NamedTuple):
    """How work is divided. No result depends on it."""

    threads: int = 64  # in a block
    strip_bytes: int = 256  # of text for one thread to shingle
    tile_strips: int = 16  # for one block to sketch
    overrun_bytes: int = 1 << 16  # a thread that must read further past its strip leaves the text to the CPU
    tile_words: int = 4096  # 32-bit words of holders' signatures in shared memory
    batch_bytes: int = 32 << 20  # at most; less where device memory is short
    min_holders: int = 64  # a probe with fewer is cheaper to compare than to copy
    min_comparisons: int = 1 << 20  # and so is a call with fewer than these


def signature_words(rule: SigningRule) -> int:
    return max(1, -(-rule.signature_bytes // 4))


def kernel_source(rule: SigningRule, geometry: Geometry) -> str:
    size = rule.shingle_size
    unsigned = {name: value for name, value in vars(constants).items() if name.isupper()} | {
        "LOW_EXIT": pow(constants.LOW_BASE, size, 2**32),
        "HIGH_EXIT": pow(constants.HIGH_BASE, size, 2**32),
    }
    signed = {
        "SIMHASH": int(rule.method == "simhash"),
        "WORDS": int(rule.shingle == "word"),
        "SHINGLE_SIZE": size,
        "HASHES": rule.hashes,
        "BITS": rule.layout.bits,
        "PLANE_WORDS": rule.layout.plane_bytes // 4,
        "BANDS": rule.bands,
        "ROWS": rule.rows,
        "ALLOWED": rule.hashes - rule.needed,
        "SIGNATURE_BYTES": rule.signature_bytes,
        "SIGNATURE_WORDS": signature_words(rule),
        "THREADS": geometry.threads,
        "STRIP_BYTES": geometry.strip_bytes,
        "TILE_STRIPS": geometry.tile_strips,
        "OVERRUN_BYTES": geometry.overrun_bytes,
        "TILE_HOLDERS": max(1, geometry.tile_words // signature_words(rule)),
    }
    lines = [f"#define {name} {value:#x}{'ull' if value >> 32 else 'u'}" for name, value in unsigned.items()]
    lines += [f"#define {name} {value}" for name, value in signed.items()]
    folder = Path(__file__).parent
    files = [
        (folder / f"{name}.cu").read_text("utf-8") for name in ("common", "shingles", "sketch", "compare")
    ]
    return "\n".join(lines + files)
