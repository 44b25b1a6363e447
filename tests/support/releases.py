"""Seeded texts with near copies, and releases made of them."""

import random
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

SCHEMA = pa.schema([("id", pa.string()), ("text", pa.string()), ("score", pa.float64())])


def words(rng, count):
    return ["".join(rng.choices("abcdefghijklmnopqrstuvwxyz", k=rng.randint(3, 8))) for _ in range(count)]


def text(seed, length=80):
    return " ".join(words(random.Random(seed), length))


class Texts:
    """Each text is new, or a copy or an edit of an earlier one, so chains and near misses are common."""

    def __init__(self, seed):
        self.rng = random.Random(seed)
        self.earlier = []

    def next(self):
        rng, roll = self.rng, self.rng.random()
        if roll < 0.05:
            return rng.choice([None, "", " \n\t", "cat", "dog"])
        if roll < 0.3 or not self.earlier:
            made = words(rng, 80)
        else:
            made = list(rng.choice(self.earlier))
            for _ in range(rng.choice([0, 0, 1, 1, 2, 3])):
                made[rng.randrange(len(made))] = words(rng, 1)[0]
        self.earlier.append(made)
        return " ".join(made)

    def release(self, folder, name, most_rows=25, ranked=False):
        """Up to three files, any of which may be empty."""
        rng = self.rng
        paths = rng.sample(["a.parquet", "b.parquet", "sub/a.parquet", "z [1].parquet"], rng.randint(1, 3))
        files = {path: [self.next() for _ in range(rng.randint(0, most_rows))] for path in paths}
        choices = [None, float("nan"), -1.5, -0.0, 0.0, 1.0, 2.5, float("inf")]
        scores = {path: rng.choices(choices, k=len(texts)) for path, texts in files.items()}
        return make_release(folder, name, files, scores if ranked else None)


@dataclass
class Release:
    name: str
    folder: Path
    files: dict  # path -> rows
    ranked: bool = False
    publishes: bool = True
    priority: int = 0
    against: tuple = ()

    def ingest(self, corpus, **options):
        options = {"priority": self.priority, "against": self.against or "*"} | options
        quality = "score" if self.ranked else None
        return corpus.ingest(
            self.folder, release=self.name, quality_column=quality, publish=self.publishes, **options
        )


def make_release(parent, name, files, scores=None):
    """`files` maps paths to texts, or is a list of texts for one file."""
    files = files if isinstance(files, dict) else {"part.parquet": files}
    parent.mkdir(parents=True, exist_ok=True)
    folder = parent / f"input-{len(list(parent.glob('input-*')))}"
    rows = {}
    for path, texts in files.items():
        ranks = scores[path] if scores else [None] * len(texts)
        rows[path] = [
            {"id": f"{folder.name}/{path}/{row}", "text": one, "score": score}
            for row, (one, score) in enumerate(zip(texts, ranks, strict=True))
        ]
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        pq.write_table(pa.Table.from_pylist(rows[path], SCHEMA), folder / path, row_group_size=10)
    return Release(name, folder, rows, ranked=scores is not None)
