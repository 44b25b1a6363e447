"""From texts to the token ids of their normalised form."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from puffer_core.signatures.buffers import Ragged
from puffer_core.signatures.spelling import spell

# A tokenizer needs many times a text's size in memory, so longer texts go in pieces. Part of the format.
PIECE_BYTES = 1 << 20


def tokenise(texts: Ragged, tokenizer: Any) -> Ragged:
    spelled = spell(texts)
    view = spelled.data.data
    ids: list[NDArray[Any]] = [np.empty(0, np.uint32)]
    offsets, total = [0], 0
    for start, stop in pairwise(spelled.offsets.tolist()):
        for piece in _pieces(view[start:stop]):
            # `encode_batch` would start a thread pool beside the caller's.
            encoding = tokenizer.encode(str(piece, "utf-8", "replace"), add_special_tokens=False)
            ids.append(np.from_dlpack(encoding.ids_dlpack).astype(np.uint32))
            total += len(encoding)
        offsets.append(total)
    return Ragged(np.concatenate(ids), np.array(offsets, np.int64))


def _pieces(text: memoryview) -> Iterator[memoryview]:
    """Cut before the last space that fits, or failing that between two characters."""
    while len(text) > PIECE_BYTES:
        cut = text[: PIECE_BYTES + 1].tobytes().rfind(b" ")
        if cut <= 0:
            cut = next(at for at in range(PIECE_BYTES, 0, -1) if text[at] & 0xC0 != 0x80)
        yield text[:cut]
        text = text[cut:]
    if text:
        yield text
