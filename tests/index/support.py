import numpy as np

from puffer_core.index.layout import Part
from puffer_core.index.manifest import Release
from puffer_core.index.table import Entries, encode


def write_table(store, path, keys, values):
    """One section, in band 0."""
    sections = []
    entries = Entries(0, np.asarray(keys, np.uint64), values)
    return Part(store.put_all(path, encode(path, [entries], sections)), sections)


def made_up_release(commit, documents=1, protected=False):
    return Release(
        name=f"r{commit}",
        id=f"attempt-{commit}",
        commit=commit,
        record="",
        documents=documents,
        kept=documents,
        removed_internal=0,
        removed_historical=0,
        protected=protected,
    )
