"""datasketch's two indexes on a stream of band keys: each row is queried, then inserted.

A band has one row, which holds the key, so they have less to hash than with whole signatures.
"""

from pathlib import Path

from datasketch import LeanMinHash, MinHashLSH, MinHashLSHBloom

from benchmarks.common import Outcome, Timing, timed, total
from benchmarks.generated import key_stream

BANDS = 8
FALSE_POSITIVES = 1e-5  # of each band's filter, once it is full


def run(output: Path, releases: int, documents: int, bloom: bool) -> Timing:
    """Making the MinHash objects is left out of the time. MinHashLSH is held in memory and never saved."""
    shape = {"num_perm": BANDS, "params": (BANDS, 1)}
    if bloom:
        output.mkdir()
        index = MinHashLSHBloom(**shape, n=releases * documents, fp=FALSE_POSITIVES, save_dir=str(output))
    else:
        index = MinHashLSH(**shape)

    def ingest(first: int, sketches: list[LeanMinHash]) -> Outcome:
        kept = 0
        for number, sketch in enumerate(sketches, first):
            kept += not index.query(sketch)
            if bloom:
                index.insert(sketch)
            else:
                index.insert(number, sketch, check_duplication=False)
        if bloom:
            index.sync()
        return Outcome(kept)

    return total(
        timed(
            ingest,
            number * documents,
            [LeanMinHash(seed=1, hashvalues=row, scheme="affine64") for row in keys],
        )
        for number, keys in enumerate(key_stream(releases, documents))
    )
