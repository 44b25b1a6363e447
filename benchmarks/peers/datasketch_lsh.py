"""datasketch's two indexes on a stream of band keys: each row is queried, then inserted.

A band has one row, which holds the key, so they have less to hash than with whole signatures.
"""

import time
from pathlib import Path

from datasketch import LeanMinHash, MinHashLSH, MinHashLSHBloom

from benchmarks.common import key_stream, scratch

BANDS = 8
FALSE_POSITIVES = 1e-5  # of each band's filter, once it is full


def run(yardstick: Path, releases: int, documents: int, bloom: bool) -> tuple[float, int]:
    """Making the MinHash objects is left out of the time. MinHashLSH is held in memory and never saved."""
    shape, seconds, kept = {"num_perm": BANDS, "params": (BANDS, 1)}, 0.0, 0
    with scratch() as folder:
        if bloom:
            index = MinHashLSHBloom(**shape, n=releases * documents, fp=FALSE_POSITIVES, save_dir=str(folder))
        else:
            index = MinHashLSH(**shape)
        for release, keys in enumerate(key_stream(yardstick, releases, documents)):
            sketches = [LeanMinHash(seed=1, hashvalues=row, scheme="affine64") for row in keys]
            start = time.perf_counter()
            for number, sketch in enumerate(sketches, release * documents):
                kept += not index.query(sketch)
                if bloom:
                    index.insert(sketch)
                else:
                    index.insert(number, sketch, check_duplication=False)
            if bloom:
                index.sync()
            seconds += time.perf_counter() - start
    return seconds, kept
