"""The keys, roles and part types that conversations are written with.

Each word has a number, and a group of words is an integer with those bits set, so a kernel tests it with one
AND.
"""

import numpy as np

from puffer_core.documents.arrays import Bytes
from puffer_core.jit import inlined
from puffer_core.signatures.lanes import get

_SMALL_LETTER = 0x20
_FACTOR = 0x100000001B3
_words: list[str] = []


def _group(words: str) -> int:
    _words.extend(word for word in words.split() if word not in _words)
    return sum(1 << _words.index(word) for word in words.split())


# Keys. A message's text follows the order in which they first stand here.
SPOKEN = _group("reasoning_content reasoning thinking content value text parts output refusal")
CALLS = _group("tool_calls function_call")
MEDIA = _group("image images image_url audio audios video videos files attachments")
ROLE = _group("role from")
TYPE = _group("type")
TEXT = _group("text")
FUNCTION = _group("function")
NAME = _group("name")
ARGUMENTS = _group("arguments input args parameters")
BYTES = _group("bytes")  # how `datasets` stores an image or a sound

# Roles.
PROMPTS = _group("system developer")
CALLERS = _group("function_call tool_call")

# Types of parts.
TEXT_PARTS = _group("text input_text output_text thinking reasoning refusal tool_result function_call_output")
CALL_PARTS = _group("tool_use tool_call function_call function")

UNKNOWN = len(_words)  # the number of any other word
_LONGEST = max(map(len, _words))
_HASHES = np.array(
    [
        sum((byte | _SMALL_LETTER) * _FACTOR**at for at, byte in enumerate(word.encode()[::-1])) % 2**64
        for word in _words
    ],
    np.uint64,
)


def is_in(group: int, word: str) -> bool:
    return word.lower() in _words and bool(group >> _words.index(word.lower()) & 1)


@inlined
def word_at(data: Bytes, start: int, end: int) -> int:
    """The number of the word in data[start:end], in any letter case, or UNKNOWN."""
    if end - start > _LONGEST:
        return UNKNOWN
    value = np.uint64(0)
    for at in range(start, end):
        value = value * np.uint64(_FACTOR) + np.uint64(get(data, at) | _SMALL_LETTER)
    for number in range(UNKNOWN):
        if _HASHES[number] == value:
            return number
    return UNKNOWN
