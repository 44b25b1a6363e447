"""Texts with known relations, and a look at what a page holds."""

from html.parser import HTMLParser

import pyarrow as pa
import pyarrow.parquet as pq

from puffer_core.reports.ledger import Ledger
from tests.support.releases import text

# Fit for a release's name and a file's, which may hold no slash.
MARKUP = "\"'><script>alert(1)<script><img src=x onerror=alert(1)>"


def write_release(file, name, texts, ids=None):
    file.parent.mkdir(parents=True, exist_ok=True)
    ids = [f"{name}/{row}" for row in range(len(texts))] if ids is None else ids
    pq.write_table(pa.table({"id": ids, "text": pa.array(texts, pa.string())}), file, row_group_size=2)
    return file


def ledger_of(corpus, **options):
    session = corpus.session()
    return Ledger(session, session.log.head(), **options)


def place_of(document):
    return document.release, document.file, document.row


def edited(original, word="EDITED"):
    words = original.split(" ")
    words[len(words) // 2] = word
    return " ".join(words)


def drifting(count):
    """Each text is a window on one long text: it matches its neighbours, and not those far away."""
    words = text("drift", 300 + 10 * count).split()
    return [" ".join(words[10 * at : 10 * at + 300]) for at in range(count)]


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.text = set(), set(), ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes.update(name for name, _ in attributes)

    def handle_data(self, data):
        self.text += data
