"""Precision and recall of each preset against exact Jaccard, and what it loses of pages on one template.

    python -m benchmarks.quality [FOLDER] [--presets default fineweb ...]

FOLDER holds one folder of Parquet files for each release, with a `text` column. Byte-identical copies are
left out, since every rule finds them. The truth is exact Jaccard over 20-character shingles, the same for
every preset, and uses none of the product's hashing. It takes about 20 bytes of memory for each character.
Without FOLDER, only the template pages are measured.
"""

import argparse
import random
import string
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numba
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from scipy import sparse

from puffer_core import Corpus, Rule
from puffer_core.reports.similarity import ExactSimilarity
from puffer_core.rule import PRESETS

TRUTH = ExactSimilarity(Rule(shingle="char", shingle_size=20))
UNLIKE, ALIKE, NEARLY_SAME = 0.65, 0.8, 0.9
TEMPLATE_PAGES = 20_000
PAGE_CHARACTERS = 2_000
TEMPLATE_SIMILARITIES = (0.5, 0.6, 0.65, 0.7, 0.75)
TEMPLATES = 5


def hashed_shingles(text):
    items = TRUTH.items(text)
    return {hash(items[at : at + 20]) for at in range(max(1, len(items) - 19))} if items else set()


def distinct_releases(folder: Path) -> list[list[str]]:
    seen: set[str] = set()
    releases = []
    for release in sorted(path for path in folder.iterdir() if path.is_dir()):
        files = sorted(release.rglob("*.parquet"))
        texts = (text for file in files for text in pq.read_table(file, columns=["text"])["text"].to_pylist())
        releases.append([text for text in dict.fromkeys(texts) if text and text not in seen])
        seen.update(releases[-1])
    return releases


class Truth:
    """Each text's set of shingles, as numbers that rise with how many texts have the shingle."""

    def __init__(self, texts: list[str]) -> None:
        # Python's own 64-bit hash only names a shingle: a collision among 10^8 has a chance of 0.03%.
        sets = [np.fromiter(hashed_shingles(text), np.int64) for text in texts]
        self.starts = np.cumsum([0, *map(len, sets)])
        _, shingles, counts = np.unique(np.concatenate(sets), return_inverse=True, return_counts=True)
        self.shingles = counts.argsort(kind="stable").argsort().astype(np.int32)[shingles]
        for own in np.split(self.shingles, self.starts[1:-1]):
            own.sort()

    def jaccard(self, ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
        return _jaccard(self.shingles, self.starts, ours, theirs)

    def best_earlier(self, lowest: float) -> np.ndarray:
        """Each text's highest similarity to an earlier one, where that is at least `lowest`.

        Two such sets must share one of the first 1 - `lowest` of each, so this misses no pair.
        """
        sizes = np.diff(self.starts)
        lengths = np.minimum(sizes, (sizes * (1 - lowest)).astype(int) + 2)
        rarest = np.concatenate(
            [self.shingles[at : at + n] for at, n in zip(self.starts, lengths, strict=False)]
        )
        prefixes = sparse.csr_array((np.ones(len(rarest), bool), rarest, np.cumsum([0, *lengths])))
        later, earlier = sparse.tril(prefixes @ prefixes.T, -1).nonzero()
        fits = np.minimum(sizes[later], sizes[earlier]) + 1 >= lowest * np.maximum(
            sizes[later], sizes[earlier]
        )
        best = np.zeros(len(sizes))
        np.maximum.at(best, later[fits], self.jaccard(later[fits], earlier[fits]))
        return best


@numba.njit
def _jaccard(shingles, starts, ours, theirs):
    out = np.empty(len(ours))
    for pair in range(len(ours)):
        left = shingles[starts[ours[pair]] : starts[ours[pair] + 1]]
        right = shingles[starts[theirs[pair]] : starts[theirs[pair] + 1]]
        i = j = shared = 0
        while i < len(left) and j < len(right):
            a, b = left[i], right[j]
            shared, i, j = shared + (a == b), i + (a <= b), j + (b <= a)
        out[pair] = shared / max(1, len(left) + len(right) - shared)
    return out


def removals(rule: Rule, releases: list[list[str]]) -> tuple[np.ndarray, np.ndarray]:
    """Removed documents and their witnesses, numbered through the releases."""
    starts = np.cumsum([0, *map(len, releases)])
    removed, witnesses = [], []
    with tempfile.TemporaryDirectory() as scratch:
        corpus = Corpus(Path(scratch, "corpus"), rule=rule)
        for number, texts in enumerate(releases):
            pq.write_table(pa.table({"text": texts}), file := Path(scratch, f"{number}.parquet"))
            corpus.ingest(file, release=str(number), publish=False)
            for row in corpus.removals(str(number)).to_table().to_pylist():
                removed.append(starts[number] + row["row"])
                witnesses.append(starts[int(row["match_release"])] + row["match_row"])
    return np.array(removed, int), np.array(witnesses, int)


def corpus_rows(folder: Path, rules: dict[str, Rule]) -> Iterator[list[str]]:
    releases = distinct_releases(folder)
    truth = Truth([text for texts in releases for text in texts])
    best = truth.best_earlier(ALIKE)
    print(
        f"{len(best):,} distinct documents: {(best >= NEARLY_SAME).sum():,} have an earlier one at "
        f"{NEARLY_SAME} or above, and {(best >= ALIKE).sum():,} at {ALIKE} or above.\n"
    )
    yield [
        "preset",
        "removed",
        f"precision at {ALIKE}",
        f"witness below {UNLIKE}",
        f"recall at {NEARLY_SAME}",
        f"recall at {ALIKE}",
    ]
    for name, rule in rules.items():
        removed, witnesses = removals(rule, releases)
        to_witness, is_removed = truth.jaccard(removed, witnesses), np.isin(np.arange(len(best)), removed)
        shares = [best[removed] >= ALIKE, to_witness < UNLIKE]
        shares += [is_removed[best >= lowest] for lowest in (NEARLY_SAME, ALIKE)]
        yield [name, f"{len(removed):,}", *(f"{share.mean():.2%}" for share in shares)]


def template_pages(similarity: float, seed: int) -> list[str]:
    """Each page has the same header and footer around words of its own."""
    chance = random.Random(seed)
    vocabulary = [
        "".join(chance.choices(string.ascii_lowercase, k=chance.randint(2, 9))) for _ in range(50_000)
    ]

    def words(characters: int) -> str:
        return " ".join(chance.choices(vocabulary, k=characters // 5))[:characters]

    # Of a page's shingles, a share of 2J / (1 + J) must be common. Each of the two common parts loses 19.
    common = round((PAGE_CHARACTERS - 19) * 2 * similarity / (1 + similarity)) + 2 * 19
    header, footer = words(common // 2), words(common - common // 2)
    return [header + words(PAGE_CHARACTERS - common) + footer for _ in range(TEMPLATE_PAGES)]


def template_rows(rules: dict[str, Rule]) -> Iterator[list[str]]:
    """One template's luck with the hashes holds for all its pages, so several are tried."""
    sites = [[template_pages(s, seed) for seed in range(TEMPLATES)] for s in TEMPLATE_SIMILARITIES]
    measured = [np.mean([TRUTH(*pages[:2]) for pages in alike]) for alike in sites]
    yield ["preset", *(f"lost at {similarity:.2f}: mean (range)" for similarity in measured)]
    for name, rule in rules.items():
        lost = [[len(removals(rule, [pages])[0]) / len(pages) for pages in alike] for alike in sites]
        yield [name, *(f"{np.mean(each):.3%} ({min(each):.2%} to {max(each):.2%})" for each in lost)]


def print_table(rows: Iterator[list[str]]) -> None:
    for number, row in enumerate(rows):
        print("|", " | ".join(row), "|", flush=True)
        if number == 0:
            print("|---" * len(row) + "|")
    print()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path, nargs="?")
    parser.add_argument("--presets", nargs="*", default=list(PRESETS), choices=PRESETS)
    parser.add_argument("--thresholds", nargs="*", default=[0.7, 0.9], type=float, help="rules to add")
    options = parser.parse_args()
    rules = {name: Rule.preset(name) for name in options.presets}
    rules |= {f"--threshold {value}": Rule.from_options(threshold=value) for value in options.thresholds}
    if options.folder:
        print_table(corpus_rows(options.folder, rules))
    print_table(template_rows(rules))


if __name__ == "__main__":
    main()
