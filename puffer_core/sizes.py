"""The sizes at which work is cut up, takes another path or is refused. None changes a row's fate."""

from dataclasses import dataclass


@dataclass(slots=True)
class Sizes:
    """Code reads `SIZES` each time, so that a test can send small inputs down the paths of large ones."""

    batch_items: int | None = None  # in every batch, chunk and spill; None for as many as memory allows
    small_input_bytes: int = 8 << 20  # such a file is read once, whole, for both its digest and its rows
    slice_bytes: int = 64 << 20  # of input files, for one shard of `sign`
    gpu_bytes_a_thread: int = 1 << 30  # of input, which takes a thread longer to sign than a GPU to open
    group_bytes: int = 8 << 20  # of an output file, encoded and compressed together
    document_bytes: int = 256 << 20  # a file with a larger document is refused
    one_shard_entries: int = 1 << 20  # up to here, all bands of a segment share one file
    shard_entries: int = 1 << 24  # of one band, in each file of a larger segment
    spill_shard_rows: int = 1 << 21  # of what one stage spilled, for one shard of the next
    window_bytes: int = 8 << 20  # in one read of an index
    fewest_copies: int = 8  # of one text, to list them; fewer cost less as candidates than one more file
    cluster_block: int = 1 << 22  # documents whose clusters a report counts at once
    clusters_in_memory: int = 1 << 25  # documents, beyond which a report keeps those counts on disk


SIZES = Sizes()
