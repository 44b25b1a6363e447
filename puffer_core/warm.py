"""Makes every kernel compile, by using each feature once on a few generated documents."""

import json
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from puffer_core.corpus import Corpus
from puffer_core.index.probe import find_probes
from puffer_core.index.sorting import merge_entries, sort_entries
from puffer_core.index.table import Entries, SectionReader, write_part
from puffer_core.rule import Rule
from puffer_core.signatures.buffers import utf8_buffers
from puffer_core.signatures.documents import Shape, new_scratch, sign_tokens
from puffer_core.signatures.spelling import spell
from puffer_core.storage import Store

_TEXTS = [" ".join(f"wörd{first + at * at}" for at in range(40)) for first in range(0, 9000, 1000)]


def run_every_kernel() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        corpus = Corpus(folder / "corpus")
        _ingest_every_format(corpus, folder)
        _exclude_in_every_way(corpus, folder)
        corpus.withdraw("rows.parquet")
        corpus.compact(everything=True)
        for holders in (np.uint32, np.uint64):  # the second is for indexes of over 2^32 documents
            _search_an_index(corpus.session().store, holders)
    _sign_tokens()


def _ingest_every_format(corpus: Corpus, folder: Path) -> None:
    rows = [
        {
            "id": f"doc-{at}",
            "url": f"https://{at}.example/",
            "text": text,
            "chat": [{"role": "user", "content": text}],
        }
        for at, text in enumerate(_TEXTS * 2)
    ]
    pq.write_table(pa.Table.from_pylist(rows), folder / "rows.parquet")
    (folder / "rows.json").write_text(json.dumps(rows))
    (folder / "rows.jsonl").write_text("\n\n".join(map(json.dumps, rows)))
    for name in ("rows.parquet", "rows.json", "rows.jsonl"):
        corpus.ingest(folder / name, release=name, device="cpu")
        corpus.ingest(folder / name, release=f"chat-{name}", text_column="chat", device="cpu")


def _exclude_in_every_way(corpus: Corpus, folder: Path) -> None:
    listed, items = folder / "list.txt", folder / "items.jsonl"
    listed.write_text("doc-0\n1.example\n")
    items.write_text(json.dumps({"text": _TEXTS[2]}))
    corpus.exclude(name="ids", ids=listed, device="cpu")
    corpus.exclude(name="values", values=listed, column="url", device="cpu")
    corpus.exclude(name="domains", domains=listed, column="url", device="cpu")
    corpus.exclude(name="passages", passages=items, device="cpu")
    corpus.explain("doc-2")


def _search_an_index(store: Store, holders: type[np.generic]) -> None:
    """In the ways that only a large corpus does."""
    entries = Entries(0, *sort_entries(np.arange(1000, dtype=np.uint64), np.arange(1000).astype(holders)))
    part = write_part(store, "work/warm", [entries.without(np.arange(1))])
    section = SectionReader(store, part.blob, part.sections[0], np.dtype(holders), np.ones(125, np.uint8))
    list(section.read(0, 1000))
    list(find_probes(entries.keys[:1], section))
    merge_entries([entries[1:], entries[1:]])


def _sign_tokens() -> None:
    """Without a tokenizer, which may not be installed."""
    rule = Rule()
    spell(utf8_buffers(pa.array(_TEXTS)))
    signed = np.zeros((1, rule.bands), np.uint64), np.zeros((1, rule.signature_bytes), np.uint8)
    sign_tokens(np.arange(9, dtype=np.uint32), np.array([0, 9]), Shape.of(rule), new_scratch(), *signed)
