import pytest

from puffer_core import Corpus
from tests.reports.support import write_release
from tests.signatures.conftest import tokenizer_file  # noqa: F401  (a fixture)


@pytest.fixture
def corpus(tmp_path):
    return Corpus(tmp_path / "corpus")


@pytest.fixture
def add(corpus, tmp_path):
    """Ingests texts as a release of one file. Row 3 of release r1 has the id r1/3."""

    def ingest(name, texts, ids=None, **options):
        file = write_release(tmp_path / "inputs" / name / "part.parquet", name, texts, ids)
        corpus.ingest(file, release=name, **options)
        return file

    return ingest
