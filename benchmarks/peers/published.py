"""The published PUFFER method in NumPy, with rensa for its MinHash. Its rule is the preset `puffer`.

For each band the index is sorted files, which are mapped and searched by bisection, and merged four at a
time. Nothing waits for the disk.
"""

from collections import defaultdict
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np
import pyarrow as pa
from rensa import RMinHash
from xxhash import xxh64_intdigest

from benchmarks.common import Outcome, Timing, releases_in, timed, total
from benchmarks.generated import key_stream
from benchmarks.peers.in_memory import deduplicate, in_processes, on_threads, repeats

BANDS, ROWS, CHARACTERS, FANOUT = 8, 8, 20, 4


def _sorted_once_each(keys: np.ndarray) -> np.ndarray:
    ranked = np.sort(keys)
    return np.delete(ranked, np.flatnonzero(ranked[1:] == ranked[:-1]))


class Band:
    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True)
        self._folder, self._releases, self._tiers = folder, 0, defaultdict(list)

    def known(self, keys: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Those of `rows` whose key is in a file."""
        wanted, is_known = keys[rows], np.zeros(len(rows), bool)
        for file in chain.from_iterable(self._tiers.values()):
            is_known |= file.take(file.searchsorted(wanted), mode="clip") == wanted
        return rows[is_known]

    def add(self, keys: np.ndarray) -> None:
        self._releases, tier, keys = self._releases + 1, 0, _sorted_once_each(keys)
        keys.tofile(self._folder / f"{self._releases}.release")  # the method keeps this for withdrawals
        while True:
            keys.tofile(path := self._folder / f"{self._releases}.tier-{tier}")
            self._tiers[tier].append(np.memmap(path, np.uint64, "r"))
            if len(self._tiers[tier]) < FANOUT:
                return
            full = self._tiers.pop(tier)
            tier, keys = tier + 1, _sorted_once_each(np.concatenate(full))
            for file in full:
                Path(file.filename).unlink()


class Index:
    def __init__(self, folder: Path) -> None:
        self._bands = [Band(folder / "index" / str(number)) for number in range(BANDS)]

    def ingest(self, keys: np.ndarray) -> np.ndarray:
        """Which rows share no band key with an earlier row."""
        is_kept, columns = np.ones(len(keys), bool), keys.T.copy()
        is_kept[np.concatenate(on_threads(repeats, columns))] = False

        def screen_and_add(band: Band, column: np.ndarray) -> None:
            # A copy, since the other bands' threads write to it meanwhile.
            is_kept[band.known(column, np.flatnonzero(is_kept.copy()))] = False
            band.add(column)

        on_threads(screen_and_add, self._bands, columns)
        return is_kept


def _keys_of(text: str) -> list[int]:
    plain, minhash = " ".join(text.casefold().split()), RMinHash(BANDS * ROWS, 1)
    minhash.update([plain[at : at + CHARACTERS] for at in range(len(plain) - CHARACTERS + 1)] or [plain])
    return list(map(xxh64_intdigest, np.array(minhash.digest(), np.uint32).reshape(BANDS, ROWS)))


def band_keys(texts: pa.Array) -> np.ndarray:
    return np.array(list(map(_keys_of, texts.to_pylist())), np.uint64)


def texts(output: Path, inputs: Path) -> Timing:
    steps = {"band_keys": band_keys, "each": in_processes, "choose": Index(output).ingest}
    ingest = partial(deduplicate, output=output, **steps)
    return total(timed(ingest, sorted(release.glob("*.parquet"))) for release in releases_in(inputs))


def keys(output: Path, releases: int, documents: int) -> Timing:
    index = Index(output)

    def ingest(rows: np.ndarray) -> Outcome:
        return Outcome(int(index.ingest(rows).sum()))

    return total(timed(ingest, rows) for rows in key_stream(releases, documents))
