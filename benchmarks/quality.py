"""What each preset loses and what it leaves, by exact Jaccard: of real, drifting and templated pages.

    python -m benchmarks.quality [--corpus FOLDER] [--presets default fineweb ...]

FOLDER holds one folder of Parquet files for each release, with a `text` column. Byte-identical copies are
left out, since every rule finds them. The truth is exact Jaccard over 20-character shingles, the same for
every preset, and uses none of the product's hashing. It takes about 20 bytes of memory for each character.
Without FOLDER, only the generated pages are measured.
"""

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

from benchmarks.common import parser_with, releases_in
from puffer_core import Corpus, Rule
from puffer_core.reports.similarity import ExactSimilarity
from puffer_core.rule import PRESETS

TRUTH = ExactSimilarity(Rule(shingle="char", shingle_size=20))
UNLIKE, NEARLY_SAME = 0.7, 0.9
DRIFTING_RELEASES, DRIFTING_PAGES = 100, 300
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
    for release in releases_in(folder):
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

    def pairs(self, lowest: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Every pair of texts at `lowest` or above, both ways round, and its similarity.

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
        later, earlier = later[fits], earlier[fits]
        near = (similarity := self.jaccard(later, earlier)) >= lowest
        later, earlier, similarity = later[near], earlier[near], similarity[near]
        return np.append(later, earlier), np.append(earlier, later), np.tile(similarity, 2)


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


def removals(rule: Rule, releases: list[list[str]]) -> np.ndarray:
    """The removed documents, numbered through the releases."""
    removed, start = [], 0
    with tempfile.TemporaryDirectory() as scratch:
        corpus = Corpus(Path(scratch, "corpus"), rule=rule)
        for number, texts in enumerate(releases):
            pq.write_table(pa.table({"text": texts}), file := Path(scratch, f"{number}.parquet"))
            corpus.ingest(file, release=str(number), publish=False)
            removed.append(start + corpus.removals(str(number)).to_table(["row"])["row"].to_numpy())
            start += len(texts)
    return np.concatenate(removed)


def corpus_rows(releases: list[list[str]], rules: dict[str, Rule]) -> Iterator[list[str]]:
    texts = [text for texts in releases for text in texts]
    ours, theirs, similarity = Truth(texts).pairs(UNLIKE)
    print(f"{len(texts):,} distinct documents in {len(releases)} releases.\n")
    yield ["preset", "removed", f"with no kept one at {UNLIKE}", "kept", f"with a kept one at {NEARLY_SAME}"]
    for name, rule in rules.items():
        is_kept, nearest_kept = (
            ~np.isin(np.arange(len(texts)), removals(rule, releases)),
            np.zeros(len(texts)),
        )
        np.maximum.at(nearest_kept, ours[is_kept[theirs]], similarity[is_kept[theirs]])
        lost, left = nearest_kept[~is_kept] < UNLIKE, nearest_kept[is_kept] >= NEARLY_SAME
        yield [name, f"{len(lost):,}", f"{lost.mean():.3%}", f"{len(left):,}", f"{left.mean():.3%}"]


def vocabulary_of(chance: random.Random) -> list[str]:
    return ["".join(chance.choices(string.ascii_lowercase, k=chance.randint(2, 9))) for _ in range(50_000)]


def drifting_releases() -> list[list[str]]:
    """In each release, every page has had a run of up to 12 of its 300 words rewritten."""
    vocabulary = vocabulary_of(chance := random.Random(0))
    pages, releases = [chance.choices(vocabulary, k=300) for _ in range(DRIFTING_PAGES)], []
    for _ in range(DRIFTING_RELEASES):
        for page in pages:
            at, length = chance.randrange(288), chance.randint(1, 12)
            page[at : at + length] = chance.choices(vocabulary, k=length)
        releases.append([" ".join(page) for page in pages])
    return releases


def template_pages(similarity: float, seed: int) -> list[str]:
    """Each page has the same header and footer around words of its own."""
    vocabulary = vocabulary_of(chance := random.Random(seed))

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
        lost = [[len(removals(rule, [pages])) / len(pages) for pages in alike] for alike in sites]
        yield [name, *(f"{np.mean(each):.3%} ({min(each):.2%} to {max(each):.2%})" for each in lost)]


def print_table(rows: Iterator[list[str]]) -> None:
    for number, row in enumerate(rows):
        print("|", " | ".join(row), "|", flush=True)
        if number == 0:
            print("|---" * len(row) + "|")
    print()


def main() -> None:
    parser = parser_with(__doc__, "--corpus")
    parser.add_argument("--presets", nargs="*", default=list(PRESETS), choices=PRESETS)
    parser.add_argument("--thresholds", nargs="*", default=[0.7, 0.9], type=float, help="rules to add")
    options = parser.parse_args()
    rules = {name: Rule.preset(name) for name in options.presets}
    rules |= {"--chains": Rule(chains=True)}
    rules |= {f"--threshold {value}": Rule.from_options(threshold=value) for value in options.thresholds}
    if options.corpus:
        print_table(corpus_rows(distinct_releases(options.corpus), rules))
    print_table(corpus_rows(drifting_releases(), rules))
    print_table(template_rows(rules))


if __name__ == "__main__":
    main()
