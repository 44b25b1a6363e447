"""What a corpus holds, in a form that two ways of making it can be compared by."""

from typing import NamedTuple

import fsspec
import xxhash

from puffer_core import Corpus


class Contents(NamedTuple):
    kept: dict[str, int]  # by release
    removals: str  # a digest of every removal with its witness
    published: str  # a digest of every byte of every published file


def contents(url: str, options: dict | None = None) -> Contents:
    corpus, removals, published = Corpus(url, options), xxhash.xxh3_64(), xxhash.xxh3_64()
    releases = corpus.status().releases
    for release in releases:
        removals.update(repr(corpus.removals(release.name).to_table().to_pydict()).encode())
    fs, data = fsspec.url_to_fs(f"{url}/data", **(options or {}), use_listings_cache=False)
    for path in sorted(fs.find(data)):
        if not path.endswith("/_SUCCESS"):  # it names a manifest version
            published.update(path.removeprefix(data).encode() + fs.cat_file(path))
    return Contents({r.name: r.kept for r in releases}, removals.hexdigest(), published.hexdigest())
