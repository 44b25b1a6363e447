"""Guesses from a few rows which columns hold the documents, for a user who has named none that exists."""

import re
import shlex
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from puffer_core.documents.chats.vocabulary import ROLE, is_in
from puffer_core.documents.columns import DEFAULT_ID

SAMPLE_ROWS = 100
MOST_SUGGESTED = 10
# Two words with a space between them, or a run of a script that has no spaces.
PROSE = re.compile(r"[^\W\d]\W{0,3}\s\W{0,3}[^\W\d]|[^\x00-\u0dff]{4}")
# Rows share these, so they would make different documents look alike.
NOT_DOCUMENTS = (DEFAULT_ID, "system", "system_prompt", "tools")


def fields_of(row: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """At every depth, under dotted names."""
    for name, value in row.items():
        yield prefix + name, value
        if isinstance(value, dict):
            yield from fields_of(value, f"{prefix}{name}.")


def text_advice(rows: Iterable[dict[str, Any]]) -> str:
    """Options to paste. Empty if no column could serve."""
    items: dict[str, list[Any]] = defaultdict(list)
    for name, value in (field for row in rows for field in fields_of(row)):
        if name.isprintable() and name not in NOT_DOCUMENTS:
            items[name] += (
                value[:SAMPLE_ROWS] if isinstance(value, list) else [value] * isinstance(value, str)
            )
    chats = [name for name, values in items.items() if any(map(_is_message, values))]
    strings = {name: [value for value in values if isinstance(value, str)] for name, values in items.items()}
    texts = [name for name, values in strings.items() if any(PROSE.search(one[:1000]) for one in values)]
    if not chats and not texts:
        texts = [name for name, values in strings.items() if values]
    return " ".join(
        f"For what looks like {kind}, pass `{_options(names)}`."
        for kind, names in (("a conversation", chats), ("text", texts))
        if names
    )


def _options(names: list[str]) -> str:
    return " ".join(f"--text-column {shlex.quote(name)}" for name in names[:MOST_SUGGESTED])


def _is_message(value: object) -> bool:
    return isinstance(value, dict) and any(is_in(ROLE, key) for key in value)
