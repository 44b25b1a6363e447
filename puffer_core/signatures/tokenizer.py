"""Hugging Face tokenizers, an optional dependency."""

from __future__ import annotations

import json
from functools import lru_cache
from pathlib import Path
from typing import Any

from puffer_core.errors import UsageError


def fetch_tokenizer_json(name: str) -> str:
    """The definition of a tokenizer, from a tokenizer.json, a folder that holds one, or the Hub."""
    path = Path(name).expanduser()
    if path.is_dir():
        path /= "tokenizer.json"
    if path.suffix != ".json" and not path.is_file():
        return _download(name)
    try:
        definition = path.read_text(encoding="utf-8")
    except (OSError, UnicodeDecodeError) as error:
        raise UsageError(f"Cannot read the tokenizer file {path}: {error}") from error
    load_tokenizer(definition)
    return definition


@lru_cache(maxsize=2)
def load_tokenizer(definition: str) -> Any:
    tokenizers = _library()
    try:
        settings = json.loads(definition) | {"truncation": None, "padding": None}
        if "dropout" in settings["model"]:
            settings["model"]["dropout"] = None  # it would make the tokens random
        return tokenizers.Tokenizer.from_str(json.dumps(settings)).compile()
    except Exception as error:  # the library raises plain Exception too
        raise UsageError(f"That is not a Hugging Face tokenizer.json: {error}") from error


@lru_cache(maxsize=2)
def _download(name: str) -> str:
    tokenizers = _library()
    try:
        return str(tokenizers.Tokenizer.from_pretrained(name).to_str())
    except Exception as error:
        raise UsageError(
            f"Cannot fetch the tokenizer {name!r}: {error}. Check the name, or give a tokenizer.json file."
        ) from error


def _library() -> Any:
    try:
        import tokenizers
    except ImportError as error:
        raise UsageError("Token shingles need PUFFER installed with its [tokens] extra.") from error
    return tokenizers
