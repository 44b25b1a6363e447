import numpy as np

from puffer_core.catalog.manifest import Release
from puffer_core.index.table import Entries, write_part

LAST_KEY = 2**64 - 1


def write_table(store, path, keys, values):
    """One section, in band 0."""
    return write_part(store, path, [Entries(0, np.asarray(keys, np.uint64), values)])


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
