"""Corpora and landing folders as Airflow Assets, for scheduling and for lineage."""

from urllib.parse import quote

from airflow.sdk import Asset

from puffer_core.airflow.config import CorpusConfig, load_config
from puffer_core.storage.locations import is_local


def corpus_asset(corpus: str | CorpusConfig) -> Asset:
    """The published rows of a configured corpus. Each run that changes them gives it an event."""
    config = load_config().corpus(corpus) if isinstance(corpus, str) else corpus
    return asset_at(f"{config.url}/data")


def asset_at(url: str) -> Asset:
    # The URI is the name too: a URI may have only one, and one corpus's output can be another's landing.
    return Asset(quote(f"file://{url}" if is_local(url) else url, safe=":/@"))
